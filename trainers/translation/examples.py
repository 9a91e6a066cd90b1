"""One vocabulary for both languages, whose tokens are what spaces separate, and a sentence pair as its ids.

A side ends in the end token, unless the row is in the other language only.
"""

import heapq
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import pyarrow as pa
import tokenizers
from tokenizers import models, pre_tokenizers

from data_pipeline.core.example import Dropped, Example, Record
from data_pipeline.core.hashing import fingerprint
from data_pipeline.tokenization.tokenizer import CONFIG, DEFINITION, Tokenizer

COLUMNS = dict.fromkeys(("source_ids", "target_ids"), pa.large_list(pa.int32()))
# No token of a text holds a space, so no text can end a sentence early or pass for padding.
CONTROLS = {"pad_token": "<no token>", "eos_token": "<end of sentence>", "mask_token": "<masked token>"}
UNKNOWN = "<unk>"
"""It is no control token, so a prediction shows it."""
UNKNOWN_ID = len(CONTROLS)
Sides = Literal["both", "one", "any"]
"""What a training row must have."""


def learn_vocabulary(folder: Path, texts: Iterable[str], size: int) -> None:
    """Write a tokenizer of at most `size` tokens: the four above, then the commonest, ties by spelling."""
    counts = Counter(token for text in texts for token in text.split())
    del counts[UNKNOWN]
    commonest = heapq.nsmallest(size - UNKNOWN_ID - 1, counts, key=lambda token: (-counts[token], token))
    ids = {token: number for number, token in enumerate([*CONTROLS.values(), UNKNOWN, *commonest])}
    backend = tokenizers.Tokenizer(models.WordLevel(ids, unk_token=UNKNOWN))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.add_special_tokens(list(CONTROLS.values()))
    backend.save(str(folder / DEFINITION))
    config = {"tokenizer_class": "TokenizersBackend", "clean_up_tokenization_spaces": False, **CONTROLS}
    (folder / CONFIG).write_text(json.dumps(config, indent=2))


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
