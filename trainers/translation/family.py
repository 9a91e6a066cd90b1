"""The translation family, as the loop and the pools see it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainers.contract.lazy import lazy_modules
from trainers.contract.phase import Phase, Step
from trainers.contract.protocols import DataShape, Evaluated, MetaModel, OtherModels, OwnData, Scoring
from trainers.translation.checks import TranslationChecks
from trainers.translation.settings import (
    BACK_TRANSLATION,
    BLEU_GAP,
    DENOISING,
    MASKED,
    RECIPE_DEFAULTS,
    SOURCE,
    TARGET,
    TRANSLATION,
    TranslationDecoding,
    TranslationSettings,
)

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.core.example import Dropped, Example, Record, Row
    from data_pipeline.readers import parallel_text
    from data_pipeline.readers.reader import Reader
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from trainers.translation import examples, feedback, generation, losses, starting, unsupervised
    from trainers.translation import model as models
else:
    [parallel_text] = lazy_modules(__package__, "data_pipeline.readers.parallel_text")
    examples, feedback, generation, losses, starting, unsupervised, models = lazy_modules(
        __package__, ".examples", ".feedback", ".generation", ".losses", ".starting", ".unsupervised", ".model"
    )


class Translation(TranslationChecks, OwnData, OtherModels, Evaluated):
    Settings, Decoding = TranslationSettings, TranslationDecoding
    recipe_defaults = RECIPE_DEFAULTS

    @property
    def _copies(self) -> bool:
        return self.settings.method == "copy"

    def reader(self) -> Reader:
        return parallel_text.Sentences()

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        examples.learn_vocabulary(folder, texts, self.settings.vocabulary)

    def example_columns(self) -> Mapping[str, pa.DataType]:
        return examples.COLUMNS

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example | Dropped]:
        return examples.make_examples(records, tokenizer, **self.settings.for_examples())

    def build_model(self, tokenizer: Tokenizer) -> torch.nn.Module:
        return models.build(self.settings, tokenizer)

    def sketch(self, shape: DataShape) -> MetaModel:
        return models.meta_model(self.settings, shape)

    def phases(self) -> list[Phase]:
        settings = self.settings
        phase = functools.partial(Phase, begin=lambda model, step: starting.begin(model, step, settings))
        if settings.is_unsupervised:
            return self._unsupervised(phase)
        if not settings.feedback.library:
            return [] if self._copies else [phase(TRANSLATION, {TRANSLATION: 1.0})]
        rounds = settings.feedback.rounds
        share = (1 + 1e-12) / rounds  # a share of the steps is rounded down, and 1 / rounds may be a little short
        return [
            phase(
                f"round-{n}",
                {TRANSLATION: 1.0},
                max_share=share if n < rounds else 1.0,
                interlude=(lambda inputs: feedback.new_pairs(self, inputs)) if n > 1 else None,
            )
            for n in range(1, rounds + 1)
        ]

    def _unsupervised(self, phase: functools.partial[Phase]) -> list[Phase]:
        own = self.settings.unsupervised
        phase = functools.partial(
            phase,
            rewrite=lambda rows, step: unsupervised.rewrite(rows, step, self.settings),
            turns=lambda rows: unsupervised.languages(rows),
            trainable=lambda name: not name.startswith("masked_head."),
        )
        pretraining = phase(
            MASKED,
            {MASKED: 1.0},
            max_share=own.masked_share,
            trainable=lambda name: not name.startswith(("decoders.", "heads.")),
        )
        both = {BACK_TRANSLATION: 1.0, DENOISING: own.denoising_weight}
        return [
            *[pretraining] * (self.settings.method == "xlm"),
            phase(DENOISING, {DENOISING: 1.0}, max_share=own.denoising_share),
            phase(BACK_TRANSLATION, both, decodes=True, judge=BLEU_GAP),
        ]

    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        return losses.counts(rows, step)

    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        return losses.losses(model, rows, step)

    def generate(
        self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: TranslationDecoding
    ) -> list[Row]:
        """In reverse, a row's source is taken to be in the target language."""
        if self._copies:
            return [{"prediction": row["source"]} for row in rows]
        writes = SOURCE if decoding.direction == "reverse" else TARGET
        return generation.answers(model, [row["source_ids"] for row in rows], writes, tokenizer, decoding)

    def predict(
        self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: TranslationDecoding
    ) -> list[list[Row]]:
        if self._copies:
            lines = (generation.bare_line(row, generation.written_language(row, decoding)) for row in rows)
            return [[line | {"prediction": line["source"]}] for line in lines]
        return [[line] for line in generation.predict(model, rows, tokenizer, decoding)]

    def scoring(self, decoding: TranslationDecoding) -> Scoring:
        return Scoring(perplexity=not self._copies)

    def evaluations(self, decoding: TranslationDecoding) -> dict[str, dict[str, str]]:
        ways = {"": "forward", "-reverse": "reverse"}
        asked = "forward" if self.settings.method == "nmt" else decoding.direction
        return {suffix: {"direction": way} for suffix, way in ways.items() if asked in (way, "both")}
