"""The train stage, as the user and W&B see it."""

from typing import Any

from cluster.console import Screen
from cluster.tracking import Tracker
from cluster.workers import Workers
from data_pipeline.shards import Shards
from data_pipeline.tokenizer import Tokenizer
from trainers.history import read_history
from trainers.job import TrainingJob, export


def train(job: TrainingJob, workers: Workers, screen: Screen, tracker: Tracker) -> None:
    if not job.family.phases():
        model = job.family.untrained_model(Tokenizer(job.tokenizer.fetch()), Shards(job.train), job.seed)
        export(job, model, {"steps": 0})
        return
    place = workers.placement()
    where = f"{place.workers} {'GPU' if place.gpus else 'CPU'} worker{'s' * (place.workers > 1)}"
    screen.say(f"Training on {where}, ZeRO {job.settings.zero_stage}.")
    step, last_step = 0, job.settings.max_steps
    with screen.bar("Training") as bar:

        def on_event(event: dict[str, Any]) -> None:
            nonlocal step, last_step
            match event:
                case {"event": "start", "step": step}:
                    for later in event["passed_over"]:
                        screen.warn(
                            f"The checkpoint of step {later:,} is unfinished or damaged, and is passed over."
                        )
                    if step:
                        screen.say(f"Going on from the checkpoint of step {step:,}.")
                    tracker.catch_up(read_history(job.output)[:step])
                case {"event": "phase", "last_step": last_step}:
                    bar.update(step, last_step, event["name"])
                case {"event": "validating", "done": done, "total": total}:
                    bar.update(step, last_step, f"validating {done:,}/{total:,}")
                case {"event": "step", "line": line}:
                    step = line["step"]
                    bar.update(step, last_step, f"loss {line['loss']:.4f}")
                    tracker.log_step(line)
                    for key, when in (("initial_valid", "Before training"), ("valid", f"Step {step:,}")):
                        if f"{key}_perplexity" in line:
                            screen.say(f"{when}: validation perplexity {figure(line[f'{key}_perplexity'])}")

        workers.train(job, on_event)


def figure(value: float | None) -> str:
    return "not finite" if value is None else f"{value:,.3f}"
