"""The `lm` family, as the loop and the pools see it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainers.contract.family import Family
from trainers.contract.lazy import lazy_modules
from trainers.contract.phase import Phase, Step
from trainers.contract.protocols import DataShape, MetaModel
from trainers.decoding.engine import Request, Sampling
from trainers.lm.settings import RECIPE_DEFAULTS, LmDecoding, LmSettings

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.core.example import Dropped, Example, Record, Row
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from trainers.causal import generation, weights
    from trainers.lm import examples, losses, tokenizer_files
else:
    examples, losses, tokenizer_files, generation, weights = lazy_modules(
        __package__, ".examples", ".losses", ".tokenizer_files", "..causal.generation", "..causal.weights"
    )


class Lm(Family):
    Settings, Decoding = LmSettings, LmDecoding
    recipe_defaults = RECIPE_DEFAULTS

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        tokenizer_files.write(self.settings, folder, texts)

    def example_columns(self) -> Mapping[str, pa.DataType]:
        return examples.COLUMNS

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example | Dropped]:
        return examples.examples(records, tokenizer, self.settings)

    def build_model(self, tokenizer: Tokenizer) -> Any:
        return weights.build(self.settings, tokenizer, self.device, self.precision)

    def sketch(self, shape: DataShape) -> MetaModel:
        return losses.meta_model(self.settings, shape)

    def save_model(self, model: Any, folder: Path) -> None:
        weights.save(model, self.settings, folder)

    def load_model(self, folder: Path, tokenizer: Tokenizer) -> Any:
        return weights.load(folder, self.settings, self.device, self.precision)

    def phases(self) -> list[Phase]:
        return [Phase("fine-tuning", {"answer": 1.0})]

    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        return {"answer": sum(map(losses.scored_tokens, rows))}

    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        return {"answer": losses.summed_loss(model, rows, step.device)}

    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: LmDecoding) -> list[str]:
        engine = generation.TransformersEngine(model, tokenizer, len(rows), 1 << 30)
        requests = [Request(row["prompt"], decoding.max_new_tokens) for row in rows]
        written = dict(engine.generate(requests, Sampling({tokenizer.eos_id})))
        return [written[index][0].text for index in range(len(rows))]
