"""The grounded family, as the loop and the pools see it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_pipeline.core.errors import InputError
from evaluators.metrics.registry import require_predictions
from trainers.contract.lazy import lazy_modules
from trainers.contract.phase import Phase, Step
from trainers.contract.protocols import (
    DataShape,
    Evaluated,
    MetaModel,
    OtherModels,
    OwnData,
    Retrieval,
    RowLengths,
    Scoring,
)
from trainers.grounded.checks import GroundedChecks
from trainers.grounded.settings import FIELDS, GroundedDecoding, GroundedSettings
from trainers.modeling.names import SCRATCH

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.core.example import Example, Record, Row
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from trainers.grounded import denoising, examples, generation, steps
    from trainers.grounded import model as models
else:
    denoising, examples, generation, steps, models = lazy_modules(
        __package__, ".denoising", ".examples", ".generation", ".steps", ".model"
    )

METRICS = ["perplexity", "sentence_bleu", "ref_precision", "ref_recall", "ref_f1"]


class Grounded(GroundedChecks, OwnData, OtherModels, Evaluated, Retrieval):
    Settings, Decoding = GroundedSettings, GroundedDecoding
    recipe_defaults = {"eval": {"metrics": METRICS}}  # noqa: RUF012
    fields = FIELDS
    cites_pages = True
    default_retriever = "grounded/retriever-bm25"

    def references_read(self) -> int:
        return self.settings.references

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        super().write_tokenizer(folder, texts)
        steps.teach_separator(folder)

    def example_columns(self) -> Mapping[str, pa.DataType]:
        return examples.COLUMNS

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example]:
        return examples.make_examples(records, tokenizer, self.corpus.pages, self.settings)

    def build_model(self, tokenizer: Tokenizer) -> Any:
        build = models.from_scratch if self.settings.name == SCRATCH else models.from_pretrained
        return build(self.settings, tokenizer)

    def sketch(self, shape: DataShape) -> MetaModel:
        return models.meta_model(self.settings, shape)

    def save_model(self, model: Any, folder: Path) -> None:
        models.save_pretrained(model, folder)

    def load_model(self, folder: Path, tokenizer: Tokenizer) -> Any:
        return models.from_files(folder, self.settings, tokenizer)

    def phases(self) -> list[Phase]:
        first = Phase(
            "denoising",
            {"denoising": 1.0},
            max_share=self.settings.denoise_share,
            extra=lambda step: denoising.page_rows(self.corpus.training_pages, step.tokenizer),
            rewrite=lambda rows, step: [
                denoising.noised(row, step.rng(row), step.tokenizer, self.settings) for row in rows
            ],
        )
        return [*[first] * self.settings.denoise, Phase("proofs", {"proof": 1.0})]

    def row_lengths(self, model: Any, rows: list[Row]) -> list[RowLengths]:
        return [RowLengths(list(map(len, row["passages"])), len(row["labels"])) for row in rows]

    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        return dict.fromkeys(step.weights, sum(len(row["labels"]) for row in rows))

    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        return dict.fromkeys(step.weights, models.token_losses(model, rows, step.tokenizer, summed=True))

    def target_losses(self, model: Any, rows: list[Row], tokenizer: Tokenizer) -> list[float]:
        by_row = models.token_losses(model, rows, tokenizer).cpu().split([len(row["labels"]) for row in rows])
        return [losses.sum().item() for losses in by_row]

    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: GroundedDecoding) -> list[str]:
        return tokenizer.decode(
            generation.Writer(model, tokenizer, self.corpus.pages, decoding).proof_tokens(rows)
        )

    def suggest(
        self, model: Any, row: Row, steps: list[str], tokenizer: Tokenizer, decoding: GroundedDecoding
    ) -> tuple[list[str], bool]:
        writer = generation.Writer(model, tokenizer, self.corpus.pages, decoding)
        return writer.next_steps(row, steps, self.settings.target_tokens)

    def predict(
        self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: GroundedDecoding
    ) -> list[list[Row]]:
        if decoding.task == "next_step":
            writer = generation.Writer(model, tokenizer, self.corpus.pages, decoding)
            return [writer.step_lines(row, self.settings.target_tokens) for row in rows]
        lines = super().predict(model, rows, tokenizer, decoding)
        return [[line | {"given": row["given"]}] for row, [line] in zip(rows, lines, strict=True)]

    def scoring(self, decoding: GroundedDecoding) -> Scoring:
        if decoding.task == "full":
            return Scoring()
        return Scoring(group="proof", predictions=1 + decoding.samples, left_out=("perplexity",))

    def check_metrics(self, metrics: Sequence[str], option: str, decoding: GroundedDecoding) -> None:
        super().check_metrics(metrics, option, decoding)
        hint = "With eval.task=next_step it writes eval.samples + 1."
        require_predictions(metrics, option, self.scoring(decoding).predictions, hint)
        if decoding.task == "next_step" and set(metrics) == {"perplexity"}:
            raise InputError(f"{option}: eval.task=next_step has no perplexity. Name another metric.")
