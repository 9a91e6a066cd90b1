"""The commands as Python functions. Each imports its stage when called, so that importing the package is quick."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cluster.config.loading import load_recipe
from cluster.extras import naming_the_train_extra
from cluster.runtime.interruption import resumable
from cluster.stages import Result, Stage
from data_pipeline.core.example import Row
from evaluators.reports.search.document import SearchDocument
from evaluators.reports.study.document import StudyDocument

if TYPE_CHECKING:
    from cluster.tools.exporting import Export
    from cluster.tools.inspection import Inspection

Address = str | os.PathLike[str]
Input = str | Mapping[str, Any]


@naming_the_train_extra()
@resumable()
def run(recipe: Address, overrides: Sequence[str] = (), until: Stage = "evaluate") -> Result:
    """Take a recipe as far as a stage, going on from what its `output` holds. Returns what `--json` prints."""
    from cluster.stages.pipeline import run_recipe

    return run_recipe(load_recipe(recipe, overrides), until)


@naming_the_train_extra()
@resumable()
def run_search(recipe: Address, overrides: Sequence[str] = ()) -> SearchDocument:
    """Search a recipe's space, going on from what its `output` holds. Returns what `--json` prints."""
    from cluster.search import pipeline, plan

    return pipeline.run_search(plan.load_plan(recipe, overrides))


@naming_the_train_extra()
@resumable()
def run_study(recipe: Address, overrides: Sequence[str] = ()) -> StudyDocument:
    """Fill a study's table, going on from what its `output` holds. Returns what `--json` prints."""
    from cluster.study import loading, pipeline

    return pipeline.run_study(loading.load_study(recipe, overrides))


@naming_the_train_extra()
@resumable()
def evaluate(run: Address, overrides: Sequence[str] = ()) -> Result:
    """Score a trained run again: with other `eval.*` settings, or on other data."""
    from cluster.stages.pipeline import evaluate_run

    return evaluate_run(os.fspath(run), overrides)


@naming_the_train_extra()
def inspect(recipe: Address, overrides: Sequence[str] = (), rows: int = 3, split: str = "train") -> "Inspection":
    """Some examples as the model will get them, the lengths and what is dropped. Returns what `--json` prints."""
    from cluster.tools.inspection import inspect_recipe

    return inspect_recipe(load_recipe(recipe, overrides), rows, split)


@naming_the_train_extra()
def generate(run: Address, inputs: Input | Iterable[Input], overrides: Sequence[str] = ()) -> list[str]:
    """What a trained run writes for each input: a text, or a mapping with `source` and the family's fields."""
    from cluster.tools.generation import Generator

    inputs = [inputs] if isinstance(inputs, str | Mapping) else inputs
    rows = (item if isinstance(item, Mapping) else {"source": item} for item in inputs)
    generator = Generator(os.fspath(run), overrides)
    placed = [generator.typed(f"input {number}", dict(cells)) for number, cells in enumerate(rows, start=1)]
    return [line["prediction"] for line in generator.answer(placed)]


@naming_the_train_extra()
def export(run: Address, folder: Address, adapter: bool = False) -> "Export":
    """Write a run's model for transformers and vLLM, merged or as an adapter. Returns what `--json` prints."""
    from cluster.tools.exporting import export_run

    return export_run(os.fspath(run), os.fspath(folder), adapter)


@naming_the_train_extra()
def suggest(run: Address, statement: Input, steps: Sequence[str] = (), overrides: Sequence[str] = ()) -> list[str]:
    """What might follow the steps of a proof so far: the top beam, then the samples."""
    from cluster.tools.generation import Generator

    cells: Row = dict(statement) if isinstance(statement, Mapping) else {"source": statement}
    cells["steps"] = [steps] if isinstance(steps, str) else list(steps)
    [line] = Generator(os.fspath(run), overrides, suggesting=True).answer([("the statement", cells)])
    return list(line["prediction"])
