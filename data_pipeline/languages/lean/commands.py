"""Splits text into Lean's commands and the prose between them. The text may be broken or cut off.

As in Lean, a command starts at its keyword, wherever on a line that is. Most keywords are English words too, so
what follows one must look like Lean. Every look ahead is bounded, so time is linear.
"""

import re
from dataclasses import dataclass

OPENERS, CLOSERS = "([{⟨⦃", ")]}⟩⦄"
LITERAL = r""""(?:[^"\\\n]|\\.){0,2000}"|(?<![\w'\])])'(?:[^'\\\n]|\\.)'|«[^«»\n]*»"""
IDENTIFIER = r"(?:[\w.'!?]|«[^«»\n]{0,200}+»)++"

PROSE = ""
THEOREMS = frozenset({"theorem", "lemma"})
TYPES = frozenset({"structure", "class", "inductive", "class inductive", "class abbrev"})
DEFINITIONS = TYPES | {"def", "abbrev", "instance"}
DECLARATIONS = THEOREMS | DEFINITIONS | {"example", "axiom", "opaque", "irreducible_def"}
NOTATIONS = frozenset(
    """notation notation3 infix infixl infixr prefix postfix macro macro_rules syntax elab elab_rules
    binder_predicate""".split()  # noqa: SIM905
)
IMPORTS = frozenset({"import", "module", "prelude"})
_ONE_LINE = IMPORTS | {"open", "namespace", "section", "end", "mutual", "universe", "set_option", "include"}
_OTHERS = (
    r"variables?|universes|omit|export|attribute|alias|deriving instance|(?:un)?seal|unif_hint|d?simproc(?:_decl)?"
    r"|initialize\w*|run_(?:cmd|elab|meta)|(?:declare|register|builtin|assert_not)_\w+|grind_pattern|add_decl_doc"
    r"|recommended_spelling|add_aesop_rules|suppress_compilation|proof_wanted"
    r"|#(?:check|eval|print|reduce|synth|guard|exit|help|lint|align|find|simp|norm_num|time|count|where)[\w!]*"
)
_WORDS = "|".join(sorted(DECLARATIONS | NOTATIONS | _ONE_LINE, key=lambda word: (-len(word), word)))
_KEYWORD = rf"(?:{_WORDS}|{_OTHERS})(?![\w.'!?])"
_GAP = r"(?:\s{1,200}+|--[^\n]{0,500}+|/-(?s:.){0,500}?-/){0,20}+"
_MODIFIER = (
    r"@\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*+\])*+\])*+\]|scoped\[[\w.]++\]"
    r"|(?:private|protected|public|meta|noncomputable|nonrec|unsafe|partial|scoped|local)(?![\w.'])"
)
_HEAD = re.compile(rf"(?:(?:{_MODIFIER}){_GAP}){{0,8}}+(?P<keyword>{_KEYWORD})")
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*+|/-)|(?P<string>r(?P<hashes>\#{1,8})"(?s:.){0,2000}?"(?P=hashes)
    |"(?:[^"\\]|\\(?s:.)){0,2000}+")|(?<![\w'\])])'(?:[^'\\\n]|\\.)'
    |\#?(?:[\w'!?]|«[^«»\n]{0,200}+»|\.(?=[\w«]))++|`{3,}+|//|:=|=>|\S""",
    re.VERBOSE,
)
_COMMENT_EDGE = re.compile(r"/-|-/")
_MOST_AHEAD = 400  # characters that decide whether something is Lean

