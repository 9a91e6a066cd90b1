"""Theorems as queries, with the pages that their proofs cite."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from data_pipeline.core.example import Example, Record
from data_pipeline.prepare.corpus import cited_pages
from data_pipeline.readers.pages import Page, Pages
from data_pipeline.tokenization.tokenizer import Tokenizer

COLUMNS = dict.fromkeys(("tokens", "gold", "itself"), pa.large_list(pa.int32()))


def page_text(page: Page) -> str:
    return f"{page.title}\n{page.text}"


def windows(texts: Sequence[str], tokenizer: Tokenizer, most: int) -> list[list[int]]:
    room = most - len(tokenizer.prefix) - len(tokenizer.suffix)
    return [tokenizer.prefix + ids[:room] + tokenizer.suffix for ids in tokenizer.encode(texts)]


def make_examples(
    records: list[Record], tokenizer: Tokenizer, pages: Pages, most_tokens: int | None
) -> Iterator[Example]:
    """With no `most_tokens` the theorems are not tokenized."""
    sources = ["\n".join(filter(None, (record["title"], record["source"]))) for record in records]
    # One token more than is kept shows whether a theorem was cut.
    encoded = windows(sources, tokenizer, most_tokens + 1) if most_tokens else [[] for _ in sources]
    for record, source, ids in zip(records, sources, encoded, strict=True):
        if cut := len(ids) > (most_tokens or 0):
            del ids[-len(tokenizer.suffix) - 1]
        itself = pages.of_theorem(record["title"], record["source"])
        cited = {name: pages.number(name) for name in cited_pages(record)}
        others = {name: number for name, number in cited.items() if number not in itself}
        found = [number for number in dict.fromkeys(others.values()) if number is not None]
        # A page that does not exist stays among the gold ones, as a certain miss.
        titles = {name if number is None else pages.all[number].title for name, number in others.items()}
        notes = {
            "source_truncated": cut,
            "cites_nothing": not others,
            "cites_itself": len(others) < len(cited),
            "reference_missing": None in others.values(),
            "reference_without_text": any(not pages.all[number].text for number in found),
        }
        gold = sorted(number for number in found if pages.all[number].in_training)
        yield Example(
            id=record["id"],
            source=source,
            reference="\n".join(sorted(titles)),
            source_tokens=len(ids),
            target_tokens=0,
            columns={"tokens": ids, "gold": gold, "itself": itself},
            notes=[note for note, applies in notes.items() if applies],
        )
