"""Theorems with their references as token ids, in the format of the paper's appendix B.2."""

from collections.abc import Iterator

from data_pipeline.errors import InputError
from data_pipeline.example import Example, Record
from data_pipeline.hashing import fingerprint
from data_pipeline.languages.wiki import cited_titles
from data_pipeline.tokenizer import Tokenizer
from trainers.grounded.settings import GroundedSettings


def make_examples(records: list[Record], tokenizer: Tokenizer, settings: GroundedSettings) -> Iterator[Example]:
    theorems = [f"Title: {record['title']} Contents: {record['source']}" for record in records]
    cited = [gold_references(record) if settings.references else [] for record in records]
    given = [references[: settings.references] for references in cited]
    # A page is cited by many proofs, and is tokenized once.
    pages = list(dict.fromkeys(page for references in given for page in references))
    titles = tokenizer.encode([f" Reference-title: {title}" for title, _ in pages])
    texts = tokenizer.encode([f" Reference-contents: {text}" if text else "" for _, text in pages])
    page_ids = dict(zip(pages, zip(titles, texts, strict=True), strict=True))
    targets = [record["target"] for record in records]
    theorem_ids, target_ids = tokenizer.encode(theorems), tokenizer.encode(targets)
    theorems_back, targets_back = tokenizer.decode(theorem_ids), tokenizer.decode(target_ids)
    room = settings.passage_tokens - len(tokenizer.prefix) - len(tokenizer.suffix)
    for index, record in enumerate(records):
        theorem, target = theorem_ids[index], [*target_ids[index], tokenizer.eos_id]
        parts = [page_ids[page] for page in given[index]] or [([], [])]
        passages = [tokenizer.prefix + fit(theorem, title, text, room) + tokenizer.suffix for title, text in parts]
        # A proof that is cut keeps no end token, or the model would learn to stop in the middle.
        labels = target[: settings.target_tokens]
        notes = {
            "source_truncated": any(len(theorem) + len(title) + len(text) > room for title, text in parts),
            "statement_truncated": any(len(theorem) + min(len(title), room // 2) > room for title, _ in parts),
            "target_truncated": len(labels) < len(target),
            "damaged_by_tokenizer": (theorems_back[index], targets_back[index])
            != (theorems[index], targets[index]),
            "no_references": bool(settings.references) and not cited[index],
            "references_left_out": len(cited[index]) > len(given[index]),
            "reference_without_text": any(not text for _, text in given[index]),
        }
        yield Example(
            id=record["id"],
            source="\n".join(filter(None, (record["title"], record["source"]))),
            reference=record["target"],
            source_tokens=sum(map(len, passages)),
            target_tokens=len(labels),
            columns={"passages": passages, "labels": labels},
            notes=[note for note, applies in notes.items() if applies],
        )


def gold_references(record: Record) -> list[tuple[str, str]]:
    """Titles and texts, in an order that tells nothing of the proof's. With no list, the proof's own mentions."""
    titles, texts = record["references"], record["reference_texts"]
    if titles is None:
        titles, texts = cited_titles(record["target"]), None
    texts = texts or [""] * len(titles)
    if len(texts) != len(titles):
        raise InputError(f"Row {record['id']} has {len(titles)} references and {len(texts)} reference_texts.")
    pages = dict(zip(titles, texts, strict=True))
    return sorted(pages.items(), key=lambda page: fingerprint(page[0], record["source"]))


def fit(theorem: list[int], title: list[int], text: list[int], room: int) -> list[int]:
    """A passage of at most `room` tokens. The reference's text gives way first, then the end of the statement.

    Cutting from the right alone would leave a long theorem with copies of itself and no reference at all.
    """
    theorem = theorem[: room - min(len(title), room // 2)]
    return (theorem + title + text)[:room]
