"""Where symbols take their arguments, judged by their spelling.

Mizar learns this from the articles that a text imports. A vocabulary does not hold it, and a lone statement has no
imports.
"""

import re
from functools import lru_cache

CONSTANT, PREFIX, POSTFIX, INFIX = "constant", "prefix", "postfix", "infix"

_UNHEARD_OF = 10
_ROLES_BY_LIKELIHOOD = {
    (CONSTANT,): """0 one two NAT INT PI TRUE FALSE BOOLEAN ExtREAL REAL+ RAT+ +infty -infty <i> <j> <k> <e1> <e2>
        <e3> 1r ln number_e tau tau_bar I[01] SCM+FSA SCMPDS F_Real F_Complex <REAL,+> <NAT,+> <NAT,*>
        _GraphSelectors""",
    (CONSTANT, PREFIX): """{} REAL COMPLEX RAT omega sin cos tan cot sec cosec sinh cosh tanh arcsin arccos arctan
        arccot exp_R R^1 SCM VERUM proj1 proj2""",
    (PREFIX,): r"""'not' 'X' 'F' 'G' (Omega). (0). (1). [[0]] <%> <*> <>* {}. [1] %I %O ==_ =_ _bool \delta \beta
        *--> #occurrences (Funcs) @' //\ /\\ \\/ \// <=E""",
    (PREFIX, INFIX): "[#] @ (-)",
    (INFIX, PREFIX): r"""- -- "\/" "/\" '/\' '\/' #Z #R <-> </> gcd choose ast""",
    (INFIX, POSTFIX): '* + ^ ++ /" # % -below -compound -Veblen -TruthEval -TermEval -freeInterpreter -CycleSet',
    (POSTFIX, INFIX): """ " ` ! "" `*` [*] *'""",
    (POSTFIX, PREFIX): "~ ? opp *graph",
    (POSTFIX,): r"""ExpSeq rExpSeq GeoSeq P_sin P_cos P_dt @" \~ `# +id opp+id .:^2 /== === *+^ @--> ,... -Ideal
        -LeftIdeal -RightIdeal -sequents -neighbour -FanMorphN -FanMorphS -FanMorphE -FanMorphW -admissible
        -response -SD -SD_Sub -SD_Sub_S -firstChar -bag -multiCat -CircuitStr -termsOfMaxDepth -class -roots_of_1
        -derivables -hash -concatenation -waybelow -termEq -reflection""",
    (INFIX,): """div mod div^ mod^ lcm hcf to_power rto_power at with-replacement followed_by In_Power U+ AND OR EU
        BUTNOT WHERE Over before ReassignIn SubstIn SubstWith SubgraphInducedBy modified_with_respect_to""",
}
_LISTED = {symbol: roles for roles, symbols in _ROLES_BY_LIKELIHOOD.items() for symbol in symbols.split()}
_POSTFIX_SPELLING = re.compile(r"\..+\(\)|`+[\d_]+|\^\w+|_\d|-.+_category")
_PREFIX_SPELLING = re.compile(r"@?[A-Za-z0-9]")

_MAY_TAKE_A_LIST_ON_THE_LEFT = frozenset({"-->", ".-->", ":=", ":->"})
_TAKE_A_LIST_ON_THE_LEFT = frozenset(
    {"In_Power", "-cut", "ReassignIn", "SubstIn", "-SymbolSubstIn", "-admissible", "-response", "+.", "-.", "]["}
)


def takes_list(symbol: str, rival_role: str) -> bool:
    """Whether `(a, b)` belongs to this functor after it, rather than to the one before it."""
    return symbol in _TAKE_A_LIST_ON_THE_LEFT or (rival_role == INFIX and symbol in _MAY_TAKE_A_LIST_ON_THE_LEFT)


@lru_cache(maxsize=8192)
def _costs(symbol: str) -> dict[str, int]:
    if symbol in _LISTED:
        return {role: rank for rank, role in enumerate(_LISTED[symbol])}
    if _POSTFIX_SPELLING.fullmatch(symbol):
        return {POSTFIX: 0}
    if _PREFIX_SPELLING.match(symbol):
        return {PREFIX: 0, CONSTANT: 2, INFIX: 6, POSTFIX: 6}
    return {INFIX: 0, POSTFIX: 5, PREFIX: 6}


# By whether a whole operand stands before a symbol: its possible roles, and whether one stands after it.
_MOVES = {False: ((PREFIX, False), (CONSTANT, True)), True: ((INFIX, False), (POSTFIX, True))}


@lru_cache(maxsize=16384)
def roles(symbols: tuple[str, ...], operand_before: bool, operand_after: bool) -> tuple[str, ...]:
    """The likeliest role of each of some adjacent functor symbols, such that they join what is around them."""
    costs = {operand_before: 0}
    choices: list[dict[bool, tuple[int, str, bool]]] = []
    for symbol in symbols:
        best: dict[bool, tuple[int, str, bool]] = {}
        for before, cost in costs.items():
            for role, after in _MOVES[before]:
                choice = (cost + _costs(symbol).get(role, _UNHEARD_OF), role, before)
                best[after] = min(best.get(after, choice), choice)
        choices.append(best)
        costs = {after: choice[0] for after, choice in best.items()}
    found = []
    state = not operand_after
    for best in reversed(choices):
        _, role, state = best[state]
        found.append(role)
    return tuple(reversed(found))


_MODES_BY_ARGUMENT_COUNTS = {
    (2, 2): """Function PartFunc Functor Tuple Term c-Term Series Monomial Functional_Sequence LinearOperator Form
        RMembership_Func BiFunction Interpreter Action MSAlgebra-Family DoubleIndexedSet CQC-variable_list
        QC-variable_list middle_volume middle_volume_Sequence distance_function Contravariant_Functor Refinement
        Cell Covering Homotopy FUNCTION_DOMAIN Injections_family Projections_family LeftOperation removeVertex
        removeVertices VertexSeparator Connection CRoot PATH net_set SigmaSection removeEdge removeEdges AdjGraph
        Mealy-FSM Moore-FSM Moore-SM_Final ExtensionSeq ExtensionSeq2 interpretation ManySortedSigmaField
        SetWithCompoundTerm CompoundTerm I-congruence bifunction thin_cylinder eigenvector Embedding""",
    (1, 2): """Relation Morphism Polynomial ManySortedFunction ManySortedRelation Path Circuit expression RestFunc
        LinearFunc Simplex DecoratedTree QC-pred_symbol INT-Expression INT-Variable array Indexing Chain""",
    (1, 3): "Matrix ArgumentSeq",
    (2, 3): "Homomorphism inducedSubgraph inducedWSubgraph",
    (3, 3): "Translation ExecutionFunction Drizzle",
}
_ARGUMENT_COUNTS = {mode: counts for counts, modes in _MODES_BY_ARGUMENT_COUNTS.items() for mode in modes.split()}
_BETWEEN_TWO = re.compile(r"morphism|transformation|quivalence$|-Form$|Functor|_Matrix|Str$|Sign$")


def argument_counts(mode: str) -> tuple[int, int]:
    """The least and the most arguments that a mode is likely to have, if it has any."""
    return _ARGUMENT_COUNTS.get(mode) or ((1, 2) if _BETWEEN_TWO.search(mode) else (1, 1))


def named_alike(first: str, second: str) -> bool:
    """Whether an author would declare these together, as `x, y` or `A1, A2`, and not `K, x`."""
    return abs(ord(first[0]) - ord(second[0])) <= 1
