"""The keys of the `lm` family, and its defaults for the shared ones."""

from dataclasses import asdict, dataclass
from typing import Literal

from data_pipeline import setting
from data_pipeline.core.documents import Tree
from trainers.causal.settings import CausalSettings
from trainers.contract.settings import Decoding

RECIPE_DEFAULTS = {
    "train": {"max_steps": 1_000_000, "epochs": 3, "learning_rate": 2e-4, "schedule": "cosine"},
    "eval": {"samples": 0},
}


@dataclass
class LmSettings(CausalSettings):
    prompt: str | None = setting(None, "A template over the data's columns, for the user's turn.")
    system: str | None = setting(None, "The system turn, for rows that have none.")
    chat_format: Literal["own", "plain"] = setting(
        "own", "`plain` ignores the tokenizer's chat template, whose tokens a base model may never have learnt."
    )
    thinking: bool | None = setting(
        None, "For a chat template with `enable_thinking`; by default, whether the training rows hold `</think>`."
    )
    window: int = setting(1024, "The most tokens of a training example.", least=16)
    dropout: float = setting(0.0, "In the adapter.", least=0, below=1)

    def for_examples(self) -> Tree:
        return {key: asdict(self)[key] for key in ("prompt", "system", "window")}


@dataclass
class LmDecoding(Decoding):
    temperature: float = setting(0.7, "Of the samples.", above=0)
    top_p: float = setting(1.0, "Sample from the likeliest tokens that together have this probability.", above=0)
    top_k: int | None = setting(None, "Sample from this many of the likeliest tokens.", least=1)
    stop: list[str] = setting([], "A reply ends before the first of these texts.")
