"""The translation family."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_pipeline.core.errors import InputError
from trainers.contract.family import Extent, Family
from trainers.contract.phase import Phase, Step
from trainers.contract.settings import Decoding, TrainSettings
from trainers.translation.phases import phases_of
from trainers.translation.settings import LIBRARY, RECIPE_DEFAULTS, SOURCE, TARGET, TranslationSettings
from trainers.translation.unused import unused_keys

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.core.example import Dropped, Example, Record, Row
    from data_pipeline.prepare.records import Records
    from data_pipeline.readers.reader import Reader
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from trainers.modeling.sketch import Sketch
    from trainers.translation.examples import Sides


class Translation(Family):
    Settings = TranslationSettings
    recipe_defaults = RECIPE_DEFAULTS
    decoding_keys = ("direction", "length_ratio", "n_best", "well_formed", "prefer_elaborated")
    settings: TranslationSettings

    @property
    def _copies(self) -> bool:
        return self.settings.method == "copy"

    @property
    def _sides(self) -> Sides:
        return "any" if self._copies else "one" if self.settings.is_unsupervised else "both"

    def reader(self) -> Reader:
        from data_pipeline.readers.parallel_text import Sentences

        return Sentences()

    def depends_on_seed(self) -> bool:
        return not self._copies

    def check_settings(self, decoding: Decoding) -> None:
        super().check_settings(decoding)
        self.settings.check(decoding)

    def unused_keys(self, decoding: Decoding) -> dict[str, str]:
        return super().unused_keys(decoding) | unused_keys(self.settings, decoding)

    def check_training(self, train: TrainSettings) -> None:
        self.settings.check_training(train)

    def check_start(self, theirs: Any) -> None:
        for key in ("method", "architecture", "width", "layers", "heads", "shared_layers"):
            if (ours := getattr(self.settings, key)) != (other := getattr(theirs, key)):
                raise InputError(f"model.{key}={ours}, and the run of model.init_from has {other}.")

    def check_tools(self, records: Records, decoding: Decoding | None, training: bool) -> None:
        from data_pipeline.core.storage import Location
        from data_pipeline.mml.library import Library

        if training and (library := self.settings.feedback.library):
            Library(Location.of(library), LIBRARY).digest("vocabularies", "order", "database")

    def check(self, decoding: Decoding, folder: Path | None) -> None:
        from evaluators.checkers.theories import TheorySource

        if decoding.prefer_elaborated:
            TheorySource.at(str(decoding.theory), "eval.theory=").load()

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        from trainers.translation.vocabulary import learn_vocabulary

        learn_vocabulary(folder, texts, self.settings.vocabulary)

    def tokenizer_key(self) -> Any:
        from data_pipeline.core.hashing import package_digest

        return super().tokenizer_key(), package_digest("trainers.translation")

    def example_settings(self) -> Mapping[str, Any]:
        return {"sentence_tokens": self.settings.sentence_tokens, "sides": self._sides}

    def example_columns(self) -> Mapping[str, pa.DataType]:
        import pyarrow as pa

        return dict.fromkeys(("source_ids", "target_ids"), pa.large_list(pa.int32()))

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example | Dropped]:
        from trainers.translation.examples import make_examples

        return make_examples(records, tokenizer, self.settings.sentence_tokens, self._sides)

    def build_model(self, tokenizer: Tokenizer) -> torch.nn.Module:
        import torch

        from trainers.translation.model import Translator

        return torch.nn.Module() if self._copies else Translator(self.settings, tokenizer)

    def sketch(self, extent: Extent) -> Sketch:
        from trainers.translation.model import sketch

        return sketch(self.settings, extent)

    def phases(self) -> list[Phase]:
        return phases_of(self)

    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        from trainers.translation.losses import counts

        return counts(rows, step)

    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        from trainers.translation.losses import losses

        return losses(model, rows, step)

    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[str]:
        return [answer["prediction"] for answer in self.answer(model, rows, tokenizer, decoding)]

    def answer(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[Row]:
        """In reverse, a row's source is taken to be in the target language."""
        from trainers.translation.translating import answers

        if self._copies:
            return [{"prediction": row["source"]} for row in rows]
        writes = SOURCE if decoding.direction == "reverse" else TARGET
        return answers(model, [row["source_ids"] for row in rows], writes, tokenizer, decoding)

    def predict(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[list[Row]]:
        from trainers.translation.translating import bare_line, predict, written_language

        if self._copies:
            lines = (bare_line(row, written_language(row, decoding)) for row in rows)
            return [[line | {"prediction": line["source"]}] for line in lines]
        return [[line] for line in predict(model, rows, tokenizer, decoding)]

    def gives_perplexity(self) -> bool:
        return not self._copies

    def evaluations(self, decoding: Decoding) -> Mapping[str, Mapping[str, Any]]:
        ways = {"": "forward", "-reverse": "reverse"}
        asked = "forward" if self.settings.method == "nmt" else decoding.direction
        return {suffix: {"direction": way} for suffix, way in ways.items() if asked in (way, "both")}
