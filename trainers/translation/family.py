"""The translation family."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_pipeline.errors import InputError
from trainers.family import Family, Phase, Step
from trainers.settings import SCRATCH, Decoding
from trainers.translation.settings import RECIPE_DEFAULTS, TranslationSettings

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.example import Dropped, Example, Record, Row
    from data_pipeline.reader import Reader
    from data_pipeline.tokenizer import Tokenizer


class Translation(Family):
    Settings = TranslationSettings
    recipe_defaults = RECIPE_DEFAULTS
    settings: TranslationSettings

    def reader(self) -> Reader:
        from data_pipeline.parallel_text import Sentences

        return Sentences()

    def depends_on_seed(self) -> bool:
        return False

    def check_settings(self, decoding: Decoding) -> None:
        super().check_settings(decoding)
        if self.settings.name != SCRATCH:
            raise InputError(f"model.name={self.settings.name}: the translation family starts from {SCRATCH}.")

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        from trainers.translation.vocabulary import learn_vocabulary

        learn_vocabulary(folder, texts, self.settings.vocabulary)

    def tokenizer_key(self) -> Any:
        from data_pipeline.hashing import code_digest

        return super().tokenizer_key(), code_digest(Path(__file__).with_name("vocabulary.py"))

    def example_settings(self) -> Mapping[str, Any]:
        return {"sentence_tokens": self.settings.sentence_tokens}

    def example_columns(self) -> Mapping[str, pa.DataType]:
        import pyarrow as pa

        return dict.fromkeys(("source_ids", "target_ids"), pa.large_list(pa.int32()))

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example | Dropped]:
        from trainers.translation.examples import make_examples

        return make_examples(records, tokenizer, self.settings.sentence_tokens)

    def build_model(self, tokenizer: Tokenizer) -> torch.nn.Module:
        import torch

        return torch.nn.Module()

    def phases(self) -> list[Phase]:
        return []

    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        return {}

    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        return {}

    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[str]:
        return [row["source"] for row in rows]
