"""A sentence pair as token ids. A side ends in the end token, unless the row is in the other language only."""

from collections.abc import Iterator
from typing import Literal

from data_pipeline.core.example import Dropped, Example, Record
from data_pipeline.core.hashing import fingerprint
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.translation.vocabulary import UNKNOWN_ID

Sides = Literal["both", "one", "any"]
"""What a training row must have."""


def _texts(record: Record, sides: Sides) -> tuple[str, str]:
    # Python and the tokenizer disagree on whether a few control characters are spaces.
    source, target = (" ".join(record[side].split()) for side in ("source", "target"))
    if sides == "one" and source and target and record.get("split") == "train":
        # By its text, so that a sentence is in one half even if it has several translations.
        return (source, "") if fingerprint(source) % 2 else ("", target)
    return source, target


def make_examples(
    records: list[Record], tokenizer: Tokenizer, most_tokens: int, sides: Sides = "any"
) -> Iterator[Example | Dropped]:
    texts = [_texts(record, sides) for record in records]
    encoded = zip(*(tokenizer.encode([pair[side] for pair in texts]) for side in (0, 1)), strict=True)
    for record, (source, target), (source_ids, target_ids) in zip(records, texts, encoded, strict=True):
        too_long = max(len(source_ids), len(target_ids)) > most_tokens
        if sides == "both" and "split" in record and not (source and target):
            yield Dropped(record["id"], "in one language, which only unmt and xlm learn from", listed=False)
            continue
        if too_long and record.get("split") == "train":
            yield Dropped(record["id"], f"over {most_tokens:,} tokens (model.sentence_tokens)", listed=False)
            continue
        notes = {
            "over_length": too_long,
            "unknown_tokens": UNKNOWN_ID in source_ids or UNKNOWN_ID in target_ids,
            "unknown_in_source": UNKNOWN_ID in source_ids,
            "unknown_in_target": UNKNOWN_ID in target_ids,
            "source_only": not target_ids,
            "target_only": not source_ids,
        }
        ids = {
            "source_ids": source_ids and [*source_ids, tokenizer.eos_id],
            "target_ids": target_ids and [*target_ids, tokenizer.eos_id],
        }
        lengths = len(ids["source_ids"]), len(ids["target_ids"])
        yield Example(record["id"], source, target, *lengths, ids, [note for note in notes if notes[note]])
