"""The grounded family, as the loop and the pools see it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from data_pipeline.errors import InputError
from trainers.family import Family, Phase, Step
from trainers.grounded.settings import GroundedSettings
from trainers.settings import SCRATCH, Decoding

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.example import Example, FieldKind, Record, Row
    from data_pipeline.tokenizer import Tokenizer

SCRATCH_POSITIONS = 1024


class Grounded(Family):
    Settings = GroundedSettings
    fields: ClassVar[Mapping[str, FieldKind]] = {"title": "text", "references": "list", "reference_texts": "list"}
    settings: GroundedSettings

    def check(self, decoding: Decoding, folder: Path | None) -> None:
        from trainers.pretrained import fetch_model

        settings, positions = self.settings, SCRATCH_POSITIONS
        if folder or settings.name != SCRATCH:
            config = fetch_model(str(folder or settings.name))
            if not config.is_encoder_decoder:
                raise InputError(f"model.name={settings.name} is not an encoder-decoder, as BART and T5 are.")
            positions = getattr(config, "max_position_embeddings", None) or 1 << 30
        elif settings.width % settings.heads:
            raise InputError(f"model.width={settings.width} must be a multiple of model.heads={settings.heads}.")
        # The decoder's prefix takes up to two positions.
        for key, tokens, most in (
            ("model.passage_tokens", settings.passage_tokens, positions),
            ("model.target_tokens", settings.target_tokens, positions - 2),
            ("eval.max_new_tokens", decoding.max_new_tokens, positions - 2),
        ):
            if tokens > most:
                raise InputError(f"{key}={tokens}: the model has room for {most}.")

    def example_settings(self) -> Mapping[str, Any]:
        return {key: getattr(self.settings, key) for key in ("references", "passage_tokens", "target_tokens")}

    def example_columns(self) -> Mapping[str, pa.DataType]:
        import pyarrow as pa

        tokens = pa.large_list(pa.int32())
        return {"passages": pa.large_list(tokens), "labels": tokens}

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example]:
        from trainers.grounded.examples import make_examples

        return make_examples(records, tokenizer, self.settings)

    def build_model(self, tokenizer: Tokenizer) -> Any:
        from trainers.grounded.model import from_files, from_scratch

        if self.settings.name == SCRATCH:
            return from_scratch(self.settings, tokenizer, SCRATCH_POSITIONS)
        return from_files(self.settings.name, self.settings, tokenizer)

    def save_model(self, model: Any, folder: Path) -> None:
        model.save_pretrained(folder)

    def load_model(self, folder: Path, tokenizer: Tokenizer) -> Any:
        from trainers.grounded.model import from_files

        return from_files(folder, self.settings, tokenizer)

    def phases(self) -> list[Phase]:
        return [Phase("proofs", {"proof": 1.0})]

    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        return {"proof": sum(len(row["labels"]) for row in rows)}

    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        from trainers.grounded.model import token_losses

        return {"proof": token_losses(model, rows, step.tokenizer).sum()}

    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[str]:
        from trainers.grounded.model import generate

        return generate(model, rows, tokenizer, decoding)

    def target_losses(self, model: Any, rows: list[Row], tokenizer: Tokenizer) -> list[float]:
        from trainers.grounded.model import token_losses

        by_row = token_losses(model, rows, tokenizer).split([len(row["labels"]) for row in rows])
        return [losses.sum().item() for losses in by_row]
