"""Jobs on one machine that are killed, preempted or stalled."""

import json
import os
import random
import signal
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.commands import (
    plain_environment,
    proofmill,
    read_jsonl,
    start,
    steps_in,
    survivors,
    title,
    wait_until,
)
from tests.support.jobs import SMALL, column, run_here

pytestmark = pytest.mark.slow

JOB = ["demo/grounded", "cluster.workers=2", "cluster.device=cpu"]


def kill_all(job):
    """As a power cut would."""
    family = [job, *job.children(recursive=True)]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    survivors(family, 30)
    job.communicate()


def stage_of(run):
    return "evaluate" if (run / "model/training.json").exists() else "train" if steps_in(run) else "prepare"


@pytest.mark.acceptance
def test_twenty_kills_at_random_moments(tmp_path):
    proofmill("run", *JOB, f"output={tmp_path}/calm/run")
    rng, run, stages = random.Random(9), tmp_path / "killed/run", []
    shards, parts = (
        (lambda: list(run.parent.glob(".proofmill-cache/**/*.*"))),
        (lambda: list(run.glob("eval/**/*.jsonl"))),
    )
    # Each kill waits for a sign of its stage, and then for a random time.
    counts = [rng.randint(1, 12), *sorted(rng.sample(range(17, 32), 4))]  # of records, and then of examples
    moments = [(lambda n=n: len(shards()) >= n, 0.02) for n in counts]
    moments += [(lambda n=n: steps_in(run) >= n, 0.3) for n in [*sorted(rng.sample(range(1, 500), 9)), 500]]
    moments += [(lambda n=n: len(parts()) >= n, 0.1) for n in sorted(rng.sample(range(1, 10), 5))]
    for has_come, most in moments:
        job = start("run", *JOB, f"output={run}")
        if stages:  # or the last launch's files would be the sign at once
            wait_until(lambda: job.children() or time.time() - job.create_time() > 3, job)  # noqa: B023
        wait_until(has_come, job)
        time.sleep(rng.uniform(0, most))
        assert job.poll() is None
        kill_all(job)
        stages.append((stage_of(run), steps_in(run), len(shards()), len(parts())))
    proofmill("run", *JOB, f"output={run}")
    print(*stages, sep="\n")
    assert {stage for stage, *_ in stages} == {"prepare", "train", "evaluate"}
    history, expected = (read_jsonl(folder / "history.jsonl") for folder in (run, tmp_path / "calm/run"))
    for key in ("step", "loss", "valid_loss"):
        assert column(history, key) == column(expected, key)
    predictions = "eval/test/predictions.jsonl"
    assert (run / predictions).read_bytes() == (tmp_path / "calm/run" / predictions).read_bytes()


def workers_of(job):
    return [child for child in job.children(recursive=True) if title(child).startswith("ray::RayTrainWorker")]


@pytest.mark.acceptance
def test_a_hung_collective_restarts_and_sigterm_saves(tmp_path, group):
    settings = [*SMALL, "train.max_steps=400", "train.checkpoint_every=20", "train.learning_rate=1e-4"]
    run, environment = tmp_path / "run", plain_environment(tmp_path / "home")
    job = start("train", *JOB, *settings, f"output={run}", "cluster.timeout_seconds=10", env=environment)
    wait_until(lambda: steps_in(run) >= 30, job)
    (stalled := workers_of(job)[1]).suspend()
    wait_until(lambda: steps_in(run) >= 103, job)
    assert not survivors([stalled], 0)
    family = job.children(recursive=True)
    for process in (job, *family):  # as a scheduler does
        with suppress(psutil.NoSuchProcess):
            os.kill(process.pid, signal.SIGTERM)
    print(said := job.communicate(timeout=120)[1])
    assert job.returncode == 128 + signal.SIGTERM
    assert "Training starts again (1 of 3)" in said
    assert not survivors(family, 10)
    assert json.loads((run / "run.json").read_text())["status"] == "interrupted"
    assert (run / f"checkpoints/step-{steps_in(run):08d}/state.json").exists()

    proofmill("train", *JOB, *settings, f"output={run}", "cluster.workers=1")
    run_here("demo/grounded", tmp_path / "alone", group, *settings, until="train")
    history, expected = (read_jsonl(folder / "history.jsonl") for folder in (run, tmp_path / "alone"))
    assert column(history, "loss") == pytest.approx(column(expected, "loss"), abs=1e-4)