_NAMED = rf"\s++{IDENTIFIER}(?:\{{[^{{}}]*+\}})?\s*+"
_LAST = rf"[^\S\n]*+(?:\n|\Z|--|/-|`|in\s|{_MODIFIER}|{_KEYWORD})"
_BINDER = r"(?:[({⦃][^():]++:|\[[^\]]++\]\s*+[(\[{⦃:])"
_SHAPES = {
    keyword: re.compile(shape)
    for keywords, shape in (
        (TYPES, rf"{_NAMED}(?:[(\[{{⦃|:]|(?:where|extends)\b|--|/-|(?:\w\s++)++(?:where|:)|(?<=\n)|\Z)"),
        (("instance", "axiom", "opaque"), rf"(?:{_NAMED}|\s*+)(?:[(\[{{⦃:]|--|/-)"),
        (("namespace", "import"), rf"(?: all)? ++{IDENTIFIER}(?<!\.){_LAST}"),
        (("section", "end"), rf"(?: ++(?!\d){IDENTIFIER}(?<!\.))??{_LAST}"),
        (("mutual", "module", "prelude"), _LAST),
        (("universe", "universes", "include"), rf"(?: ++{IDENTIFIER}(?<!\.))+?{_LAST}"),
        (("variable", "variables"), rf"{_GAP}[(\[{{⦃]"),
        (("open",), rf"{_GAP}[\w«]"),
        (("attribute",), r"\s*+\["),
        (("export",), rf"{_NAMED}\("),
        (("alias",), r"[^\n]*:="),
        (NOTATIONS - {"macro_rules", "elab_rules"}, r'[^\n]*(?:"|:=|=>| : )'),
    )
    for keyword in keywords
}
# In the middle of a line, more is asked.
_INLINE = re.compile(rf"(?:{_NAMED}|\s*+)(?:{_BINDER}|(?<=\s):|:[^\n]*:=|:=|where\b|\|)|{_NAMED}(?:\w )++:=")
_NAMESPACE = re.compile(r"\s++(?:[A-Z«]|scoped\s|_root_)")
# `open` and `set_option` are also terms and tactics. Then no command follows their `in`.
_IN_A_TERM = re.compile(
    rf"(?:(?:open|set_option)\s[^\n]{{0,200}}?\sin(?=\s){_GAP}){{1,8}}+(?!{_MODIFIER}|{_KEYWORD}|/-)\S"
)
_UNFINISHED = frozenset("+*/^=<>≤≥≠∧∨→↔∈∉∣%•∘×∪∩⊆,:;↦") | {":=", "=>", "then", "else", "by", "where", "do"}
_GOES_ON = re.compile(
    r"(?:where|deriving|termination_by|decreasing_by)\b|[:∧∨→↔]|\|(?![^\n]*\|\s*$)"
    r"|[({⦃][^():]++(?<= ):|\[[A-Z]\w*+ "
)

_PLAIN = r"(?<![^\s(])[A-Za-z][a-z]++(?![^\s,])"
_ONLY_ENGLISH = r"(?<!\S)(?:the|is|are|that|which|we|you|means|states|says|cannot|because|should)(?![^\s,:])"
_ENGLISH = rf"{_ONLY_ENGLISH}|(?<!\S)(?:it|be|can|will|for|an|of|to|and|not|or|me|my|this)(?![^\s,:])"
_ENGLISH_WORD = re.compile(_ENGLISH)
_NOT_READ = re.compile(r'(?<!\A)(?:"[^"]*+"|--.*|(?<!\+)/-.*)')
_SENTENCE = re.compile(
    r"\*\*|#++ |[`$]|\\[\[(]|\d++[.)] |[-*>] (?:[`*$]|[A-Z][a-z]*+ [a-z]{2})|[Ѐ-ӿ぀-鿿가-힯]"
    r"|(?:This|Here|Note|The|It|We|In|If|Let|You|Explanation|Sorry)(?:[ ,:'’]|$)|I(?:['’][a-z]| [a-z]{2,}+ )"
    rf"|\(?[A-Z][a-z]*+(?:(?<=[a-z])(?:[,:]|[.!?](?!\S))|(?= ).* [A-Za-z]{{2,}}+[.!?:]$)"
    rf"|.*?(?:{_PLAIN} {_ONLY_ENGLISH}(?! ?:)|{_ONLY_ENGLISH} {_PLAIN}(?! ?:))|.* [a-z]{{2,}}+\.$"
)
# Lean too could be written so, and is where a term is due.
_MAYBE_SENTENCE = re.compile(
    rf"\(?[A-Z][a-z]*+(?= ).*?(?:{_ENGLISH})|(?!True|False)[A-Z][a-z]++(?: [a-z]{{2,}}+)*+$"
)
_AWAITS_BODY = re.compile(r"(?:.*:)?\s*+(?:let|have)I? [^;]*+\Z")
_END_OF_MARKUP = re.compile(r"</[A-Za-z][\w-]{0,40}+>|\\end\{")
_FULL_STOP = re.compile(r"(?<![\s.])\.(?: ++[A-Z]|(?<!\d\.)[^\S\n]*+(?:\n|\Z))")


