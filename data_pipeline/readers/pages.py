"""The pages that proofs can cite, from a NaturalProofs file or a table with `title` and, optionally, `text`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from data_pipeline.core.errors import InputError
from data_pipeline.core.hashing import file_digest, fingerprint
from data_pipeline.core.storage import Location
from data_pipeline.languages.wiki.mentions import page_title
from data_pipeline.readers import tables
from data_pipeline.readers.naturalproofs import is_naturalproofs, read_page_cells

COLUMNS = {
    "title": tables.Column("title", ""),
    **{name: tables.Column(name, "", required=False) for name in ("text", "aliases")},
}


@dataclass
class Page:
    title: str
    text: str = ""
    aliases: list[str] = field(default_factory=list)
    """Other names by which a proof can cite it. Pages can share one: a Stacks label without its chapter."""
    in_training: bool = True
    """Whether training may see it."""
    citations: int = 0
    """How many training proofs cite it."""
    proved: bool = False
    """Whether it is the theorem of a training row."""


class Pages:
    def __init__(self, pages: Iterable[Page], digest: str) -> None:
        self.all, self.digest = list(pages), digest
        self._by_title = {page_title(page.title): number for number, page in enumerate(self.all)}
        self._by_alias: dict[str, list[int]] = {}
        for number, page in enumerate(self.all):
            for alias in page.aliases:
                self._by_alias.setdefault(page_title(alias), []).append(number)

    def _named(self, name: str) -> list[int]:
        key = page_title(name)
        return [self._by_title[key]] if key in self._by_title else self._by_alias.get(key, [])

    def __contains__(self, name: str) -> bool:
        return bool(self._named(name))

    def number(self, name: str) -> int | None:
        """The place in `all` of the one page with this name."""
        found = self._named(name)
        return found[0] if len(found) == 1 else None

    def text(self, name: str) -> str:
        return "\n".join(self.all[number].text for number in self._named(name))

    @property
    def has_aliases(self) -> bool:
        return bool(self._by_alias)

    def spelling(self, name: str, among: set[str]) -> str:
        """The name that `among` has for this page, if it has one."""
        if name in among or not self.has_aliases:
            return name
        meant = set(self._named(name))
        return min((other for other in among if meant.intersection(self._named(other))), default=name)

    @cached_property
    def _by_statement(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for number, page in enumerate(self.all):
            found.setdefault(fingerprint(page.text), []).append(number)
        return found

    def of_theorem(self, title: str, statement: str) -> list[int]:
        """The page of its title, or with no such page, any that state the same."""
        number = self.number(title)
        return self._by_statement.get(fingerprint(statement), []) if number is None else [number]


def pages_in(rows: Iterable[tables.PlacedCells]) -> Iterator[Page]:
    """A page for each title. Rows that repeat a title add to its text."""
    found: dict[str, Page] = {}
    for place, cells in rows:
        title, text = (tables.as_text(cells.get(role), place, role) for role in ("title", "text"))
        if not page_title(title):
            raise InputError(f"{place}: the page has no title.")
        new = Page(" ".join(title.split()), in_training=cells.get("in_training", True))
        page = found.setdefault(page_title(title), new)
        if page.title != new.title and "#" in page.title + new.title:
            raise InputError(
                f"{place}: {new.title!r} and {page.title!r} are one page to a link, in which # starts a section. "
                "Rename one."
            )
        page.text = "\n".join(dict.fromkeys(filter(None, (page.text, text))))
        page.aliases += tables.as_texts(cells.get("aliases"), place, "aliases") or []
    return iter(found.values())


def read_pages(path: str, may_be_empty: bool = False) -> Pages:
    file = Location.of(path)
    if tables.table_format(file.name) != "json":
        rows = tables.read_table(file, COLUMNS)
    elif is_naturalproofs(document := tables.read_document(file)):
        rows = read_page_cells(str(file), document)
    else:
        rows = tables.document_rows(file, document, COLUMNS)
    pages = Pages(pages_in(rows), file_digest(file)[:12])
    if not (pages.all or may_be_empty):
        raise InputError(f"{path} holds no pages.")
    return pages
