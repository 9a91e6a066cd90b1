"""Finds the statement in a cell of Lean 4 text, without parsing it: the text may be broken or cut off."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

OPENERS, CLOSERS = "([{⟨⦃", ")]}⟩⦄"
NAME = "thm"
LOCAL_DEFINITIONS = frozenset({"let", "have", "letI", "haveI", "let_fun"})
LITERAL = r""""(?:[^"\\\n]|\\.){0,2000}"|(?<![\w'\])])'(?:[^'\\\n]|\\.)'|«[^«»\n]*»"""

_COMMENT_START = re.compile(rf"{LITERAL}|//|(?P<line>--[^\n]*)|(?P<block>/-)")
_COMMENT_EDGE = re.compile(r"/-|-/")
_MODIFIERS = (
    r"(?:(?:@\[(?:[^\[\]]|\[[^\[\]]{0,200}\]){0,500}\]"
    r"|(?:private|protected|public|noncomputable|nonrec|unsafe|partial|scoped|local)\b)\s*){0,8}"
)
_NAME = r"(?:«[^«»\n]*»|[^\s:(\[{⦃«.]|\.(?!\{))+"
_START = rf"(?:^|(?<=\bsorry )|(?<=\bin )(?=theorem|lemma))[^\S\n]{{0,200}}(?P<whole>{_MODIFIERS}"
_HEAD = re.compile(rf"{_START}(?P<keyword>theorem|lemma|example|def|instance))(?![\w.'])", re.MULTILINE)
# "structure" and "class" are English too, so what follows must look like Lean.
_DECLARATION = re.compile(
    rf"{_START}(?P<keyword>theorem|lemma|example|def|instance|abbrev|(?:structure|(?:class )?inductive|class)"
    r"(?= +(?:«|[\w.'!?]++\s*+(?:[(\[{⦃|]|:(?!\s+[a-z]+ [a-z]+ [a-z]{2})|(?:where|extends)\b)))))(?![\w.'])",
    re.MULTILINE,
)
_NORMAL_KEYWORDS = {"lemma": "theorem", "example": "theorem", "abbrev": "def", "instance": "def"}
_BODY_STARTS = {"structure": "extends", "class": "extends", "inductive": "|", "class inductive": "|"}
# In the middle of a line, "theorem" is more often English, so what follows must look like Lean.
_INLINE_DECLARATION = re.compile(
    r"(?<![\w.])(?P<whole>(?P<keyword>theorem|lemma))(?= [\w.']+\s*(?:[(\[{⦃]|:[^\n]{0,2000}:=))"
)
_TITLE = re.compile(rf"\s*(?:\(priority\s*:=[^()]*\)\s*)?(?P<name>{_NAME})?(?:\.\{{[^{{}}]*\}})?")
# A closing fence, a paragraph of prose, or another command.
_NEXT_COMMAND = re.compile(
    rf"```|(?<=\n\n)[A-Z][a-z]+ [a-z]|^(?:#[a-z]{{4}}|{_MODIFIERS}(?:theorem|lemma|example|def|instance"
    r"|abbrev|structure|inductive|class|axiom|end|namespace|section|import|variable)(?![\w.']))",
    re.MULTILINE,
)
# What else ends a body: more commands, and a paragraph that does not go on with it.
_AFTER_BODY = re.compile(
    r"^(?:(?:open|set_option|attribute|universe|opaque|mutual|macro|macro_rules|syntax|elab|notation|infix[lr]?"
    r"|prefix|postfix|export|alias|deriving instance)\s|@\[|(?:scoped|local)\s)"
    r"|(?<=\S)[^\S\n]*+\n(?:[^\S\n]*+\n)++(?!where\b|deriving\b|termination_by\b|decreasing_by\b)[^\s|]",
    re.MULTILINE,
)
_NO_BODY = re.compile(r"(?::=|where)?\s*(?:by\s*)?(?:sorry|admit)?\s*")
_ANY_TERM_WILL_DO = re.compile(
    r"(?:[:→,]|->) ?(?:Prop|(?:Type|Sort|Set|Finset|List)(?:\*| \w+| \([^()]*\))?|Nat|Int|Bool|String|[ℕℤℚℝℂ])\Z"
)
_HEADER_LINE = re.compile(r"\s*(?:import|open|set_option)\s")
_PIECE = re.compile(rf"{LITERAL}|[\w.']+|:=|=>|<;>|\S")
_PATTERN = re.compile(r"(?<=\s)\|\s(?:(?!:=).){0,500}?(?:=>|↦)", re.DOTALL)
_PROOF = re.compile(r":=\s*(?:by\b|sorry\b|\Z)")
_FIELD_NAME = re.compile(r"(?:[({,\n]|with)\s*[\w.']+\s*\Z")
_LAYOUT = re.compile(r"\b(?:by|do|calc|where)\b|:=|\|\s")
_INFIX = frozenset("+*/^=<>≤≥≠∧∨→↔∈∉∣%•∘×∪∩⊆,:↦") | {":=", "=>", "then", "else"}


