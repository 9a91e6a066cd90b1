"""A run's corpus: the pages that its proofs can cite, and which of them training may see."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import parquet

from data_pipeline.core.errors import InputError
from data_pipeline.core.example import Record
from data_pipeline.core.hashing import digest, file_digest, package_digest
from data_pipeline.core.settings import PAGES, SPLITS, DataSettings
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.languages.wiki.mentions import cited_titles, page_title
from data_pipeline.prepare.manifest import CorpusReport
from data_pipeline.prepare.records import Records
from data_pipeline.readers import tables
from data_pipeline.readers.naturalproofs import is_naturalproofs, read_page_cells
from data_pipeline.readers.pages import Page, Pages, pages_in, read_pages

SCHEMA = pa.schema(
    {
        "title": pa.large_string(),
        "text": pa.large_string(),
        "aliases": pa.large_list(pa.large_string()),
        "in_training": pa.bool_(),
        "citations": pa.int64(),
        "proved": pa.bool_(),
    }
)


@dataclass(frozen=True)
class Corpus:
    """Small enough to send to every worker. Each process reads the file once. Training pages come first."""

    file: Location
    digest: str

    @classmethod
    def at(cls, file: Location) -> "Corpus":
        return cls(file, file_digest(file)[:12])

    @property
    def pages(self) -> Pages:
        return _load(str(self.file), self.digest)

    @property
    def training_pages(self) -> list[Page]:
        return [page for page in self.pages.all if page.in_training]


@functools.lru_cache(maxsize=4)
def _load(address: str, content: str) -> Pages:
    with Location.of(address).open() as stream:
        return Pages((Page(**row) for row in parquet.read_table(stream).to_pylist()), content)


def cited_pages(record: Record) -> dict[str, str | None]:
    """Titles, with texts if the row gives them. With no list of references, those that the proof mentions."""
    titles, texts = record["references"], record["reference_texts"]
    if titles is None:
        titles, texts = cited_titles(record["target"]), None
    if texts and len(texts) != len(titles):
        raise InputError(f"Row {record['id']} has {len(titles)} references and {len(texts)} reference_texts.")
    pairs = zip(titles, texts or [None] * len(titles), strict=True)
    return {" ".join(title.split()): text for title, text in pairs if page_title(title)}


def pages_digest(settings: DataSettings) -> dict[str, str]:
    """The hash of `data.pages`, by its key, if it is set."""
    if not settings.pages:
        return {}
    file = Location.of(settings.pages)
    if not file.exists() or file.is_folder():
        raise InputError(f"data.pages={settings.pages}: no such file.")
    return {"data.pages": file_digest(file)}


def prepare_corpus(
    records: Records, settings: DataSettings, cache: Location, otherwise: Corpus | None = None
) -> tuple[Corpus, CorpusReport]:
    """The cached corpus, and its part of the manifest.

    Its pages are those of `data.pages`, or of a NaturalProofs `data.path`. Failing both they are those of
    `otherwise`, and with no such corpus the pages that the rows cite.
    """
    inherited = otherwise and otherwise.digest
    key = digest(records.folder.name, pages_digest(settings), inherited, package_digest("data_pipeline"))
    file, marker = cache / "pages" / key / PAGES, cache / "pages" / key / "manifest.json"
    if not marker.exists():
        rows = {split: Shards(records.files(split)) for split in SPLITS}
        origin, listed = _listed_pages(settings)
        if listed is None and otherwise:
            origin, pages = "the run", otherwise.pages.all
        else:
            pages = _mark(Pages(_pages_cited_by(rows) if listed is None else listed, ""), rows)
            if otherwise:
                _count_as_in_training(pages, otherwise.pages)
        with file.writing() as draft:
            parquet.write_table(pa.Table.from_pylist(list(map(vars, pages)), SCHEMA), draft, compression="zstd")
        marker.write_json(
            {
                "from": origin,
                "pages": len(pages),
                "in_training": sum(page.in_training for page in pages),
                "without_text": sum(not page.text for page in pages),
            }
        )
    return Corpus.at(file), marker.read_json()


def _count_as_in_training(pages: list[Page], trained_with: Pages) -> None:
    """Citations are what a frequency retriever has learnt, so new data does not change them."""
    for page in pages:
        number = trained_with.number(page.title)
        page.citations = 0 if number is None else trained_with.all[number].citations


def _listed_pages(settings: DataSettings) -> tuple[str, Iterable[Page] | None]:
    if settings.pages:
        return "data.pages", read_pages(settings.pages).all
    path = str(settings.path)
    if tables.table_format(path) == "json" and not (file := Location.of(path)).is_folder():
        document = tables.read_document(file)
        if is_naturalproofs(document):
            return "data.path", pages_in(read_page_cells(path, document))
    return "citations", None


def _pages_cited_by(rows: dict[str, Shards]) -> Iterator[Page]:
    """A page's text is the first that a row gives. A training page has it from a training row."""
    pages: dict[str, Page] = {}
    for split in SPLITS:
        for record in rows[split]:
            for title, text in cited_pages(record).items():
                page = pages.setdefault(page_title(title), Page(title, in_training=split == "train"))
                if text and not page.text and page.in_training == (split == "train"):
                    page.text = text
    return iter(pages.values())


def _mark(pages: Pages, rows: dict[str, Shards]) -> list[Page]:
    """Keep the theorems of validation and test rows out of training, unless training proves or cites them."""
    citations: Counter[int | None] = Counter()
    proved: set[int] = set()
    for record in rows["train"]:
        citations.update(set(map(pages.number, cited_pages(record))))
        proved.update(pages.of_theorem(record["title"], record["source"]))
    held_out = {
        number
        for split in SPLITS[1:]
        for record in rows[split]
        for number in pages.of_theorem(record["title"], record["source"])
    }
    for number, page in enumerate(pages.all):
        page.citations, page.proved = citations[number], number in proved
        page.in_training = bool(page.citations or page.proved or (page.in_training and number not in held_out))
    return sorted(pages.all, key=lambda page: not page.in_training)
