"""The `model` section of the translation family's recipes, and its defaults for the other sections."""

from dataclasses import dataclass
from typing import Literal

from data_pipeline import setting
from trainers.settings import ModelSettings

RECIPE_DEFAULTS = {
    "data": {"duplicates": "drop", "leakage": "drop_train"},
    "model": {"vocabulary": 50_000},
    "eval": {"tokenizer": "whitespace", "metrics": ["bleu", "exact", "edit_le1", "edit_le2", "edit_le3"]},
}


@dataclass
class TranslationSettings(ModelSettings):
    method: Literal["copy"] = setting("copy", "`copy` is the baseline whose prediction is its source.")
    sentence_tokens: int = setting(
        256, "A training row with a longer side is left out. Validation and test rows are kept whole.", least=1
    )
