"""What a row's header imports, opens and declares, by which a missing library is told from a mistake."""

import functools
import re
from dataclasses import dataclass

from data_pipeline.languages.lean.text import without_comments

_DEFINED = re.compile(
    r"^(?:[a-z]+ ){0,3}(?:def|abbrev|structure|class|inductive|instance|axiom|theorem|lemma) +([^\s(\[{:]+)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Header:
    text: str
    imports: tuple[str, ...]
    opens: tuple[str, ...]
    declared: frozenset[str]
    """Names that a statement may use, even where their declarations do not elaborate."""


def _commands(keywords: str, text: str) -> list[str]:
    """Each with the lines that are indented under it."""
    return [found[0].strip() for found in re.finditer(rf"^( *)(?:{keywords})\b.*(?:\n\1 +\S.*)*", text, re.M)]


@functools.lru_cache(maxsize=1024)
def read_header(whole: str) -> Header:
    text = without_comments(whole.replace("\r\n", "\n"))
    imports = re.findall(r"^ *(?:public +)?(?:meta +)?import +(?:all +)?([\w.']+)", text, re.MULTILINE)
    bound = [line.removeprefix("variable") for line in _commands("variable|universe", text)]
    groups = [group for line in bound for group in re.findall(r"(?:^universe|[({⦃])([^:(){}⦃⦄]*)", line)]
    declared = [*_DEFINED.findall(text), *(name for group in groups for name in group.split())]
    return Header(whole, tuple(imports), tuple(dict.fromkeys(_commands("open", text))), frozenset(declared))
