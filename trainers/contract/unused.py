"""What the families' tables of unused keys have in common."""

from trainers.contract.settings import Decoding, ModelSettings
from trainers.modeling.names import SCRATCH

Rule = tuple[object, str, str]
"""If the first is true, the keys that the second lists change nothing, for the reason that the third gives."""


def table(*rules: Rule) -> dict[str, str]:
    """Each unused key or section, with the reason of the first rule that names it."""
    return {key: why for holds, keys, why in reversed(rules) if holds for key in keys.split()}


def given_model(settings: ModelSettings, keys: str) -> Rule:
    """For keys that shape a model or a tokenizer made from scratch."""
    origin = "model.init_from" if settings.init_from else f"model.name={settings.name}"
    return settings.init_from or settings.name != SCRATCH, keys, f"the model and its tokenizer come from {origin}"


def one_beam(decoding: Decoding) -> Rule:
    return decoding.beams == 1, "eval.length_penalty", "it ranks beams, and eval.beams is 1"


def no_samples(decoding: Decoding, own_keys: str = "") -> Rule:
    return not decoding.samples, f"eval.sample_seed {own_keys}", "eval.samples is 0"
