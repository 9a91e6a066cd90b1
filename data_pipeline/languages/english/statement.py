"""The tree of a statement in English, with LaTeX formulas and Markdown code spans."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from data_pipeline.languages import trees
from data_pipeline.languages.english import latex_formulas
from data_pipeline.languages.lean.grammar import parse_term
from data_pipeline.languages.lean.scopes import FREE_VARIABLE
from data_pipeline.languages.lean.tokens import tokenize
from data_pipeline.languages.trees import Branch, Part, Role, Tree, Unreadable

_PLAIN = r"[0-9]+(?:\.[0-9]+)?(?!\w)|\w+(?:['’-]\w+)*'?|\S"
_PIECE = re.compile(
    r"""(?P<ticks>`{1,3})(?:lean4?\n)?(?P<code>[^`]+)(?P=ticks)
    |\$\$(?P<display>(?:[^$\\]|\\.|\$(?!\$)){1,4000}?)\$\$
    |\$(?P<inline>(?:[^$\\]|\\.)+)\$
    |\\\((?P<round>(?:[^\\]|\\[^()])+)\\\)
    |\\\[(?P<square>(?:[^\\]|\\[^\[\]])+)\\\]
    |(?P<environment>\\begin\{(?P<name>[a-zA-Z*]+)\}.{0,4000}?\\end\{(?P=name)\})
    |(?P<bare>\\[a-zA-Z]+(?:\{(?:[^{}$]|\{[^{}$]{0,200}\}){0,200}\})+)
    |\\[a-zA-Z]+|\\\$|"""
    + _PLAIN,
    re.VERBOSE | re.DOTALL,
)
_CUE_LISTS: dict[Role, str] = {
    "binder": "let|for|for all|for every|for each|for any|given|consider|define|fix",
    "hypothesis": "if|suppose|supposing|assume|assuming|given that|such that|where|when|whenever|provided"
    "|satisfying",
    "conclusion": "then|prove|show|find|compute|calculate|determine|evaluate|simplify|solve|deduce|conclude|what"
    "|how many|we have|it follows",
}
_CUES = {cue: role for role, cues in _CUE_LISTS.items() for cue in cues.split("|")}
_ABBREVIATIONS = frozenset({"e", "g", "resp", "cf", "etc", "vs", "mr", "mrs", "dr", "eq", "fig"})
_WHOLE_SENTENCE_CUES = ("let", "suppose", "assume", "define", "consider", "fix")
_FILLERS = frozenset({"that", "and", "also", ",", ":"})


@dataclass
class _Piece:
    word: str  # in lower case; "$" for a formula or code
    branch: Branch
    ends_sentence: bool = False


@dataclass
class _Clause:
    role: Role | None
    pieces: list[_Piece] = field(default_factory=list)


def _expressions(text: str, start: int, end: int, is_code: bool) -> list[Branch]:
    if is_code:
        with suppress(Unreadable):  # code spans hold plain mathematics too, as `f(x)`
            return [parse_term(text, tokenize(text, start, end))]
    return latex_formulas.parse(text, start, end)


def _embedded(text: str, match: re.Match[str], kind: str) -> Branch:
    with suppress(Unreadable):
        children = _expressions(text, *match.span(kind), is_code=kind == "code")
        branch = Branch("code" if kind == "code" else "formula", *match.span(), children)
        if branch.height <= latex_formulas.MAX_DEPTH:
            return branch
    return trees.flat_branch(*match.span(), latex_formulas.token_spans(text, *match.span(kind)))


def _pieces(text: str) -> Iterator[_Piece]:
    for match in _PIECE.finditer(text):
        if kind := match.lastgroup:
            yield _Piece("$", _embedded(text, match, kind), match[kind].rstrip().endswith((".", "?")))
        else:
            label = "number" if match[0][0].isdigit() else "word" if match[0][0].isalpha() else "token"
            yield _Piece(match[0].lower(), Branch(label, *match.span()), match[0] in ".?!。")


def _sentences(text: str, pieces: list[_Piece]) -> Iterator[list[_Piece]]:
    first = 0
    for index in range(1, len(pieces)):
        last, following = pieces[index - 1], pieces[index]
        gap, initial = text[last.branch.end : following.branch.start], text[following.branch.start]
        stops = last.ends_sentence and not initial.islower() and (gap != "" or last.word in "$。")
        if last.word == "." and index > 1 and pieces[index - 2].word in _ABBREVIATIONS:
            stops = False
        if stops or (gap.count("\n") > 1 and initial.isupper()):
            yield pieces[first:index]
            first = index
    yield pieces[first:]


def _cue_at(words: list[str], index: int) -> str:
    before, after = words[index - 1] if index else "", words[index + 1 : index + 3]
    if before in ("only", "a", "the", "to", "can") or after == ["and", "only"]:  # "a given set", "if and only if"
        return ""
    cue = next((cue for cue in (" ".join(words[index : index + 2]), words[index]) if cue in _CUES), "")
    return "" if cue == "for" and before not in ("", "that") else cue


def _split_at_comma(clause: _Clause) -> list[_Clause]:
    """Finds the conclusion that no word announces: "If A, B". Empty where there is none."""
    words = [piece.word for piece in clause.pieces]
    for index in reversed(range(2, len(words) - 1)):
        in_list = words[index + 1] in ("and", "or") or (words[index + 2 : index + 3] in ([","], ["and"], ["or"]))
        if words[index] in ",:" and not in_list:
            head, tail = clause.pieces[: index + 1], clause.pieces[index + 1 :]
            return [_Clause(clause.role, head), _Clause("conclusion", tail)]
    return []


def _clauses(sentence: list[_Piece]) -> list[_Clause]:
    words = [piece.word for piece in sentence]
    clauses = [_Clause(None)]
    cue_end, has_content, is_existential, depth = 0, False, False, 0
    for index, piece in enumerate(sentence):
        cue = _cue_at(words, index) if index >= cue_end and not depth else ""
        # What follows "there is an x such that" is claimed, not assumed.
        if cue and not (is_existential and cue in ("such that", "satisfying")):
            if has_content:
                clauses.append(_Clause(None))
            clauses[-1].role = _CUES[cue]
            cue_end, has_content, is_existential = index + len(cue.split()), False, False
        has_content |= index >= cue_end and piece.word not in _FILLERS
        is_existential |= piece.word == "there"
        depth = max(0, depth + (piece.word == "(") - (piece.word == ")"))
        clauses[-1].pieces.append(piece)
    is_open = words[0] not in _WHOLE_SENTENCE_CUES and all(c.role in ("binder", "hypothesis") for c in clauses)
    for index in reversed(range(len(clauses) if is_open else 0)):
        if split := _split_at_comma(clauses[index]):
            return clauses[:index] + split + clauses[index + 1 :]
    return clauses


def _roles(clauses: list[_Clause]) -> list[Role]:
    """A clause with no cue is a hypothesis if a later one states the claim, and else is a claim."""
    claim = max((index for index, clause in enumerate(clauses) if clause.role == "conclusion"), default=0)
    roles: list[Role] = [c.role or ("hypothesis" if i < claim else "conclusion") for i, c in enumerate(clauses)]
    return roles if "conclusion" in roles else [*roles[:-1], "conclusion"]


def _variables(text: str, clause: Branch) -> set[str]:
    names = set()
    for leaf in clause.walk():
        if leaf.label in ("name", "variable", "token", "word"):
            name = latex_formulas.variable_name(text[leaf.start : leaf.end]).partition(".")[0]
            if FREE_VARIABLE.fullmatch(name) and not (leaf.label == "word" and name in "aAI"):
                names.add(name)
    return names


def _parts(text: str, clauses: list[Branch], roles: list[Role]) -> Iterator[Part]:
    """Only conclusions need conclusions, and only earlier ones, so there is no cycle."""
    givens = [index for index, role in enumerate(roles) if role != "conclusion"]
    introduced: dict[bool, dict[str, int]] = {False: {}, True: {}}
    for index, (clause, role) in enumerate(zip(clauses, roles, strict=True)):
        is_conclusion, names = role == "conclusion", _variables(text, clause)
        if is_conclusion:
            names -= introduced[False].keys()
        needs = {introduced[is_conclusion].setdefault(name, index) for name in names} - {index}
        yield Part(role, clause.start, clause.end, tuple(sorted(needs.union(givens if is_conclusion else ()))))


def _over(label: str, children: list[Branch]) -> Branch:
    return Branch(label, children[0].start, children[-1].end, children)


def parse_english(text: str) -> Tree:
    """Sentences, their clauses, and in those the words and formulas. Each clause is a part."""
    pieces = list(_pieces(text)) if len(text) <= trees.MAX_CHARACTERS else []
    if all(piece.branch.label in ("flat", "token") for piece in pieces):
        return trees.flat_tree(text, [match.span() for match in re.finditer(_PLAIN, text)])
    sentences = [_clauses(sentence) for sentence in _sentences(text, pieces)]
    clauses = [clause for sentence in sentences for clause in sentence]
    roles = _roles(clauses)
    branches = [
        _over(role, [p.branch for p in clause.pieces]) for clause, role in zip(clauses, roles, strict=True)
    ]
    unplaced = iter(branches)
    children = [_over("sentence", [next(unplaced) for _ in sentence]) for sentence in sentences]
    return trees.build_tree(Branch("statement", 0, len(text), children), _parts(text, branches, roles))
