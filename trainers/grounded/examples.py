"""Theorems with their references as token ids, in the format of the paper's appendix B.2."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa

from data_pipeline.core.example import LOST, Example, Record
from data_pipeline.core.hashing import fingerprint
from data_pipeline.prepare.corpus import cited_pages
from data_pipeline.readers.naturalproofs import STEP_SEPARATOR
from data_pipeline.readers.pages import Pages
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.grounded.settings import GroundedSettings

_TOKENS, _TEXT = pa.large_list(pa.int32()), pa.large_string()
COLUMNS = {"passages": pa.large_list(_TOKENS), "labels": _TOKENS, "title": _TEXT, "given": pa.large_list(_TEXT)}

Reference = tuple[str, str]
"""A page's title and text."""


def make_examples(
    records: list[Record], tokenizer: Tokenizer, pages: Pages, settings: GroundedSettings
) -> Iterator[Example]:
    theorems = [f"Title: {record['title']} Contents: {record['source']}" for record in records]
    gold = [gold_references(record, pages) for record in records]
    offered = [
        [(title, pages.text(title)) for title in record["retrieved"][: settings.references]]
        if "retrieved" in record
        else references[: settings.references]
        for record, references in zip(records, gold, strict=True)
    ]
    # A page is cited by many proofs, and is tokenized once.
    parts = {
        (title, text): (
            f" Reference-title: {title}",
            f" Reference-contents: {text}" if text and not settings.titles_only else "",
        )
        for references in offered
        for title, text in references
    }
    texts = [*theorems, *(record["target"] for record in records), *itertools.chain(*parts.values())]
    ids = dict(zip(texts, tokenizer.encode(texts), strict=True))
    back = {} if tokenizer.spells_any_text else dict(zip(ids, tokenizer.decode(list(ids.values())), strict=True))
    room = settings.passage_tokens - len(tokenizer.prefix) - len(tokenizer.suffix)
    for record, statement, cited, given in zip(records, theorems, gold, offered, strict=True):
        theorem, target = ids[statement], [*ids[record["target"]], tokenizer.eos_id]
        pieces = [(ids[parts[page][0]], ids[parts[page][1]]) for page in given]
        if settings.titles_only and given:
            titles = whole_titles([title for title, _ in pieces], max(room // 2, room - len(theorem)))
            given, pieces = given[: len(titles)], [(list(itertools.chain(*titles)), [])]
        pieces = pieces or [([], [])]
        passages = [
            tokenizer.prefix + fit(theorem, title, text, room) + tokenizer.suffix for title, text in pieces
        ]
        # A proof that is cut keeps no end token, or the model would learn to stop in the middle.
        labels = target[: settings.target_tokens]
        read = [statement, record["target"], *(text for page in given for text in parts[page])]
        damaged = [text for text in read if back and _unindented(back[text]) != _unindented(text)]
        notes = {
            "source_truncated": any(len(theorem) + len(title) + len(text) > room for title, text in pieces),
            "statement_truncated": any(len(theorem) + min(len(title), room // 2) > room for title, _ in pieces),
            "target_truncated": len(labels) < len(target),
            "damaged_by_tokenizer": bool(damaged),
            "cites_nothing": not cited,
            "no_references": bool(settings.references) and not given,
            "references_left_out": bool(settings.references)
            and "retrieved" not in record
            and len(cited) > len(given),
            "reference_missing": any(title not in pages for title, _ in cited),
            "reference_without_text": any(not text for _, text in given),
        }
        lost = {letter for text in damaged for letter in set(text) - set(back[text]) - {" "}}
        yield Example(
            id=record["id"],
            source="\n".join(filter(None, (record["title"], record["source"]))),
            reference=record["target"],
            source_tokens=sum(map(len, passages)),
            target_tokens=len(labels),
            columns={
                "passages": passages,
                "labels": labels,
                "title": record["title"],
                "given": [title for title, _ in given],
            },
            notes=[note for note, applies in notes.items() if applies]
            + [LOST + letter for letter in sorted(lost)],
        )


def _unindented(text: str) -> str:
    """SentencePiece adds or drops a space where a text or a step begins, which is no damage."""
    return text.lstrip(" ").replace(f"{STEP_SEPARATOR} ", STEP_SEPARATOR)


def gold_references(record: Record, pages: Pages) -> list[Reference]:
    """In an order that tells nothing of the proof's. A row that gives no texts has the corpus's."""
    cited = [(title, pages.text(title) if text is None else text) for title, text in cited_pages(record).items()]
    return sorted(cited, key=lambda page: fingerprint(page[0], record["source"]))


def whole_titles(titles: list[list[int]], room: int) -> list[list[int]]:
    """As many as fit, and at least one."""
    ends: Iterable[int] = itertools.accumulate(map(len, titles))
    return titles[: max(1, sum(end <= room for end in ends))]


def fit(theorem: list[int], title: list[int], text: list[int], room: int) -> list[int]:
    """A passage of at most `room` tokens. The reference's text gives way first, then the end of the statement.

    Cutting from the right alone would leave a long theorem with copies of itself and no reference at all.
    """
    theorem = theorem[: room - min(len(title), room // 2)]
    return (theorem + title + text)[:room]