@dataclass(frozen=True)
class LeanStatement:
    signature: str  # binders, colon and conclusion
    body: str  # of a definition, from its `:=`, `where`, `extends` or first `|`. A proof or a `sorry` is none
    keyword: str  # "theorem", "def", "partial def", "structure", "class", "inductive" or "class inductive"
    name: str
    header: str  # the `import`, `open` and `set_option` lines before it
    definitions: str  # whatever else stands before it
    doc: str

    @property
    def content(self) -> str:
        """All that it says, with no keyword or name."""
        return _joined(self.signature, self.body).lstrip()

    @property
    def text(self) -> str:
        """The normal form, in which the name tells nothing."""
        return _joined(f"{self.keyword} {NAME} {self.signature}", self.body)

    @property
    def lacks_its_body(self) -> bool:
        """`def t : Group G` asks for a construction, as a theorem asks for a proof. `def t : Prop` is empty."""
        if self.keyword == "theorem" or self.body:
            return False
        return self.keyword != "def" or bool(_ANY_TERM_WILL_DO.search(self.signature))


@dataclass(frozen=True)
class Declaration:
    """Where a declaration stands in its text."""

    keyword: str
    name: str
    start: int
    signature_start: int
    signature_end: int
    end: int  # of its body, or else of its signature


def _joined(head: str, body: str) -> str:
    return head.rstrip() + " " * (not body.startswith("\n")) + body if body else head


def _comments(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    while match := _COMMENT_START.search(text, position):
        position = match.end()
        if match["block"]:
            depth = 1
            while depth and (edge := _COMMENT_EDGE.search(text, position)):
                depth += 1 if edge[0] == "/-" else -1
                position = edge.end()
            position = len(text) if depth else position
        if match.lastgroup:
            yield match.start(), position


def _between_comments(text: str) -> Iterator[tuple[str, str]]:
    position = 0
    for start, end in _comments(text):
        yield text[position:start], text[start:end]
        position = end
    yield text[position:], ""


def without_comments(text: str) -> str:
    """The text less its comments. A block comment leaves a space, since it parts two tokens."""
    return "".join(code + " " * comment.startswith("/-") for code, comment in _between_comments(text))


def blank_comments(text: str) -> str:
    """The text with spaces for its comments, so that offsets and columns stay."""
    return "".join(code + re.sub(r"[^\n]", " ", comment) for code, comment in _between_comments(text))


def doc_text(text: str) -> str:
    """What stands inside `/-- ... -/`. Text with no such wrapper is only stripped."""
    text = text.strip()
    if text.startswith("/-"):
        text = text.removesuffix("-/").removeprefix("/-").removeprefix("-")
    return text.strip()


def _starts_proof(code: str, start: int, limit: int) -> bool:
    """Whether a `:=` inside brackets looks unlike that of a named argument or a field."""
    return bool(_PROOF.match(code, start, limit)) or not _FIELD_NAME.search(code, max(0, start - 60), start)


def _next(pattern: re.Pattern[str], code: str, start: int, limit: int) -> int:
    found = pattern.search(code, start, limit)
    return found.start() if found else limit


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


def find_declaration(code: str, *, last: bool = True, bodies: bool = True) -> Declaration | None:
    """Locates a theorem or a definition in text whose comments are blank."""
    matches = list((_DECLARATION if bodies else _HEAD).finditer(code)) or list(_INLINE_DECLARATION.finditer(code))
    if not matches:
        return None
    match = matches[-1 if last else 0]
    title = None if match["keyword"] == "example" else _TITLE.match(code, match.end())
    start = title.end() if title else match.end()
    keyword = _NORMAL_KEYWORDS.get(match["keyword"], match["keyword"])
    limit = _next(_NEXT_COMMAND, code, start, len(code))
    end = signature_end = _signature_end(code, start, limit, _BODY_STARTS.get(keyword))
    if bodies and keyword != "theorem":
        end = _body_end(code, signature_end, limit)
        if keyword == "def" and end > signature_end and "partial" in match["whole"].split():
            keyword = "partial def"
    return Declaration(keyword, (title and title["name"]) or "", match.start("whole"), start, signature_end, end)


def _body_end(code: str, start: int, limit: int) -> int:
    end = _next(_AFTER_BODY, code, start, limit)
    return start if _NO_BODY.fullmatch(code, start, end) else end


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


def read_statement(text: str, *, last: bool = True, bodies: bool = True) -> LeanStatement | None:
    """The last (or first) theorem or definition of the text, if it has one.

    Runs of 0.1.0 were prepared without `bodies`: of definitions they have only the heads of `def` and `instance`.
    """
    code = blank_comments(text)
    if not (found := find_declaration(code, last=last, bodies=bodies)):
        return None
    title = f"{found.keyword} {NAME} "
    signature = _respaced(code, found.signature_start, found.signature_end, len(title))
    is_protected = "protected" in code[found.start : found.signature_start].split()
    before = code[: found.start].rstrip()
    docs = [text[a:b] for a, b in _comments(text[: found.start]) if a >= len(before) and text.startswith("/--", a)]
    lines = [line.rstrip() for line in before.split("\n") if line.strip() and not line.startswith("```")]
    return LeanStatement(
        signature=signature,
        body=_without_own_name(_body(code, found, title + signature), signature, found.name, is_protected),
        keyword=found.keyword,
        name=found.name,
        header="\n".join(line.strip().removesuffix(" in") for line in lines if _HEADER_LINE.match(line)),
        definitions="\n".join(line for line in lines if not _HEADER_LINE.match(line)),
        doc=doc_text(docs[-1]) if docs else "",
    )
