"""`cells.py` for `data.version=1`. A run of 0.1.0 resumes only on the same rows, so this is frozen."""

import dataclasses
import re

from data_pipeline.languages.lean.commands import Command
from data_pipeline.languages.lean.declarations import NAME, read_declaration
from data_pipeline.languages.lean.text import blank_comments, comment_spans, doc_text, without_comments
from data_pipeline.readers.lean.cells import Cell

_MODIFIERS = (
    r"(?:(?:@\[(?:[^\[\]]|\[[^\[\]]{0,200}\]){0,500}\]"
    r"|(?:private|protected|public|noncomputable|nonrec|unsafe|partial|scoped|local)\b)\s*){0,8}"
)
_START = rf"(?:^|(?<=\bsorry )|(?<=\bin )(?=theorem|lemma))[^\S\n]{{0,200}}(?P<whole>{_MODIFIERS}"
_HEAD = re.compile(rf"{_START}(?P<keyword>theorem|lemma|example|def|instance))(?![\w.'])", re.MULTILINE)
_INLINE_DECLARATION = re.compile(
    r"(?<![\w.])(?P<whole>(?P<keyword>theorem|lemma))(?= [\w.']+\s*(?:[(\[{⦃]|:[^\n]{0,2000}:=))"
)
_NEXT_COMMAND = re.compile(
    rf"```|(?<=\n\n)[A-Z][a-z]+ [a-z]|^(?:#[a-z]{{4}}|{_MODIFIERS}(?:theorem|lemma|example|def|instance"
    r"|abbrev|structure|inductive|class|axiom|end|namespace|section|import|variable)(?![\w.']))",
    re.MULTILINE,
)
_HEADER_LINE = re.compile(r"\s*(?:import|open|set_option)\s")
_TITLE = re.compile(r"\s*(?:\(priority\s*:=[^()]*\)\s*)?(?:«[^«»\n]*»|[^\s:(\[{⦃«.]|\.(?!\{))*(?:\.\{[^{}]*\})?")
_THEOREM = re.compile(r"^(?:theorem|lemma) \S+\s+[(\[{⦃:]", re.MULTILINE)
_HEADER_COMMAND = re.compile(r"^[^\S\n]*((?:import|open) .*(?:\n[^\S\n]+[A-Z].*)*)", re.MULTILINE)
_DEFINITION = re.compile(r"\b(?:def|abbrev|structure|inductive|class|instance|axiom|opaque|variable|notation)\b")


def read_cell(lean: str, given: str) -> Cell | None:
    """The head of the last declaration, whatever its kind, with no body and no helper."""
    code = blank_comments(lean)
    if not (heads := list(_HEAD.finditer(code)) or list(_INLINE_DECLARATION.finditer(code))):
        return None
    head, start = heads[-1], heads[-1].start("whole")
    title = None if head["keyword"] == "example" else _TITLE.match(code, head.end())
    following = _NEXT_COMMAND.search(code, (title or head).end())
    end = following.start() if following else len(code)
    found = read_declaration(Command(head["keyword"], code[:end], head.end(), "", "", 0, end, True, False))
    assert found is not None
    before = code[:start].rstrip()
    docs = [lean[a:b] for a, b in comment_spans(lean[:start]) if a >= len(before) and lean.startswith("/--", a)]
    lines = [line.rstrip() for line in before.split("\n") if line.strip() and not line.startswith("```")]
    opens = "\n".join(line.strip().removesuffix(" in") for line in lines if _HEADER_LINE.match(line))
    others = "\n".join(line for line in lines if not _HEADER_LINE.match(line))
    header = without_comments("\n".join((given, opens, others)))
    if not (defines := bool(_DEFINITION.search(header))):
        each = dict.fromkeys(
            " ".join(line.split()).removesuffix(" in") for line in _HEADER_COMMAND.findall(header)
        )
        header = "\n".join(sorted(each, key=lambda line: line.startswith("open")))
    return Cell(
        dataclasses.replace(found, end=found.signature_end),
        f"{found.keyword} {NAME} {found.signature}".rstrip(),
        doc_text(docs[-1]) if docs else "",
        header.strip(),
        defines,
        bool(_THEOREM.search(others)),
    )
