"""Replies that repeat themselves until they are cut off."""

import re
from collections.abc import Iterable

from data_pipeline.core.example import Row

# In a reversed text: its end is the same few characters, four times over.
_LOOP = re.compile(r"(.{1,100}?)\1{3}", re.DOTALL)
SHARE_WORTH_A_NOTE = 0.05


def advice(lines: Iterable[Row]) -> list[str]:
    loops = [bool(line["cut_off"] and _LOOP.match(line["raw"][::-1])) for line in lines]
    if sum(loops) <= SHARE_WORTH_A_NOTE * len(loops):
        return []
    return [
        f"{sum(loops):,} of {len(loops):,} replies repeat themselves until they are cut off. "
        "eval.no_repeat_ngram_size breaks such loops, and samples (eval.samples) seldom have them."
    ]
