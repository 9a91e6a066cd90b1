"""The name, signature and body of a Lean 4 declaration, found without parsing it: it may be broken or cut off."""

import re
from dataclasses import dataclass
from functools import cached_property

from data_pipeline.languages.lean.commands import CLOSERS, DECLARATIONS, LITERAL, OPENERS, Command
from data_pipeline.languages.lean.tokens import LOCAL_DEFINITIONS

NAME = "thm"
PLACEHOLDER = " := by sorry"

_NORMAL_KEYWORDS = {"lemma": "theorem", "example": "theorem", "abbrev": "def", "instance": "def"}
_BODY_STARTS = {"structure": "extends", "class": "extends", "inductive": "|", "class inductive": "|"}
_TITLE = re.compile(
    r"\s*(?P<priority>\(priority\s*:=[^()]*\)\s*)?"
    r"(?P<name>(?:«[^«»\n]*»|[^\s:(\[{⦃«.]|\.(?!\{))+)?(?P<levels>\.\{[^{}]*\})?"
)
_NO_BODY = re.compile(r"(?::=|where)?\s*+(?:by\s*+)?(?:sorry|admit)?\s*+")
_ANY_TERM_WILL_DO = re.compile(
    r"(?:[:→,]|->) ?(?:Prop|(?:Type|Sort|Set|Finset|List)(?:\*| \w+| \([^()]*\))?|Nat|Int|Bool|String|[ℕℤℚℝℂ])\Z"
)
_PIECE = re.compile(rf"{LITERAL}|[\w.']+|:=|=>|<;>|\S")
_PATTERN = re.compile(r"(?<=\s)\|\s(?:(?!:=).){0,500}?(?:=>|↦)", re.DOTALL)
_PROOF = re.compile(r":=\s*(?:by\b|sorry\b|\Z)")
_FIELD_NAME = re.compile(r"(?:[({,\n]|with)\s*[\w.']+\s*\Z")
_LAYOUT = re.compile(r"\b(?:by|do|calc|where)\b|:=|\|\s")
_INFIX = frozenset("+*/^=<>≤≥≠∧∨→↔∈∉∣%•∘×∪∩⊆,:↦") | {":=", "=>", "then", "else"}


@dataclass(frozen=True)
class Declaration:
    """The numbers are places in the code of its command."""

    command: Command
    keyword: str  # of the normal form
    name: str
    levels: str  # its universe parameters, as in `.{u, v}`
    priority: str  # of an instance
    signature_start: int
    signature_end: int
    end: int  # of a definition's body, or else of the signature

    @property
    def has_body(self) -> bool:
        """A proof or a `sorry` is none."""
        return self.end > self.signature_end

    @property
    def parsed_as(self) -> str:
        """With no body, a definition has only a signature, as a theorem does."""
        return self.keyword if self.has_body else "theorem"

    @property
    def says_something(self) -> bool:
        signature = self.command.code[self.signature_start : self.signature_end].lstrip()
        return self.has_body or ":" in signature or signature.startswith(tuple("([{⦃"))

    @property
    def conclusion(self) -> str:
        """What follows the colon of its signature."""
        code, depth = self.command.code, 0
        for piece in _PIECE.finditer(code, self.signature_start, self.signature_end):
            if piece[0] == ":" and not depth:
                return code[piece.end() : self.signature_end].strip()
            depth += (piece[0] in OPENERS) - (piece[0] in CLOSERS)
        return ""

    @property
    def lacks_its_body(self) -> bool:
        """`def t : Group G` asks for a construction, as a theorem asks for a proof. `def t : Prop` is empty."""
        if self.keyword == "theorem" or self.has_body:
            return False
        return self.keyword != "def" or bool(_ANY_TERM_WILL_DO.search(self.signature))

    @cached_property
    def signature(self) -> str:
        return self.signature_after(f"{self.keyword} {NAME}")

    def signature_after(self, title: str) -> str:
        return _respaced(self.command.code, self.signature_start, self.signature_end, len(title) + 1)

    def written(self, title: str, *, renamed: bool = False) -> str:
        """Its normal form under another keyword and name. With `renamed`, the body calls itself `thm`."""
        signature = self.signature_after(title)
        head = f"{title} {signature}"
        body = _body(self.command.code, self, head)
        if renamed:
            body = _without_own_name(body, signature, self.name, "protected" in self.command.modifiers.split())
        return head.rstrip() + " " * bool(body and not body.startswith("\n")) + body


def read_declaration(command: Command) -> Declaration | None:
    if command.keyword not in DECLARATIONS:
        return None
    code, keyword = command.code, _NORMAL_KEYWORDS.get(command.keyword, command.keyword)
    title = None if command.keyword == "example" else _TITLE.match(code, command.keyword_end)
    start = title.end() if title else command.keyword_end
    name, levels, priority = (title[part] or "" if title else "" for part in ("name", "levels", "priority"))
    end = signature_end = _signature_end(code, start, len(code), _BODY_STARTS.get(keyword))
    if keyword != "theorem" and not _NO_BODY.fullmatch(code, signature_end):
        end = len(code)
        keyword = "partial def" if keyword == "def" and "partial" in command.modifiers.split() else keyword
    return Declaration(command, keyword, name, levels, priority.strip(), start, signature_end, end)


def _starts_proof(code: str, start: int, limit: int) -> bool:
    """Whether a `:=` inside brackets looks unlike that of a named argument or a field."""
    return bool(_PROOF.match(code, start, limit)) or not _FIELD_NAME.search(code, max(0, start - 60), start)


