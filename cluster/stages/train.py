"""The train stage: the loop runs on the workers, and the user and W&B follow it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from cluster.folders.run import RunFolder
from cluster.runtime.tracking import Tracker
from cluster.runtime.workers import Workers
from cluster.stages.job import Data, Job
from cluster.stages.leakage import record_all_learnt
from data_pipeline.core.shards import Shards, write_shard
from trainers.contract.phase import RoundInputs
from trainers.contract.protocols import Tuning, optional
from trainers.contract.settings import TrainSettings
from trainers.training.events import Event
from trainers.training.job import MODEL, ROUND_REPORT, ROUND_ROWS, TrainingJob


def train(job: Job, data: Data, tracker: Tracker, pause_at: int | None = None) -> None:
    if job.until == "prepare" or job.folder.is_trained():
        return
    training = training_job(job, data, pause_at)
    if not data.family.phases():
        job.screen.say("This model is not trained, so train.* has no effect.")
        export_untrained(training)
        return
    job.screen.say(f"Training on {job.workers.placement()}, ZeRO {training.settings.zero_stage}.")
    while (phase := _follow(training, job.workers, tracker)) is not None:
        run_interlude(training, phase, job.workers)
        record_all_learnt(job, data.records)
    tracker.catch_up()  # a resumed run may have had no step left


def export_untrained(job: TrainingJob) -> None:
    from trainers.training.loading import exporting  # it loads torch

    exporting.export_untrained(job)


def _fitted_settings(job: Job, data: Data) -> TrainSettings:
    """With the keys that the recipe leaves to the family. A run keeps the values of its first launch."""
    given, record = job.recipe.train, job.folder.record() if job.folder.exists() else None
    if record and "chosen" in record:
        return dataclasses.replace(given, **record["chosen"])
    rows = data.examples["train"].summary["examples"]
    chosen = dict(optional(data.family, Tuning).chosen_training(given, rows))
    if record and chosen:
        job.folder.update(chosen=chosen)
        listed = " ".join(f"train.{key}={value:g}" for key, value in chosen.items())
        job.screen.say(f"Chosen for this model and {rows:,} examples: {listed}")
    return dataclasses.replace(given, **chosen)


def training_job(job: Job, data: Data, pause_at: int | None = None) -> TrainingJob:
    recipe, folder = job.recipe, job.folder
    return TrainingJob(
        family=data.family,
        settings=_fitted_settings(job, data),
        seed=recipe.seed,
        tokenizer=data.tokenizer,
        train=data.examples["train"].files,
        valid=data.examples["valid"].files,
        test=data.examples["test"].files,
        output=folder.root,
        valid_limit=folder.record().get("validation_limit") if folder.exists() else None,
        valid_seed=recipe.data.seed,
        init_from=RunFolder(recipe.model.init_from).model if recipe.model.init_from else None,
        pause_at=pause_at,
    )


def _follow(job: TrainingJob, workers: Workers, tracker: Tracker) -> int | None:
    """Train until the loop stops. Returns the phase whose rows it waits for, if any."""
    screen, step, last_step, waiting = workers.screen, 0, 0, None
    with screen.bar("Training") as bar:

        def on_event(event: Event) -> None:
            nonlocal step, last_step, waiting
            if event["event"] == "start":
                for later in event["passed_over"]:
                    screen.warn(f"The checkpoint of step {later:,} is unfinished or damaged, and is passed over.")
                if step := event["step"]:
                    screen.say(f"Going on from the checkpoint of step {step:,}.")
            elif event["event"] == "phase":
                bar.update(step, last_step := event["last_step"], event["name"])
            elif event["event"] == "micro_batch":
                limit = f"Micro-batches have at most {event['tokens']:,} tokens"
                screen.say(f"Memory ran out. {limit} from now on." if event["ran_out"] else f"{limit}, to fit.")
            elif event["event"] == "interlude":
                waiting = event["phase"]
            elif event["event"] == "validating":
                bar.update(step, last_step, f"validating {event['done']:,}/{event['total']:,}")
            elif event["event"] == "step":
                line = event["line"]
                bar.update(step := line["step"], last_step, f"loss {line['loss']:.4f}")
                for key, when in (("initial_valid", "Before training"), ("valid", f"Step {step:,}")):
                    if f"{key}_loss" in line:
                        screen.say(f"{when}: validation {judged_by(line)} {validated(line, key)}")
                tracker.log_step(line)

        workers.train(job, on_event)
    return waiting


def run_interlude(job: TrainingJob, number: int, workers: Workers) -> None:
    """Make and store the rows that the phase of this number waits for."""
    phase, folder = job.family.phases()[number], job.round(number)
    assert phase.interlude
    interlude = RoundInputs(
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
    workers.screen.say(f"{len(rows):,} rows are added for {phase.name}.")


def judged_by(record: Mapping[str, Any]) -> str:
    return str(record.get("judge", "perplexity"))


def validated(record: Mapping[str, Any], key: str) -> str:
    value = record[f"{key}_loss" if "judge" in record else f"{key}_perplexity"]
    return "not finite" if value is None else f"{value:,.3f}"
