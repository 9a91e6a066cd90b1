"""The FIRMA family, as the loop and the pools see it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_pipeline.core.example import PAIR_FIELDS
from evaluators.metrics.options import FORMALIZE, INFORMALIZE
from evaluators.metrics.verdicts import LEAN_METRICS
from trainers.contract.family import Extent, Family, Scoring
from trainers.contract.phase import Phase, Step
from trainers.contract.settings import SCRATCH, Decoding, TrainSettings
from trainers.firma import checks
from trainers.firma.settings import RECIPE_DEFAULTS, FirmaSettings

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.core.example import Dropped, Example, Record, Row
    from data_pipeline.core.shards import Indices, Shards
    from data_pipeline.core.storage import Location
    from data_pipeline.prepare.records import Records
    from data_pipeline.readers.reader import Reader
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from evaluators.checkers.lean import LeanChecker
    from evaluators.checkers.settings import LeanSettings
    from trainers.firma.generation import Translator
    from trainers.firma.prompts import Shot
    from trainers.firma.writers import RemoteWriter
    from trainers.modeling.sketch import Sketch


class Firma(Family):
    Settings = FirmaSettings
    fields = PAIR_FIELDS
    typed_fields = {"header": "text", "direction": "text"}  # noqa: RUF012
    recipe_defaults = RECIPE_DEFAULTS
    decoding_keys = ("temperature", "check_lean", "lean", "round_trip", "select", "without", "endpoint")
    settings: FirmaSettings

    def __init__(self, settings: FirmaSettings) -> None:
        super().__init__(settings)
        self._checkers: dict[str, LeanChecker] = {}

    def reader(self) -> Reader:
        from data_pipeline.readers.lean.pairs import LeanPairs

        return LeanPairs()

    def depends_on_seed(self) -> bool:
        return not self.settings.baseline or bool(self.settings.shots) or self.settings.name == SCRATCH

    def check_settings(self, decoding: Decoding) -> None:
        super().check_settings(decoding)
        self.settings.check()
        checks.check_decoding(self.settings, decoding)

    def unused_keys(self, decoding: Decoding) -> dict[str, str]:
        return super().unused_keys(decoding) | checks.unused_keys(self.settings, decoding)

    def check_training(self, train: TrainSettings) -> None:
        self.settings.check_training(train)

    def check_tools(self, records: Records, decoding: Decoding | None, training: bool) -> None:
        checks.check_lean(self.settings, records, decoding, training)

    def check(self, decoding: Decoding, folder: Path | None) -> None:
        checks.check_model(self.settings, decoding, folder)

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        from data_pipeline.tokenization.tokenizer import learn_tokenizer

        if self.settings.endpoint:
            learn_tokenizer(folder, texts, self.settings.vocabulary)  # it only measures lengths
        else:
            super().write_tokenizer(folder, texts)

    def example_settings(self) -> Mapping[str, Any]:
        return {key: asdict(self.settings)[key] for key in ("prompts", "window", "thresholds")}

    def example_columns(self) -> Mapping[str, pa.DataType]:
        from trainers.firma.examples import COLUMNS

        return COLUMNS

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example | Dropped]:
        from trainers.firma.examples import pair_examples, typed_example

        if records and "direction" in records[0]:
            return [typed_example(record, tokenizer, self.settings) for record in records]
        return pair_examples(records, tokenizer, self.settings)

    def build_model(self, tokenizer: Tokenizer) -> Any:
        from trainers.firma.weights import build

        return build(self.settings, tokenizer, self.device, self.precision)

    def sketch(self, extent: Extent) -> Sketch:
        from trainers.firma.weights import sketch

        return sketch(self.settings, extent)

    def untrained_model(self, tokenizer: Tokenizer, examples: Shards, seed: int) -> Any:
        from trainers.firma.weights import baseline

        return baseline(self.settings, tokenizer, examples, seed)

    def reads_base(self) -> bool:
        return self.settings.reads_base()

    def save_model(self, model: Any, folder: Path) -> None:
        from trainers.firma.weights import save

        save(model, self.settings, folder)

    def start_from(self, folder: Path, tokenizer: Tokenizer) -> Any:
        from trainers.firma.weights import load

        return load(folder, self.settings, tokenizer, self.device, self.precision)

    def load_model(self, folder: Path, tokenizer: Tokenizer) -> Any:
        from trainers.causal.weights import merged

        model = self.start_from(folder, tokenizer)
        if self.settings.has_adapter():
            model.language = merged(model.language, self.settings, self.precision)
        return model

    def checkpoint_activations(self, model: Any) -> None:
        super().checkpoint_activations(model.language)

    def phases(self) -> list[Phase]:
        from trainers.firma.curriculum import WATCHED, Course, phase_name

        if self.settings.baseline:
            return []
        weights, course = (
            self.settings.loss_weights(),
            Course(self.settings.phase_levels(), self.settings.curriculum),
        )
        phase = functools.partial(
            Phase,
            weights=weights,
            rewrite=self._sequences,
            decodes="round_trip" in weights or "validity" in weights,
            watched=tuple(WATCHED.values()),
        )
        phases = []
        for level in course.levels:
            phases.append(phase(phase_name(level), select=functools.partial(course.lesson, level)))
            if level != course.levels[0] and course.settings.replay_share:
                replay = functools.partial(course.replay, level)
                phases.append(phase(f"{phase_name(level)}-replay", select=replay, epochs=1, keeps_best=True))
        return phases

    def _checker(self, settings: LeanSettings) -> LeanChecker:
        from evaluators.checkers.lean import LeanChecker

        return self._checkers.setdefault(repr(settings), LeanChecker(settings, self.cache and self.cache / "lean"))

    def verdicts(self, statements: Sequence[str], headers: Sequence[str]) -> list[str]:
        return [result.verdict for result in self._checker(self.settings.lean).check(statements, headers)]

    def _sequences(self, pairs: list[Row], step: Step) -> list[Row]:
        from trainers.firma.losses import sequences

        return sequences(pairs, step, self.settings, self.verdicts)

    def rows_with_loss(self, examples: Shards, positions: Indices) -> Indices:
        from trainers.firma.curriculum import fitting

        return fitting(examples, positions)

    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        from trainers.firma.losses import counts

        return counts(rows, step, self.settings)

    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        from trainers.firma.losses import losses

        return losses(model, rows, step, self.settings)

    def _remote_writer(self, shots: Sequence[Shot], decoding: Decoding) -> RemoteWriter:
        from trainers.decoding.endpoint import Endpoint
        from trainers.firma.writers import RemoteWriter

        assert self.settings.endpoint
        assert self.cache is not None
        endpoint = Endpoint(self.settings.endpoint, self.settings.name, decoding.endpoint, self.cache / "replies")
        return RemoteWriter(endpoint, self.settings.prompts, shots, decoding)

    def _translator(self, model: Any, tokenizer: Tokenizer, decoding: Decoding, checks: bool) -> Translator:
        from trainers.firma.generation import Translator
        from trainers.firma.writers import LocalWriter

        def rate(texts: Sequence[str]) -> list[float]:
            return list(model.chances([[*tokens, tokenizer.eos_id] for tokens in tokenizer.encode(texts)]))

        checker = self._checker(decoding.lean) if checks else None
        if self.settings.endpoint:
            return Translator(self._remote_writer(model.shots, decoding), decoding, checker, rate)
        return Translator(LocalWriter(model, tokenizer, self.settings, decoding), decoding, checker, rate)

    def calls_a_server(self) -> bool:
        return bool(self.settings.endpoint)

    def estimate(self, model: Location, rows: Iterable[Row], decoding: Decoding) -> str | None:
        if not self.settings.endpoint:
            return None
        from trainers.firma.weights import read_shots

        writer = self._remote_writer(read_shots(model.fetch()), decoding)
        sure, possible = [], []
        for row in rows:
            direction, is_pair = row.get("direction", FORMALIZE), "direction" not in row
            sure.append(writer.request(direction, row["source"]))
            if direction == FORMALIZE and (is_pair or decoding.select == "lean"):
                sure += [writer.request(FORMALIZE, row["source"], n + 1) for n in range(decoding.samples)]
            if is_pair:
                sure.append(writer.request(INFORMALIZE, row["reference"]))
                possible += [writer.request(FORMALIZE, row["source"])] * decoding.round_trip
        return writer.endpoint.estimate(sure, possible)

    def answer(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[Row]:
        return self._translator(model, tokenizer, decoding, checks=decoding.select == "lean").answers(rows)

    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[str]:
        rows = [{"direction": FORMALIZE} | row for row in rows]
        return [answer["prediction"] for answer in self.answer(model, rows, tokenizer, decoding)]

    def predict(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[list[Row]]:
        return self._translator(model, tokenizer, decoding, decoding.check_lean).lines(rows)

    def scoring(self, decoding: Decoding) -> Scoring:
        names = LEAN_METRICS[decoding.lean.level]
        measured = {
            LEAN_METRICS["parse"].prediction: decoding.check_lean,
            names.prediction: decoding.check_lean,
            names.any_of_k: decoding.check_lean and bool(decoding.samples),
            names.reference: decoding.check_lean,
            names.round_trip: decoding.round_trip,
            **dict.fromkeys(("readability", "reference_readability", "cut_off", "seconds"), True),
        }
        return Scoring(tuple(name for name in measured if measured[name]), "pair", ("level", "topic"))
