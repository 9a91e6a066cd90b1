"""The tokenizer of an `lm` run, with what its examples must know of the model."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from data_pipeline.tokenization.tokenizer import CHAT_TEMPLATE, ModelFacts, learn_tokenizer
from trainers.causal.chat import THINKING_END
from trainers.causal.settings import SCRATCH_POSITIONS
from trainers.lm.settings import LmSettings
from trainers.modeling.names import SCRATCH

SEARCHED_TEXTS = 10_000
"""So many of the training texts show whether the answers come with reasoning."""


def write(settings: LmSettings, folder: Path, texts: Iterable[str]) -> None:
    if settings.name == SCRATCH or settings.is_served():
        learn_tokenizer(folder, texts, settings.vocabulary)
        ModelFacts(context_length=None if settings.is_served() else SCRATCH_POSITIONS).save(folder)
        return
    from trainers.modeling import pretrained

    name, revision, template = settings.name, settings.revision, folder / CHAT_TEMPLATE
    config = pretrained.model_config(name, revision)
    pretrained.save_tokenizer(name, folder, revision)
    if settings.chat_format == "plain":
        template.unlink(missing_ok=True)
    thinking = None
    if template.exists() and "enable_thinking" in template.read_text(encoding="utf-8"):
        thinking = settings.thinking
        if thinking is None:
            thinking = any(THINKING_END in text for text in itertools.islice(texts, SEARCHED_TEXTS))
    positions = pretrained.positions_of(config.get_text_config())
    length = positions if positions < pretrained.ANY_LENGTH else None
    ModelFacts(config.is_encoder_decoder, length, pretrained.eos_ids(name, revision), thinking).save(folder)
