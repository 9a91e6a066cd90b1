"""The pages that proofs can cite, from a NaturalProofs file or a table with `title` and, optionally, `text`."""

from dataclasses import dataclass

from data_pipeline import tables
from data_pipeline.errors import InputError
from data_pipeline.hashing import file_digest
from data_pipeline.languages.wiki import page_title
from data_pipeline.naturalproofs import is_naturalproofs, read_page_texts
from data_pipeline.storage import Location

COLUMNS = {"title": tables.Column("title", ""), "text": tables.Column("text", "", required=False)}


@dataclass(frozen=True)
class Pages:
    texts: dict[str, str]
    digest: str

    def __contains__(self, title: str) -> bool:
        return page_title(title) in self.texts

    def text(self, title: str) -> str:
        return self.texts.get(page_title(title), "")


def read_pages(path: str) -> Pages:
    file = Location.of(path)
    if tables.table_format(file.name) != "json":
        rows = tables.read_table(file, COLUMNS)
    elif is_naturalproofs(document := tables.read_document(file)):
        rows = read_page_texts(str(file), document)
    else:
        rows = tables.document_rows(file, document, COLUMNS)
    texts: dict[str, str] = {}
    for place, cells in rows:
        title, text = (tables.as_text(cells.get(role), place, role) for role in COLUMNS)
        # Pages can share a name: a Stacks label without its chapter.
        texts[page_title(title)] = "\n".join(filter(None, (texts.get(page_title(title)), text)))
    if not texts:
        raise InputError(f"{path} holds no pages.")
    return Pages(texts, file_digest(file)[:12])
