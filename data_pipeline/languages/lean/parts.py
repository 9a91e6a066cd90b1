"""The binders, hypotheses and conclusion of a parsed Lean statement, and what each depends on."""

import re
from collections import defaultdict

from data_pipeline.languages.lean.scopes import FREE_VARIABLE, resolve
from data_pipeline.languages.trees import Branch, Part, Role

_PROPOSITIONS = frozenset(
    """iff implies or and not eq ne lt le gt ge member not_member subset strict_subset superset divides congruent
    equivalent relation exists exists_unique almost_all""".split()  # noqa: SIM905
)
# Without the library, a named predicate is known from a type only by Mathlib's habits of naming.
_PREDICATE = re.compile(
    r"(?:Is|Has|Strict|Continuous(?!\w*(?:Map|Equiv|Hom)))(?:[A-Z]\w*)?"
    r"|\w*(?:Measurable|Integrable|Differentiable|Summable|Countable|jective|tone)(?:On|At|WithinAt)?"
    r"|Prime|Even|Odd|Coprime|Irreducible|Tendsto|Nonempty|Finite|Infinite|Disjoint|Pairwise|Convex|Dense|True|False"
)
_TYPE = re.compile(
    r"Set|Finset|Multiset|List|Fin|ZMod|Bool|Matrix|Polynomial|Ideal|Filter|Measure|Perm|Sub(?:group|monoid|module"
    r"|ring|field|algebra|space)|\w*(?:Hom|Map|Equiv|Space)"
)
_PROOF_NAME = re.compile(r"[hH].*|_.*|this")


def _result(term: Branch) -> Branch:
    """What a chain of arrows and `∀` ends in."""
    while term.label in ("group", "forall", "let") or (term.label == "map" and term.level == 25):
        term = term.children[-1]
    return term


class _Roles:
    def __init__(self, root: Branch, code: str) -> None:
        self.code, self.bindings = code, resolve(root, code)

    def text(self, branch: Branch) -> str:
        return self.code[branch.start : branch.end]

    def is_proposition(self, term: Branch, proof_name: str = "") -> bool:
        result = _result(term)
        if result.label in _PROPOSITIONS:
            return True
        head = result.children[0] if result.label == "apply" else result
        if head.label not in ("name", "projection", "pipe", "prefix", "if", "match"):
            return False
        name = self.text(head)
        if head in self.bindings and "." not in name:
            declared = _result(self.bindings[head].binder.children[-1])
            if declared.label == "sort":
                return self.text(declared) == "Prop"
        last = name.rpartition(".")[2]
        if _PREDICATE.fullmatch(last):
            return True
        is_type = _TYPE.fullmatch(last) or (
            head is result and len(proof_name) == 1 and FREE_VARIABLE.fullmatch(name)
        )
        return bool(_PROOF_NAME.fullmatch(proof_name)) and not is_type

    def mark_implications(self, proposition: Branch) -> None:
        while proposition is not _result(proposition):
            if proposition.label == "map":
                proposition.label = "implies"
            proposition = proposition.children[-1]

    def relabel(self, branch: Branch) -> None:
        """Tells hypotheses from binders of data, and implications from function types."""
        if branch.label == "map" and branch.level == 25 and self.is_proposition(branch):
            branch.label = "implies"
        elif branch.label == "binder" and branch.children[0].label == "variable":
            stated = next((child for child in branch.children if child.label != "variable"), None)
            is_type = stated and self.code[branch.start : stated.start].rstrip().endswith(":")
            if stated and is_type and self.is_proposition(stated, self.text(branch.children[0])):
                branch.label = "hypothesis"
                self.mark_implications(stated)

    def variables(self, part: Branch) -> set[tuple[Branch | None, str]]:
        """The statement's own variables that it uses, each with its binder; a section variable has none."""
        used: set[tuple[Branch | None, str]] = set()
        for leaf in part.walk():
            if leaf.label == "name":
                name, binding = self.text(leaf).partition(".")[0], self.bindings.get(leaf)
                if binding.depth == 0 if binding else FREE_VARIABLE.fullmatch(name):
                    used.add((binding.binder if binding else None, name))
        return used


def find_parts(root: Branch, code: str, is_theorem: bool) -> list[Part]:
    """A part for each child of the root. Relabels the tree's hypotheses and implications."""
    roles = _Roles(root, code)
    for branch in reversed(list(root.walk())):
        roles.relabel(branch)
    if is_theorem:
        roles.mark_implications(root.children[-1].children[0])
    places = {branch: index for index, branch in enumerate(root.children)}
    instances: dict[tuple[Branch | None, str], list[int]] = defaultdict(list)
    parts: list[Part] = []
    for index, branch in enumerate(root.children):
        used = roles.variables(branch)
        needs = {places[binder] for binder, _ in used if binder}.union(*(instances[variable] for variable in used))
        role: Role = "hypothesis" if branch.label == "hypothesis" else "binder"
        if branch.label in ("conclusion", "body"):
            role = "conclusion"
            needs.update(place for place, part in enumerate(parts) if part.role == "hypothesis")
        elif branch.label == "instance":
            for variable in used:
                instances[variable].append(index)
        parts.append(Part(role, branch.start, branch.end, tuple(sorted(needs))))
    return parts
