"""Using a trained run on statements of one's own, in this process and with no Ray."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cluster.console import Screen
from cluster.evaluation import generation_batches
from cluster.placement import place, this_machine
from cluster.recipes import family_of, split_override
from cluster.run_folder import RunFolder, is_within
from data_pipeline.errors import InputError, suggest
from data_pipeline.example import Dropped
from data_pipeline.records import make_record, table_columns
from data_pipeline.storage import Location
from data_pipeline.tables import PlacedCells, read_table

CHANGEABLE = ("eval", "data.columns", "cluster.device")
NOTES_THAT_WARN = {
    "source_truncated": "were cut to fit the model's window",
    "damaged_by_tokenizer": "hold text that the model's tokenizer cannot spell",
    "no_references": "have no references, though the model was trained with them (give the field `references`)",
}


class Generator:
    def __init__(self, address: str, overrides: Sequence[str]) -> None:
        for key, _ in map(split_override, overrides):
            if not is_within(key, CHANGEABLE):
                raise InputError(f"{key} cannot be set here. Only eval.*, data.columns.* and cluster.device can.")
        self.run = RunFolder.trained(address)
        self.recipe = self.run.recipe(overrides)
        self.family = family_of(self.recipe)
        self._named = {key.rpartition(".")[2] for key, _ in map(split_override, overrides)}

    def read(self, path: str) -> Iterator[PlacedCells]:
        """The rows of a table. It needs the run's `source` column, and no other unless `--set` names it."""
        columns = table_columns(self.recipe.data.columns, self.family.fields)
        wanted = {
            role: dataclasses.replace(
                column, option=f"--set {column.option}", required=role in {"source", *self._named}
            )
            for role, column in columns.items()
            if role not in ("target", "split")
        }
        return read_table(Location.of(path), wanted)

    def answer(self, inputs: Sequence[PlacedCells]) -> list[dict[str, Any]]:
        records = []
        roles = ["id", "source", *self.family.fields]
        for number, (where, cells) in enumerate(inputs, start=1):
            if unknown := [role for role in cells if role not in roles]:
                raise InputError(f"{where}: this run has no field {unknown[0]!r}. {suggest(unknown[0], roles)}")
            records.append(make_record(cells, self.family.fields, where, number))
            if not records[-1]["source"].strip():
                raise InputError(f"{where}: the statement is empty.")
        if not records:
            raise InputError("There is nothing to generate from: the input has no rows.")
        with Screen() as screen, screen.bar("Generating") as bar:
            from trainers.predictor import Predictor

            settings, cluster = (
                self.recipe.eval,
                dataclasses.replace(self.recipe.cluster, workers=1, cpus_per_worker=1.0),
            )
            device = place(cluster, [this_machine(cluster)], private=True).device
            self.family.check(settings, self.run.model.fetch())
            predictor = Predictor(self.family, self.run.model, device, settings.precision, settings)
            examples = []
            for made in self.family.make_examples(records, predictor.tokenizer):
                if isinstance(made, Dropped):
                    raise InputError(f"Input {made.id} cannot be used: {made.reason}.")
                examples.append(made)
            notes = Counter(note for example in examples for note in example.notes)
            for note, what in NOTES_THAT_WARN.items():
                if notes[note]:
                    screen.warn(f"{notes[note]:,} of {len(examples):,} inputs {what}.")
            lengths = np.array([example.source_tokens for example in examples])
            written: dict[int, str] = {}
            for batch in generation_batches(lengths, np.arange(len(examples)), settings):
                bar.update(len(written), len(examples))
                rows = [{**examples[position].row(), "position": position} for position in batch]
                written.update(zip(batch, predictor.generate(rows), strict=True))
        return [
            {"id": example.id, "source": example.source, "prediction": written[position]}
            for position, example in enumerate(examples)
        ]
