"""The micro-batch that fits, and a real `torch.OutOfMemoryError` at chosen points."""

import functools
import json
import sys
from contextlib import suppress

import pytest
import torch
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from benchmarks.jobs import on_workers, run, with_layout
from data_pipeline import RunError
from data_pipeline.core.errors import MicroBatchError
from tests.support import jobs
from tests.support.hungry import Cramped, run_out
from tests.support.jobs import TWO_PHASE, column
from trainers.training.batches import load_of
from trainers.training.history import read_history
from trainers.training.loop import train
from trainers.training.resources import usage
from trainers.training.validation import MainLoss

pytestmark = pytest.mark.usefixtures("group", "shared_cache")

# The second phase begins at step 3, and only there does the gradient flow through the whole model.
CRAMPED = ["family=tests.support.hungry:Cramped", "model.first_steps=2", "train.max_steps=7"]
CRAMPED += ["train.checkpoint_every=4"]


def make_job(output, point="nowhere", step=0, stage=2, size=2):
    keys = [f"model.full_in={point}", f"model.full_at={step}", f"train.zero_stage={stage}"]
    return jobs.make_job(output, *CRAMPED, *keys, f"train.micro_batch_size={size}", recipe=TWO_PHASE)


def events_of(job, group, stop_at=None):
    def hear(event):
        events.append(event)
        return event["event"] == "step" and event["line"]["step"] == stop_at

    events = []
    train(job, group, hear)
    return events


def of_kind(events, kind, key):
    return [event[key] for event in events if event["event"] == kind]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, group):
    return run(make_job(tmp_path_factory.mktemp("undisturbed") / "run", size="null"), group)


def check_numbers(history, undisturbed):
    for key in ("step", "loss", "gradient_norm", "valid_loss", "initial_valid_loss", "tokens"):
        assert column(history, key) == pytest.approx(column(undisturbed, key), rel=1e-5)


@pytest.fixture
def passes(monkeypatch):
    seen, losses = [], Cramped.losses
    monkeypatch.setattr(Cramped, "losses", lambda *given: seen.append(given[2]) or losses(*given))
    return seen


@pytest.mark.parametrize(
    ("point", "step", "stage", "starts_again_from"),
    [
        ("forward", 0, 2, None),
        ("forward", 6, 2, None),
        ("forward", 6, 3, 4),
        ("validation", 0, 0, None),
        ("backward", 6, 2, 4),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("validation", 0, 3, 0),
                ("backward", 0, 1, 2),
                ("backward", 6, 0, 4),
                ("backward", 6, 3, 4),
            ]
        ),
    ],
)
def test_running_out_changes_no_number(tmp_path, group, undisturbed, point, step, stage, starts_again_from):
    events = events_of(job := make_job(tmp_path / "run", point, step, stage), group)
    check_numbers(read_history(job.output), undisturbed)
    assert set(of_kind(events, "micro_batch", "ran_out")) == {True}
    assert of_kind(events, "start", "step")[1:2] == [starts_again_from] * (starts_again_from is not None)


def test_a_rewrite_that_runs_out_takes_fewer_rows(tmp_path, group, undisturbed):
    check_numbers(run(make_job(tmp_path / "run", "rewrite", 6), group), undisturbed)


def test_an_update_that_runs_out_half_way_is_taken_again(tmp_path, group, undisturbed, monkeypatch):
    def update(*tensors, **options):
        fused(*tensors, **options)
        if len(read_history(job.output)) == 5 and not (job.output / "micro_batch.json").exists():
            run_out()

    job, fused = make_job(tmp_path / "run"), torch._fused_adamw_
    monkeypatch.setattr(torch, "_fused_adamw_", update)
    assert of_kind(events_of(job, group), "start", "step") == [0, 4]
    check_numbers(read_history(job.output), undisturbed)


def test_the_limit_is_kept_for_a_resume_on_the_same_layout(tmp_path, group, passes):
    job = make_job(tmp_path / "run", "forward", 3, size=4)
    limit = of_kind(events_of(job, group, stop_at=4), "micro_batch", "tokens")[-1]
    for layout, stop_at, is_kept in (({"checkpoint_every": 9}, 5, True), ({"zero_stage": 0}, 6, False)):
        passes.clear()
        assert not of_kind(events_of(with_layout(job, **layout), group, stop_at), "micro_batch", "tokens")
        assert all(len(rows) == 1 or load_of(rows) <= limit for rows in passes) == is_kept


