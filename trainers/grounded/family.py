"""The grounded family, as the loop and the pools see it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_pipeline.core.errors import InputError
from trainers.contract.family import Extent, Family, Scoring
from trainers.contract.phase import Phase, Step
from trainers.contract.settings import SCRATCH, Decoding
from trainers.grounded.settings import FIELDS, SCRATCH_POSITIONS, GroundedSettings
from trainers.grounded.unused import unused_keys

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.core.example import Example, Record, Row
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from trainers.grounded.writing import Writer
    from trainers.modeling.sketch import Sketch

# The decoder's start takes up to two positions.
START_TOKENS = 2


def positions_of(config: Any) -> int:
    return getattr(config, "max_position_embeddings", None) or 1 << 30


class Grounded(Family):
    Settings = GroundedSettings
    fields = FIELDS
    cites_pages = True
    default_retriever = "grounded/retriever-bm25"
    decoding_keys = ("task", "constrain")
    settings: GroundedSettings

    def references_read(self) -> int:
        return self.settings.references

    def check_settings(self, decoding: Decoding) -> None:
        super().check_settings(decoding)
        self.settings.check_shape()
        if decoding.constrain == "given" and not self.settings.references:
            raise InputError("eval.constrain=given: a closed-book model is given no references. Use corpus.")

    def unused_keys(self, decoding: Decoding) -> dict[str, str]:
        return super().unused_keys(decoding) | unused_keys(self.settings, decoding)

    def check(self, decoding: Decoding, folder: Path | None) -> None:
        from trainers.modeling.pretrained import fetch_model

        settings, positions = self.settings, SCRATCH_POSITIONS
        if folder or settings.name != SCRATCH:
            config = fetch_model(str(folder or settings.name), settings.revision)
            if not config.is_encoder_decoder:
                raise InputError(f"model.name={settings.name} is not an encoder-decoder, as BART and T5 are.")
            positions = positions_of(config)
        for key, tokens, most in (
            ("model.passage_tokens", settings.passage_tokens, positions),
            ("model.target_tokens", settings.target_tokens, positions - START_TOKENS),
            ("eval.max_new_tokens", decoding.max_new_tokens, positions - START_TOKENS),
        ):
            if tokens > most:
                raise InputError(f"{key}={tokens}: the model has room for {most}.")

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        from trainers.grounded.steps import teach_separator

        super().write_tokenizer(folder, texts)
        teach_separator(folder)

    def example_settings(self) -> Mapping[str, Any]:
        keys = ("references", "titles_only", "passage_tokens", "target_tokens")
        return {key: getattr(self.settings, key) for key in keys}

    def example_columns(self) -> Mapping[str, pa.DataType]:
        import pyarrow as pa

        tokens, text = pa.large_list(pa.int32()), pa.large_string()
        return {"passages": pa.large_list(tokens), "labels": tokens, "title": text, "given": pa.large_list(text)}

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example]:
        from trainers.grounded.examples import make_examples

        return make_examples(records, tokenizer, self.corpus.pages, self.settings)

    def build_model(self, tokenizer: Tokenizer) -> Any:
        from trainers.grounded.model import from_pretrained, from_scratch

        if self.settings.name == SCRATCH:
            return from_scratch(self.settings, tokenizer)
        return from_pretrained(self.settings, tokenizer)

    def sketch(self, extent: Extent) -> Sketch:
        from trainers.grounded.model import sketch

        return sketch(self.settings, extent)

    def save_model(self, model: Any, folder: Path) -> None:
        model.save_pretrained(folder)

    def load_model(self, folder: Path, tokenizer: Tokenizer) -> Any:
        from trainers.grounded.model import from_files

        return from_files(folder, self.settings, tokenizer)

    def phases(self) -> list[Phase]:
        from trainers.grounded.denoising import noised, page_rows

        denoising = Phase(
            "denoising",
            {"denoising": 1.0},
            max_share=self.settings.denoise_share,
            extra=lambda step: page_rows(self.corpus.training_pages, step.tokenizer),
            rewrite=lambda rows, step: [noised(row, step.rng(row), step.tokenizer, self.settings) for row in rows],
        )
        return [*[denoising] * self.settings.denoise, Phase("proofs", {"proof": 1.0})]

    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        return dict.fromkeys(step.weights, sum(len(row["labels"]) for row in rows))

    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        from trainers.grounded.model import token_losses

        return dict.fromkeys(step.weights, token_losses(model, rows, step.tokenizer).sum())

    def target_losses(self, model: Any, rows: list[Row], tokenizer: Tokenizer) -> list[float]:
        from trainers.grounded.model import token_losses

        by_row = token_losses(model, rows, tokenizer).split([len(row["labels"]) for row in rows])
        return [losses.sum().item() for losses in by_row]

    def _writer(self, model: Any, tokenizer: Tokenizer, decoding: Decoding) -> Writer:
        from trainers.grounded.writing import Writer

        return Writer(model, tokenizer, self.corpus.pages, decoding)

    def _history_room(self, model: Any, decoding: Decoding) -> int:
        return min(
            self.settings.target_tokens, positions_of(model.config) - START_TOKENS - decoding.max_new_tokens
        )

    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[str]:
        return tokenizer.decode(self._writer(model, tokenizer, decoding).proof_tokens(rows))

    def suggest(
        self, model: Any, row: Row, steps: list[str], tokenizer: Tokenizer, decoding: Decoding
    ) -> tuple[list[str], bool]:
        from data_pipeline.readers.naturalproofs import STEP_SEPARATOR

        writer = self._writer(model, tokenizer, decoding)
        return writer.suggestions(row, [STEP_SEPARATOR.join(steps)], self._history_room(model, decoding))[0]

    def scoring(self, decoding: Decoding) -> Scoring:
        return (
            Scoring(group="proof", predictions=1 + decoding.samples) if decoding.task == "next_step" else Scoring()
        )

    def predict(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[list[Row]]:
        if decoding.task == "next_step":
            writer = self._writer(model, tokenizer, decoding)
            return [writer.step_lines(row, self._history_room(model, decoding)) for row in rows]
        lines = super().predict(model, rows, tokenizer, decoding)
        return [[line | {"given": row["given"]}] for row, [line] in zip(rows, lines, strict=True)]
