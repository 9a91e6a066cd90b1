"""Training in rounds: the work on the pools between them, and the report of them all."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from cluster.runtime.console import Screen
from cluster.runtime.workers import Workers
from cluster.stages.evaluate import Evaluation
from data_pipeline.core.shards import Mapper, Shards, write_shard
from data_pipeline.core.storage import Location
from evaluators.reports.page import write_page
from evaluators.reports.rounds import round_table
from evaluators.scoring.documents import measure
from trainers.contract.family import Family
from trainers.contract.phase import Interlude
from trainers.training.job import MODEL, ROUND_REPORT, ROUND_ROWS, ROUNDS, TRAINED, TrainingJob

RECORD, PAGE = "rounds.json", "rounds.html"


def run_interlude(job: TrainingJob, number: int, workers: Workers, screen: Screen) -> None:
    """Make and store the rows that the phase of this number waits for."""
    phase, folder = job.family.phases()[number], job.round(number)
    assert phase.interlude
    interlude = Interlude(
        phase.name,
        model=job.round(number - 1) / MODEL,
        train=job.train,
        added=job.added(number - 1),
        held_out=[*job.valid, *job.test],
        scratch=folder / "parts",
        seed=(job.seed, number),
        device=workers.placement().device,
        model_pool=workers.pool(f"Decoding for {phase.name}", for_model=True),
        cpu_pool=workers.pool(f"Checking for {phase.name}"),
    )
    rows, report = phase.interlude(interlude)
    write_shard(folder / ROUND_ROWS, pa.RecordBatch.from_pylist(rows, Shards(job.train).schema))
    (folder / ROUND_REPORT).write_json(report)
    interlude.scratch.remove()
    screen.say(f"{len(rows):,} rows are added for {phase.name}.")


def earlier_models(run: Location, family: Family) -> dict[str, Location]:
    """Of each round but the last, by its name."""
    models = {phase.name: run / ROUNDS / phase.name / MODEL for phase in family.phases()}
    return {name: model for name, model in models.items() if (model / TRAINED).exists()}


def report_rounds(folder: Location, evaluations: Sequence[Evaluation], mapper: Mapper) -> None:
    """`evaluations` are of one split, by the model of each round in order."""
    last = evaluations[-1]
    run, family = last.folder.parent.parent, last.family
    names = [*earlier_models(run, family), family.phases()[-1].name]
    rounds: list[dict[str, Any]] = []
    for name, evaluation in zip(names, evaluations, strict=True):
        report = run / ROUNDS / name / ROUND_REPORT
        figures = {"steps": (evaluation.model / TRAINED).read_json()["steps"]}
        figures |= report.read_json() if report.exists() else {}
        rounds.append({"name": name, **figures, "metrics": evaluation.scores.read_json()["metrics"]})
    systems = [(name, evaluation.predictions) for name, evaluation in zip(names, evaluations, strict=True)]
    measured = measure(systems, last.options()[0], mapper, for_report=True)
    write_page(folder / PAGE, measured, measured.comparison(), round_table(rounds))
    (folder / RECORD).write_json({"split": last.folder.name, "rounds": rounds})
