"""One vocabulary for both languages, whose tokens are what spaces separate."""

import heapq
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import tokenizers
from tokenizers import models, pre_tokenizers

from data_pipeline.tokenization.tokenizer import CONFIG, DEFINITION

# No token of a text holds a space, so no text can end a sentence early or pass for padding.
CONTROLS = {"pad_token": "<no token>", "eos_token": "<end of sentence>", "mask_token": "<masked token>"}
UNKNOWN = "<unk>"
"""It is no control token, so a prediction shows it."""
UNKNOWN_ID = len(CONTROLS)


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