@dataclass(frozen=True)
class Command:
    keyword: str
    """`PROSE` for what is not Lean."""
    code: str
    """With spaces for its comments. Lean reads columns, so a first line that has others after it keeps its own."""
    keyword_end: int
    """A place in `code`."""
    modifiers: str
    """And attributes."""
    doc: str
    start: int
    """A place in the text that was split, as `end` is."""
    end: int
    starts_line: bool
    ends_with_in: bool
    """It holds for the next command alone. The `in` is not in `code`."""

    @property
    def margin(self) -> int:
        """Where it starts in `code`."""
        return len(self.code) - len(self.code.lstrip(" "))

    @property
    def rest(self) -> str:
        return self.code[self.keyword_end :]


def comment_end(text: str, position: int) -> int:
    """Of the block comment that was opened just before `position`. Comments nest."""
    depth = 1
    while depth and (edge := _COMMENT_EDGE.search(text, position)):
        depth += 1 if edge[0] == "/-" else -1
        position = edge.end()
    return len(text) if depth else position


def is_sentence(line: str, *, term_is_due: bool = False) -> bool:
    """Whether a line is evidently prose or Markdown. Any run of words is also a Lean term, so this is a guess."""
    line = _NOT_READ.sub("", line.strip()[:_MOST_AHEAD]).rstrip()
    return bool(_SENTENCE.match(line) or (not term_is_due and _MAYBE_SENTENCE.match(line)))


def _is_english(keyword: str, following: str) -> bool:
    line = _NOT_READ.sub("", following.partition("\n")[0].partition("`")[0])
    title = re.split(r"[(\[{⦃:|]", line, maxsplit=1)[0]
    if keyword not in DECLARATIONS:
        return keyword.isalpha() and keyword not in NOTATIONS and bool(_ENGLISH_WORD.search(title))
    if ":=" in line:
        return False
    is_label = line[len(title) :].startswith(":") and not title.endswith(" ")  # as in "example: take zero."
    after_name = title.lstrip().partition(" ")[2]
    return bool(_ENGLISH_WORD.search(after_name)) or (is_label and is_sentence(keyword + line))


@dataclass
class _Span:
    """A command while it is read."""

    keyword: str
    start: int
    keyword_start: int
    keyword_end: int
    column: int
    indent: int  # of the line on which it starts
    doc: str
    is_quoted: bool  # in a code span of prose
    end: int = 0
    depth: int = 0
    last: str = ""  # token


