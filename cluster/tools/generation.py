"""Using a trained run on statements of one's own, in this process and with no Ray."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

import numpy as np

from cluster.config.key_check import refuse_unused_in_generation
from cluster.config.loading import load_recipe
from cluster.config.paths import cache_of
from cluster.config.recipes import check_retriever, family_of, split_override
from cluster.config.trees import is_within
from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.placement import place, this_machine
from cluster.stages.engines import without_a_server
from cluster.stages.evaluate import generation_tasks
from cluster.stages.retrieval import Searcher
from data_pipeline.core.errors import InputError, printable, suggest
from data_pipeline.core.example import Dropped, Record, Row
from data_pipeline.core.shards import map_in_process
from data_pipeline.core.storage import Location
from data_pipeline.prepare.inputs import Fields, make_record, table_columns
from data_pipeline.prepare.manifest import layout_of
from data_pipeline.readers.reader import Layout, LayoutReader, Reader
from data_pipeline.readers.tables import Cells, PlacedCells, read_table
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.cleaning.answer import CAUSES
from trainers.contract.protocols import (
    EngineChoice,
    Engines,
    Evaluated,
    NextSteps,
    OwnData,
    Preflight,
    Retrieval,
    Site,
    optional,
)

CHANGEABLE = ("eval", "data.columns", "cluster.device", "retriever.run")
STEPS = "steps"
NOTES_THAT_WARN = {
    "source_truncated": "were cut to fit the model's window",
    "damaged_by_tokenizer": "hold text that the model's tokenizer cannot spell",
    "unknown_tokens": "hold a token that the model's vocabulary lacks",
    "over_length": "are longer than any that the model was trained on",
    "no_references": "have no references, though the model was trained with them",
    "references_left_out": "name more references than the model reads, and some were left out",
    "reference_missing": "name a reference that is not in the run's corpus",
}


def _warn_of(answers: Sequence[Row], limit: str, screen: Screen) -> None:
    if cut := sum(bool(answer.get("cut_off")) for answer in answers):
        screen.warn(f"{cut:,} of {len(answers):,} answers were cut off at {limit}.")
    if causes := Counter(answer["no_answer"] for answer in answers if answer.get("no_answer")):
        counts = ", ".join(f"{count:,} {CAUSES[cause]}" for cause, count in causes.most_common())
        screen.warn(f"{causes.total():,} of {len(answers):,} replies have no answer: {counts}.")
    if unchecked := [answer for answer in answers if answer.get("verdict") == "unchecked"]:
        screen.warn(
            f"{len(unchecked):,} of {len(answers):,} answers are unchecked. {printable(unchecked[0]['message'])}"
        )
    if failed := [answer for answer in answers if answer.get("verdict", "ok") not in ("ok", "unchecked")]:
        screen.warn(
            f"For {len(failed):,} of {len(answers):,} inputs Lean accepted no sample, so the answer is the greedy "
            f"one. Lean says: {printable(failed[0]['message'])}"
        )


class Generator:
    def __init__(self, address: str, overrides: Sequence[str], suggesting: bool = False) -> None:
        """If it is `suggesting`, an input may have `steps`, and its prediction is a list of next ones."""
        self._keys = [key for key, _ in map(split_override, overrides)]
        if fixed := [key for key in self._keys if not is_within(key, CHANGEABLE)]:
            raise InputError(
                f"{fixed[0]} cannot be set here. eval.*, data.columns.*, cluster.device and retriever.run can."
            )
        self.run = RunFolder.trained(address)
        self.recipe = self.run.recipe(overrides)
        self.family, self.suggesting = family_of(self.recipe), suggesting
        # How the run was last scored must not change what is asked of it now.
        not_inherited = *self.recipe.eval.task_keys, *self.recipe.eval.scoring_keys
        for key in (key for key in not_inherited if f"eval.{key}" not in self._keys):
            setattr(self.recipe.eval, key, getattr(self.family.Decoding(), key))
        fields = self.family.typed_fields or self.family.fields
        self.fields: Fields = {**fields, STEPS: "list"} if suggesting else fields
        if suggesting and not isinstance(self.family, NextSteps):
            raise InputError(f"{address} is a run of the family {self.recipe.family}, which suggests no steps.")
        refuse_unused_in_generation(self.recipe, overrides, suggesting)
        corpus = self.run.corpus() if self.family.cites_pages else self.family.corpus
        self.family = dataclasses.replace(self.family, cache=cache_of(self.recipe), corpus=corpus)

    def read(self, path: str) -> Iterator[PlacedCells]:
        """The rows of a table. It needs the run's `source` column, and no other unless `--set` names it."""
        if isinstance(self._reader, LayoutReader):
            return self._read_in_any_layout(self._reader, Location.of(path))
        named = {"source", *(key.rpartition(".")[2] for key in self._keys)}
        columns = table_columns(self.recipe.data.columns, {**self.family.fields, **self.fields})
        wanted = {
            role: dataclasses.replace(column, option=f"--set {column.option}", required=role in named)
            for role, column in columns.items()
            if role in ("id", "source", *self.fields)
        }
        return read_table(Location.of(path), wanted)

    def _read_in_any_layout(self, reader: LayoutReader, file: Location) -> Iterator[PlacedCells]:
        """The columns that the run was trained on are a hint. Only those of `--set` must be there."""
        given = {key.rpartition(".")[2] for key in self._keys if is_within(key, ["data.columns"])}
        names = {role: name for role, name in self.recipe.data.columns.items() if role in given or name is None}
        columns = table_columns(names, self.fields, "--set data.columns", reader)
        table = reader.read_inputs(str(file), functools.partial(read_table, file), columns, self._layout)
        for row in table.rows:
            yield row.place, {role: cell for role, cell in row.cells.items() if role not in ("target", "split")}

    @functools.cached_property
    def _reader(self) -> Reader:
        return optional(self.family, OwnData).reader()

    @functools.cached_property
    def _layout(self) -> Layout | None:
        return layout_of((self.run.root / "data.json").read_json())

    def typed(self, place: str, cells: Cells) -> PlacedCells:
        """An input that is a text, as `source`, and fields by their names."""
        if isinstance(self._reader, LayoutReader):
            cells = self._reader.typed(place, cells, self._layout)
            del cells["target"]
        return place, cells

    def is_complete(self, fields: Cells) -> bool:
        """Whether these fields make an input with no text beside them, as those of a template can."""
        with suppress(InputError):
            return bool(fields and self.typed("", dict(fields))[1].get("source"))
        return False

    def answer(self, inputs: Sequence[PlacedCells]) -> list[Row]:
        records = [self._record(cells, where, number) for number, (where, cells) in enumerate(inputs, start=1)]
        if not records:
            raise InputError("There is nothing to generate from: the input has no rows.")
        settings, cluster = (
            self.recipe.eval,
            dataclasses.replace(self.recipe.cluster, workers=1, cpus_per_worker=1),
        )
        with ExitStack() as stack, Screen() as screen, screen.bar("Generating") as bar:
            from trainers.training.predictor import Predictor

            device = place(cluster, [this_machine(cluster)], private=True).device
            optional(self.family, Preflight).check(settings, self.run.checked_model(self.family))
            (retrieval := optional(self.family, Retrieval)).build_index(self.run.model, device, map_in_process)
            if retrieval.references_read():
                self._retrieve([record for record in records if record["references"] is None], device, screen)
            engine = self._engine(device)
            predictor = Predictor(self.family, self.run.model, device, settings.precision, settings, engine)
            stack.callback(predictor.close)
            rows = self._rows(records, predictor.tokenizer, screen)
            if cost := optional(self.family, Evaluated).estimate(self.run.model, rows, settings):
                screen.say(cost)
            written: dict[int, Row] = {}
            lengths = np.array([row["source_tokens"] for row in rows])
            tasks = generation_tasks(self.family, lengths, np.arange(len(rows)), settings, int(engine.is_server))
            for batch in (batch for task in tasks for batch in task):
                bar.update(len(written), len(rows))
                if self.suggesting:
                    for n in batch:
                        steps, cut = predictor.suggest(rows[n], records[n][STEPS] or [])
                        written[n] = {"prediction": steps}
                        if cut:
                            screen.warn(f"The steps of input {rows[n]['id']} lost their start, to fit the model.")
                else:
                    written.update(zip(batch, predictor.answer([rows[n] for n in batch]), strict=True))
            _warn_of(list(written.values()), settings.length_limit(), screen)
        return [
            {"id": row["id"], "source": row["source"], **written[position]}
            | ({"given": row["given"]} if row.get("given") else {})
            for position, row in enumerate(rows)
        ]

    def _engine(self, device: str) -> EngineChoice:
        """A server takes a minute to start, so only `--set eval.engine=vllm` gets one."""
        settings, model = self.recipe.eval, self.run.model
        site = Site(device, max(1, int(this_machine(self.recipe.cluster)["GPU"])), map_in_process)
        if getattr(settings, "engine", None) == "vllm":
            return optional(self.family, Engines).choose_engine(settings, model, None, site)
        return without_a_server(self.family, settings, model, site)

    def _record(self, cells: Cells, where: str, number: int) -> Record:
        roles = ["id", "source", *self.fields]
        if unknown := [role for role in cells if role not in roles]:
            raise InputError(f"{where}: this run has no field {unknown[0]!r}. {suggest(unknown[0], roles)}")
        record = make_record(cells, self.fields, where, number)
        if not record["source"].strip():
            raise InputError(f"{where}: the statement is empty.")
        return record

    def _retrieve(self, records: list[Record], device: str, screen: Screen) -> None:
        """Find references in the run's corpus for statements that came with none."""
        if not (records and self.family.corpus.pages.all):
            return
        run, chosen = self.run.retriever, self.recipe.retriever.run
        if "retriever.run" in self._keys and chosen:
            run = RunFolder.trained(chosen, "retriever.run=")
            check_retriever(self.recipe, run.recipe(), f"retriever.run={chosen}")
        if run.is_trained():
            retriever = family_of(run.recipe())
        elif self.family.default_retriever:
            screen.say(f"This run was trained on gold references, so {self.family.default_retriever} finds some.")
            run, retriever = self.run, family_of(load_recipe(self.family.default_retriever))
        else:
            return
        retriever = dataclasses.replace(retriever, corpus=self.family.corpus)
        optional(retriever, Retrieval).build_index(run.model, device, map_in_process)
        for record, titles in zip(records, Searcher(retriever, run.model, device).titles(records), strict=True):
            record["retrieved"] = titles

    def _rows(self, records: list[Record], tokenizer: Tokenizer, screen: Screen) -> list[Row]:
        examples = []
        for made in self.family.make_examples(records, tokenizer):
            if isinstance(made, Dropped):
                raise InputError(f"Input {made.id} cannot be used: {made.reason}.")
            examples.append(made)
        notes = Counter(note for example in examples for note in example.notes)
        for note, what in NOTES_THAT_WARN.items():
            if notes[note]:
                screen.warn(f"{notes[note]:,} of {len(examples):,} inputs {what}.")
        return [example.row() | {"position": position} for position, example in enumerate(examples)]
