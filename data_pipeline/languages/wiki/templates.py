"""ProofWiki's templates, `{{name|argument|key=value}}`, as the text that they show."""

import re
from collections import Counter

MAX_NESTING = 3
PHRASES = {
    "iff": "if and only if",
    "lhs": "left hand side",
    "rhs": "right hand side",
    "wlog": "Without loss of generality",
    "wrt": "with respect to",
    "aimforcont": "Aiming for a contradiction, suppose",
    "tfae": "The following are equivalent",
    "hypothesis": "by hypothesis",
    "qed": "\n$\\blacksquare$\n",
}
# The cells of a line of a calculation or of a list of axioms, in the order in which they are shown.
FORMULA_CELLS = ("ll", "lo", "q", "l", "ml", "o", "mo", "r", "mr", "m", "ro", "rr")
TEXT_CELLS = ("lc", "t", "c", "rc", "cc")
UNKNOWN = "templates with no known text"

_BRACE = re.compile(r"\\.|[{}]")
_OPENING = re.compile(r"\\.|[$\n]|\{\{(?= ?([A-Za-z]{2}[^{}|$\\\n]{0,120})(?:\||\}\}|\n|\Z))")
_SEPARATOR = re.compile(r"\\.|[{}|]")


def _closing_braces(text: str) -> dict[int, int]:
    closing, waiting = {}, []
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            waiting.append(brace.start())
        elif brace[0] == "}" and waiting:
            closing[waiting.pop()] = brace.end()
    return closing


def _arguments(body: str) -> list[str]:
    cuts, depth = [], 0
    for mark in _SEPARATOR.finditer(body):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if mark[0] == "|" and not depth:
            cuts.append(mark.start())
    return [body[start + 1 : end].strip() for start, end in zip(cuts, [*cuts[1:], None], strict=False)]


def _shown(name: str, arguments: list[str]) -> str | None:
    if name in ("eqn", "axiom"):
        cells = {key.strip(): value.strip() for key, _, value in (item.partition("=") for item in arguments)}
        if cells.get("r"):
            cells.setdefault("o", "=")
        formula = " ".join(cells[key] for key in FORMULA_CELLS if cells.get(key))
        words = [cells[key] for key in TEXT_CELLS if cells.get(key)]
        return " ".join([f"${formula}$", *words] if formula else words).replace("\n", " ")
    if name == "defof" and arguments:
        return f"Definition of {arguments[0]}"
    return "" if name.startswith(("begin-", "end-")) else PHRASES.get(name)


def expand_templates(text: str, removed: Counter[str], nesting: int = 1) -> str:
    """Links must be resolved first, since they hold bars too. Double braces in a formula are left alone."""
    if "{{" not in text:
        return text
    closing, pieces, done, in_formula = _closing_braces(text), [], 0, False
    for mark in _OPENING.finditer(text):
        if mark.start() < done:
            continue
        if mark[0] in "$\n":
            in_formula = mark[0] == "$" and not in_formula
        elif mark[1] and not in_formula:
            end = closing.get(mark.start())
            shown = _shown(mark[1].strip().lower(), _arguments(text[mark.end() : end - 2])) if end else None
            if shown is None or nesting > MAX_NESTING:
                removed[UNKNOWN] += 1
                shown = ""
            pieces += [text[done : mark.start()], expand_templates(shown, removed, nesting + 1)]
            done = end or mark.end(1)
    return "".join([*pieces, text[done:]])