def test_what_no_micro_batch_can_mend_names_the_keys_that_can(tmp_path, group, monkeypatch):
    job = make_job(tmp_path / "run", stage=3)
    monkeypatch.setattr(torch, "_fused_adamw_", lambda *_, **__: run_out())
    with pytest.raises(
        RunError, match=r"^The GPU ran out .* update does not fit\. Add workers .*offload_optimizer"
    ):
        run(job, group)
    monkeypatch.setattr(Cramped, "losses", run_out)
    with pytest.raises(
        RunError, match=r"One example of \d+ tokens alone does not fit\. Set train.activation_check"
    ):
        run(job, group)


def test_by_default_a_pass_is_the_largest_that_fits(tmp_path, group, undisturbed, monkeypatch, passes):
    # Of each token, autograd keeps its 16 states, its label, and a log-probability for each word.
    job, room = make_job(tmp_path / "run", size="null"), 100_000
    monkeypatch.setattr(usage, "CPU_PASS_BYTES", room)
    events = events_of(job, group)
    check_numbers(read_history(job.output), undisturbed)
    vocabulary = len(json.loads((tmp_path / "run/model/tokenizer.json").read_text())["model"]["vocab"])
    limits = of_kind(events, "micro_batch", "tokens")
    assert 0.8 < limits[1] * (4 * 16 + 8 + 4 * vocabulary) / room <= 1  # the rewrite adds tokens to each row
    assert of_kind(events, "micro_batch", "ran_out") == [False, False]
    assert max(load_of(rows) for rows in passes if len(rows) > 1) <= max(limits)


def test_a_searchs_validation_halves_too(tmp_path, group, undisturbed):
    run(job := make_job(tmp_path / "run", "validation", size=8), group)
    measure = MainLoss(job.family, job.output / "model", "cpu", job.settings, "self-taught")
    best = min(line["valid_loss"] for line in undisturbed[2:] if "valid_loss" in line)
    assert measure((job.valid, torch.arange(7).numpy())) == pytest.approx(best, rel=1e-5)


def until_it_must_start_again(job, group):
    try:
        run(job, group)
    except MicroBatchError:
        sys.exit(3)


@pytest.mark.slow
def test_one_of_two_workers_goes_on_in_place(tmp_path, undisturbed):
    cases = [("forward", 5, 0), ("forward", 5, 2), ("before_sum", 5, 1), ("validation", 0, 2), ("rewrite", 5, 3)]
    cramped = [make_job(tmp_path / str(number), *case) for number, case in enumerate(cases)]
    on_workers(2, tmp_path, [functools.partial(run, job) for job in cramped])
    for job, (point, *_) in zip(cramped, cases, strict=True):
        assert (job.output / "micro_batch.json").exists() == (point != "rewrite")
        check_numbers(read_history(job.output), undisturbed)


@pytest.mark.slow
def test_two_workers_start_again_where_collectives_are_under_way(tmp_path, undisturbed):
    """Each launch ends one job, and begins the next. The other worker is in a collective when it is ended."""
    cases = [*(("backward", 5, stage) for stage in range(4)), ("forward", 5, 3), ("after_sum", 5, 2)]
    cramped = [make_job(tmp_path / str(number), *case) for number, case in enumerate(cases)]
    tasks = [functools.partial(until_it_must_start_again, job) for job in cramped]
    for launch in range(20):
        (folder := tmp_path / f"launch-{launch}").mkdir()
        if not (left := [task for task in tasks if not (task.args[0].output / "model").exists()]):
            break
        with suppress(ProcessExitedException, ProcessRaisedException):  # the other's lost connection may be first
            on_workers(2, folder, left)
    assert launch > len(cases)
    for job in cramped:
        assert (job.output / "micro_batch.json").exists()
        check_numbers(read_history(job.output), undisturbed)
