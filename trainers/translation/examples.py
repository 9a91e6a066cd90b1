"""A sentence pair as token ids. A side ends in the end token, unless the row is in the other language only."""

from collections.abc import Iterator

from data_pipeline.example import Dropped, Example, Record
from data_pipeline.tokenizer import Tokenizer
from trainers.translation.vocabulary import UNKNOWN_ID


def make_examples(records: list[Record], tokenizer: Tokenizer, most_tokens: int) -> Iterator[Example | Dropped]:
    # Python and the tokenizer disagree on whether a few control characters are spaces.
    sources, targets = ([" ".join(record[side].split()) for record in records] for side in ("source", "target"))
    encoded = zip(tokenizer.encode(sources), tokenizer.encode(targets), strict=True)
    for record, source, target, (source_ids, target_ids) in zip(records, sources, targets, encoded, strict=True):
        too_long = max(len(source_ids), len(target_ids)) > most_tokens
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
