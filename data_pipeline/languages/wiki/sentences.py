"""A ProofWiki page, cut into sentences of plain LaTeX."""

import re
from collections import Counter
from collections.abc import Iterator

from data_pipeline.languages.wiki.mentions import with_surface_text
from data_pipeline.languages.wiki.templates import expand_templates

ABBREVIATIONS = frozenset(
    "cf ch chap cor def dr eq eqn eqs etc fig mr mrs no pp prof prop resp sec st thm viz vol vs".split()  # noqa: SIM905
)
LAYOUT = "headings, rules and end-of-proof marks"

_TAG = re.compile(
    r"<ref\b[^<>]{0,200}>[^<]{0,2000}</ref>|<!--[^<>]{0,2000}-->"
    r"|</?(?:onlyinclude|includeonly|noinclude|section|br|nowiki|references|ref|span|div|center|small|sup|sub|tt)"
    r"\b[^<>$\n]{0,200}>"
)
_WEB_LINK = re.compile(r"\[https?://[^\s\]]{1,500} ?([^\[\]\n]{0,500})\]")
_LAYOUT_LINE = re.compile(r"==.*==|[-=\s]+|\$\\(?:blacksquare|Box)\$\.?|__[A-Z]+__")
_DELIMITER = re.compile(r"\\.|\$")
_MARK = re.compile(r"\$\$[^$]+\$\$|\\.|[${}]|[.!?](?= [A-Z$])")
_LAST_WORD = re.compile(r"[A-Za-z.]*\Z")
_EMPHASIS = re.compile(r"\$[^$]*\$|('{2,})")


def _is_unbalanced(line: str) -> bool:
    """Whether a formula begins or ends here, and has its other end on another line."""
    found = Counter(_DELIMITER.findall(line))
    return line == "$$" or found["$"] % 2 == 1 or found["\\("] + found["\\["] != found["\\)"] + found["\\]"]


def _whole_lines(text: str) -> Iterator[str]:
    """Those of one formula are joined. A formula that never ends keeps to its line."""
    waiting: list[str] = []
    for line in filter(None, (" ".join(line.split()) for line in text.split("\n"))):
        if waiting:
            waiting.append(line)
            if _is_unbalanced(line):
                yield " ".join(waiting)
                waiting = []
        elif _is_unbalanced(line):
            waiting = [line]
        else:
            yield line
    yield from waiting


def _is_abbreviated(line: str, stop: int) -> bool:
    """Whether the full stop at this place is that of an abbreviation, an initial or an ellipsis."""
    found = _LAST_WORD.search(line[max(0, stop - 12) : stop])
    word = found[0] if found and line[stop] == "." else ""
    return "." in word or word.lower() in ABBREVIATIONS or (len(word) == 1 and word.isupper())


def _cut(line: str) -> Iterator[str]:
    start, braces, brackets, in_dollars = 0, 0, 0, False
    for mark in _MARK.finditer(line):
        sign = mark[0]
        in_dollars ^= sign == "$"
        braces = max(0, braces + (sign == "{") - (sign == "}"))
        brackets = max(0, brackets + (sign in ("\\(", "\\[")) - (sign in ("\\)", "\\]")))
        if sign in ".!?" and not (in_dollars or braces or brackets or _is_abbreviated(line, mark.start())):
            yield line[start : mark.end()]
            start = mark.end() + 1
    yield line[start:]


def _goes_on(last: str, line: str) -> bool:
    """ProofWiki starts each sentence on a new line, and puts no full stop after a displayed formula."""
    if last.endswith((".", "!", "?")):
        return _is_abbreviated(last, len(last) - 1) and not line[0].isupper()
    return last.endswith((":", ",")) or not line[0].isupper()


def split_sentences(page: str, removed: Counter[str] | None = None) -> list[str]:
    """`removed` counts the markup that leaves no text."""
    removed = Counter() if removed is None else removed
    text = with_surface_text(_WEB_LINK.sub(r"\1", _TAG.sub(" ", page)))
    sentences: list[list[str]] = []
    is_open = False
    for whole in _whole_lines(expand_templates(text, removed)):
        line = _EMPHASIS.sub(lambda found: "" if found[1] else found[0], whole).lstrip(":*#; ").rstrip()
        if not line or _LAYOUT_LINE.fullmatch(line):
            removed[LAYOUT] += 1
            is_open = False
            continue
        first, *others = _cut(line)
        if is_open and _goes_on(sentences[-1][-1], first):
            sentences[-1].append(first)
        else:
            sentences.append([first])
        sentences += [[other] for other in others]
        is_open = True
    return [" ".join(" ".join(lines).split()) for lines in sentences]
