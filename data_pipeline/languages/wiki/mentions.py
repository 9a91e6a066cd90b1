"""Reference mentions in proofs: `[[ID|surface]]`, `[[ID]]` and `\\ref{ID}`."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

# MediaWiki titles hold no brackets or bars and have at most 255 characters. The bounds keep a search linear.
_MENTION = re.compile(
    r"\[\[(?P<page>[^\[\]|\n]{1,255})(?:\|(?P<surface>(?:(?!\[\[|\]\]).){0,2000}))?\]\]"
    r"|\\ref\{(?P<label>[^{}\n]{1,255})\}"
)


@dataclass(frozen=True)
class Mention:
    title: str
    start: int
    end: int


def page_title(link: str) -> str:
    """The page that a link leads to: MediaWiki reads `_` as a space, and `#` starts a section name."""
    return " ".join(unicodedata.normalize("NFC", link).partition("#")[0].replace("_", " ").split())


def find_mentions(text: str) -> Iterator[Mention]:
    for match in _MENTION.finditer(text):
        if title := (page_title(match["page"]) if match["page"] else match["label"].strip()):
            yield Mention(title, match.start(), match.end())


def cited_titles(text: str) -> list[str]:
    """Each title that a text cites, once, in order of first mention."""
    return list(dict.fromkeys(mention.title for mention in find_mentions(text)))


def without_mentions(text: str) -> str:
    return _MENTION.sub(" ", text)


def with_surface_text(text: str) -> str:
    """Each link as a reader sees it. Pictures and categories are no part of the text."""

    def surface(match: re.Match[str]) -> str:
        if not match["page"]:
            return match[0]
        if match["page"].lstrip().lower().startswith(("file:", "image:", "category:")):
            return ""
        return match["surface"] or match["page"].replace("_", " ")

    return _MENTION.sub(surface, text)