def _signature_end(code: str, start: int, limit: int, body_start: str | None) -> int:
    unassigned = [0]  # for each open bracket, the `let`s that still wait for their `:=`
    has_cases, previous = False, ""
    bracketed_proof = None  # where the proof starts, if a bracket is never closed
    for match in _PIECE.finditer(code, start, limit):
        piece, outermost = match[0], len(unassigned) == 1
        if piece in OPENERS:
            unassigned.append(0)
        elif piece in CLOSERS and not outermost:
            unassigned.pop()
            bracketed_proof = bracketed_proof if len(unassigned) > 1 else None
        elif piece in LOCAL_DEFINITIONS:
            unassigned[-1] += 1
        elif piece == ":=" and unassigned[-1]:
            unassigned[-1] -= 1
        elif not outermost:
            if piece == ":=" and bracketed_proof is None and _starts_proof(code, match.start(), limit):
                bracketed_proof = match.start()
        elif piece in (":=", "where", body_start):
            return match.start()
        elif piece == "match" or (piece == "|" and previous in ("fun", "λ")):
            has_cases = True
        elif piece == "|" and not has_cases and _PATTERN.match(code, match.start(), limit):
            if not unassigned[0]:
                return match.start()
            has_cases, unassigned[0] = True, unassigned[0] - 1
        previous = piece
    return limit if bracketed_proof is None else bracketed_proof


@dataclass
class _Block:
    """A `let`, or a run of tactics or fields, whose extent Lean reads from columns."""

    is_let: bool
    depth: int
    column: int
    new_column: int


def _respaced(code: str, start: int, end: int, first_column: int) -> str:
    """Joins the lines, but for the breaks that end a `let` or part two tactics or fields."""
    pieces = list(_PIECE.finditer(code, start, end))
    written: list[str] = []
    blocks: list[_Block] = []
    depth, new_column, position, previous, line_start = 0, first_column, start, "", code.rfind("\n", 0, start) + 1
    for index, match in enumerate(pieces):
        piece, gap = match[0], code[position : match.start()]
        space = " " if gap and written else ""
        if "\n" in gap:
            line_start = position + gap.rfind("\n") + 1
        column = match.start() - line_start
        if "\n" in gap and piece not in _INFIX and piece not in CLOSERS and previous not in _INFIX:
            while blocks and blocks[-1].depth == depth and not blocks[-1].is_let and column < blocks[-1].column:
                blocks.pop()
                space = "\n  "
            if blocks and blocks[-1].depth == depth and column <= blocks[-1].column:
                space = "\n  " if blocks[-1].is_let else "\n" + " " * blocks[-1].new_column
                if blocks[-1].is_let and piece != "|":
                    blocks.pop()
        new_column = len(space) - 1 if "\n" in space else new_column + len(space)
        is_field = previous in ("{", "with") and index + 1 < len(pieces) and pieces[index + 1][0] == ":="
        in_tactics = bool(blocks) and blocks[-1].depth == depth and not blocks[-1].is_let
        if previous == "by" or is_field:
            blocks.append(_Block(False, depth, column, new_column))
        elif piece in LOCAL_DEFINITIONS and not in_tactics:
            blocks.append(_Block(True, depth, column, new_column))
        elif piece == ";" and blocks and blocks[-1].is_let and blocks[-1].depth == depth:
            blocks.pop()
        depth += (piece in OPENERS) - (piece in CLOSERS)
        while blocks and blocks[-1].depth > depth:
            blocks.pop()
        written += space, piece
        new_column, position, previous = new_column + len(piece), match.end(), piece
    return "".join(written)


def _body(code: str, found: Declaration, head: str) -> str:
    """A plain term becomes one line. Other bodies keep their lines, since Lean reads their columns."""
    start, end = found.signature_end, found.signature_end + len(code[found.signature_end : found.end].rstrip())
    if start == end:
        return ""
    opener = next((word for word in (":=", "where") if code.startswith(word, start)), "")
    start = end - len(code[start + len(opener) : end].lstrip())
    if "\n" not in code[start:end] or (opener == ":=" and not _LAYOUT.search(code, start, end)):
        return f"{opener} {_respaced(code, start, end, 0)}".lstrip()
    line_start = code.rfind("\n", 0, start) + 1
    first, *rest = (line.rstrip() for line in code[start:end].split("\n") if line.strip())
    column, indents = start - line_start, [len(line) - len(line.lstrip()) for line in rest]
    new_column = len(f"{head} {opener} ".rpartition("\n")[2])
    shift = max(0, min(column, *indents) - 2)
    # The first line may move along with the head only while no later one can be aligned with a part of it.
    if code[line_start:start].strip() and max(indents) < min(column, new_column + shift):
        return "\n".join([f"{opener} {first}".lstrip(), *(line[shift:] for line in rest)])
    return "\n".join([opener, *(line[shift:] for line in (" " * column + first, *rest))])


def _without_own_name(body: str, signature: str, name: str, is_protected: bool) -> str:
    """A recursive definition calls itself by the normal form's name."""
    for own in dict.fromkeys([name] if is_protected else [name, name.rpartition(".")[2]]):
        use = rf"(?<![\w.']){re.escape(own)}(?![\w'!?])"
        field = rf"{use}(?: [\w']+| \([^()]{{0,200}}\)){{0,8}}\s*:="
        if own and not re.search(use, signature) and not re.search(field, body):  # there the name is another's
            body = re.sub(rf"({LITERAL})|{use}", lambda found: found[1] or NAME, body)
    return body
