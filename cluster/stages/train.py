"""The train stage, as the user and W&B see it."""

from typing import Any

from cluster.runtime.console import Screen
from cluster.runtime.tracking import Tracker
from cluster.runtime.workers import Workers
from cluster.stages.rounds import run_interlude
from data_pipeline.core.errors import some_of
from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.training.history import read_history
from trainers.training.job import TrainingJob, export


def train(job: TrainingJob, workers: Workers, screen: Screen, tracker: Tracker) -> None:
    if not job.family.phases():
        screen.say("This model is not trained, so train.* has no effect.")
        model = job.family.untrained_model(Tokenizer(job.tokenizer.fetch()), Shards(job.train), job.seed)
        export(job, model, {"steps": 0})
        return
    screen.say(f"Training on {workers.placement()}, ZeRO {job.settings.zero_stage}.")
    while (phase := _train_on(job, workers, screen, tracker)) is not None:
        run_interlude(job, phase, workers, screen)


def _train_on(job: TrainingJob, workers: Workers, screen: Screen, tracker: Tracker) -> int | None:
    """Returns the phase whose interlude training waits for, if any."""
    step, last_step, waiting = 0, job.settings.max_steps, None
    with screen.bar("Training") as bar:

        def on_event(event: dict[str, Any]) -> None:
            nonlocal step, last_step, waiting
            match event:
                case {"event": "start", "step": step}:
                    for later in event["passed_over"]:
                        screen.warn(
                            f"The checkpoint of step {later:,} is unfinished or damaged, and is passed over."
                        )
                    if step:
                        screen.say(f"Going on from the checkpoint of step {step:,}.")
                    tracker.catch_up(read_history(job.output)[:step])
                case {"event": "placed", "hosts": hosts} if len(hosts) > 1:
                    screen.say(f"The workers are on {len(hosts)} nodes: {some_of(hosts)}.")
                case {"event": "preempted"}:
                    screen.say("There is notice of preemption. Saving a checkpoint.")
                case {"event": "phase", "last_step": last_step}:
                    bar.update(step, last_step, event["name"])
                case {"event": "interlude", "phase": waiting}:
                    pass
                case {"event": "validating", "done": done, "total": total}:
                    bar.update(step, last_step, f"validating {done:,}/{total:,}")
                case {"event": "step", "line": line}:
                    step = line["step"]
                    bar.update(step, last_step, f"loss {line['loss']:.4f}")
                    tracker.log_step(line)
                    for key, when in (("initial_valid", "Before training"), ("valid", f"Step {step:,}")):
                        if f"{key}_loss" in line:
                            screen.say(f"{when}: validation {judged_by(line)} {validated(line, key)}")

        workers.train(job, on_event)
    return waiting


def judged_by(record: dict[str, Any]) -> str:
    return str(record.get("judge", "perplexity"))


def validated(record: dict[str, Any], key: str) -> str:
    value = record[f"{key}_loss" if "judge" in record else f"{key}_perplexity"]
    return "not finite" if value is None else f"{value:,.3f}"