class _Splitter:
    def __init__(self, text: str) -> None:
        self.text, self.spans, self.comments = text, list[_Span](), list[tuple[int, int]]()
        self.line_start, self.indent, self.doc = 0, 0, ""

    def run(self) -> list[Command]:
        text, position, previous_end = self.text, 0, 0
        while token := _TOKEN.search(text, position):
            start, word, span = token.start(), token[0], self.spans[-1] if self.spans else None
            breaks = text.count("\n", position, start)
            position = token.end()
            in_prose = span is not None and span.keyword == PROSE
            if in_prose and (token["string"] or (word == "/-" and not text[start - 1].isspace())):
                word, position = word[0], start + 1  # a quotation mark, or "+/-"
            elif token["comment"]:
                position = comment_end(text, position) if word == "/-" else position
                self.comments.append((start, position))
                self.doc = text[start:position] if text.startswith("/--", start) else self.doc
                continue
            newline = text.rfind("\n", previous_end, start)
            is_first = newline >= 0 or span is None
            if is_first:
                self.line_start, self.indent = newline + 1, start - newline - 1
            if span is None or start >= span.keyword_end:
                span = self.span_of(word, start, span, is_first, after_blank=breaks > 1)
            opens = word in OPENERS or (word == "begin" and span.last == ":=")  # Lean 3
            closes = span.depth > 0 and (word in CLOSERS or word == "end")
            span.depth += opens - closes
            span.end, span.last, self.doc, previous_end = position, word, "", position
        code = self.blanked()
        return [self.command(span, code) for span in self.spans]

    def span_of(self, word: str, start: int, span: _Span | None, is_first: bool, after_blank: bool) -> _Span:
        """The command that a token belongs to."""
        head = _HEAD.match(self.text, start)
        if head and self.starts_command(head, span, is_first):
            keyword, places = head["keyword"], head.span("keyword")
        elif span is None or (span.keyword != PROSE and self.ends(span, word, start, is_first, after_blank)):
            keyword, places = PROSE, (start, start)
        else:
            return span
        is_quoted = span is not None and (span.last == "`" if span.keyword == PROSE else span.is_quoted)
        column, is_quoted = start - self.line_start, is_quoted and self.line_start < start
        self.spans.append(_Span(keyword, start, *places, column, self.indent, self.doc, is_quoted))
        return self.spans[-1]

    def starts_command(self, head: re.Match[str], span: _Span | None, is_first: bool) -> bool:
        keyword, following = head["keyword"], self.text[head.end() : head.end() + _MOST_AHEAD]
        if (keyword in _SHAPES and not _SHAPES[keyword].match(following)) or _is_english(keyword, following):
            return False
        if span is None:
            return True
        if span.keyword == PROSE:
            if keyword == "open" and not _NAMESPACE.match(following):
                return False
            is_set_off = is_first or span.last in (":", "`") or span.last.startswith("```")
            return is_set_off or (keyword in {*THEOREMS, "def"} and bool(_INLINE.match(following)))
        if span.depth:  # a bracket that is never closed must not swallow the rest
            return is_first and self.indent <= span.indent and keyword != "end"
        if span.keyword in DECLARATIONS and _IN_A_TERM.match(self.text, head.start()):
            return False
        if is_first or span.keyword not in DECLARATIONS:
            return True
        return keyword not in DECLARATIONS or bool(_INLINE.match(following))

    def ends(self, span: _Span, word: str, start: int, is_first: bool, after_blank: bool) -> bool:
        """Whether prose starts here."""
        if word.startswith("```") or (word == "`" and span.is_quoted) or _END_OF_MARKUP.match(self.text, start):
            return True
        is_in_bold = span.column > span.indent and self.text.startswith("**", start)
        if not span.depth and (is_in_bold or _FULL_STOP.match(self.text, start)):
            return True
        is_outdented = self.indent <= span.indent
        if not is_first or not (is_outdented or after_blank):
            return False
        line = self.text[start : start + _MOST_AHEAD].partition("\n")[0]
        if span.depth and word.isdigit() and line.startswith(f"{word})"):  # no item of a list
            return False
        is_whole = not span.depth and span.last not in _UNFINISHED
        if span.keyword in _ONE_LINE or is_sentence(line, term_is_due=not (is_whole and is_outdented)):
            return True
        if not (is_outdented and after_blank and is_whole) or _GOES_ON.match(line):
            return False
        before = self.text[max(span.start, span.end - _MOST_AHEAD) : span.end].rpartition("\n")[2]
        return not _AWAITS_BODY.match(before)

    def blanked(self) -> str:
        pieces, position = list[str](), 0
        for start, end in self.comments:
            pieces += self.text[position:start], re.sub(r"[^\n]", " ", self.text[start:end])
            position = end
        return "".join([*pieces, self.text[position:]])

    @staticmethod
    def command(span: _Span, code: str) -> Command:
        ends_with_in = span.last == "in" and span.keyword != PROSE and span.keyword not in DECLARATIONS
        own = code[span.start : span.end - len("in") * ends_with_in].rstrip()
        margin = span.column * ("\n" in own)
        return Command(
            keyword=span.keyword,
            code=" " * margin + own,
            keyword_end=margin + span.keyword_end - span.start,
            modifiers=code[span.start : span.keyword_start].strip(),
            doc=span.doc,
            start=span.start,
            end=span.end,
            starts_line=span.column == span.indent,
            ends_with_in=ends_with_in,
        )


def split_commands(text: str) -> list[Command]:
    """All of the text but its comments, in order. `mutual` and its `end` are commands, as `section` is."""
    return _Splitter(text).run()
