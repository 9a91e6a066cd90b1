"""What a step waits for, and the figures and the trace that say where its time goes."""

import gzip
import json
from collections import Counter
from contextlib import ExitStack

import pytest
import torch

from benchmarks.jobs import run
from evaluators.reports.speed import speed_table
from tests.support.devices.waits import counting_waits
from tests.support.jobs import TWO_PHASE, column, make_job
from tests.support.two_phase import TwoPhase
from trainers.training import loop
from trainers.training.history import TIMINGS
from trainers.training.resources import usage

pytestmark = pytest.mark.usefixtures("group", "shared_cache")

TINY = ["model.width=16", "model.layers=1", "model.heads=2", "train.max_steps=6"]


@pytest.mark.parametrize(
    ("layout", "of_deepspeed"),
    [
        ("zero_stage=0", 0),
        ("zero_stage=1 precision=bf16", 2),
        ("zero_stage=2 precision=bf16", 2),
        ("zero_stage=3 precision=bf16", 1),
        ("zero_stage=0 precision=bf16", None),
        ("zero_stage=2 offload_optimizer=true", None),
        ("zero_stage=3 offload_optimizer=true", None),
    ],
)
def test_a_step_reads_the_device_once_and_updates_with_fused_adamw(
    tmp_path, group, monkeypatch, layout, of_deepspeed
):
    """Step 4 has three passes. DeepSpeed reads the norm, in some layouts once for each parameter."""
    keys = [f"train.{key}" for key in (*layout.split(), "micro_batch_size=3")]
    job, fused = make_job(tmp_path / "run", *keys, "model.first_steps=9", recipe=TWO_PHASE), torch._fused_adamw_
    found, updated = [], []

    def update(weights, *more, **options):
        updated.extend(weights)
        fused(weights, *more, **options)

    def hear(event):
        step = event["line"]["step"] if event["event"] == "step" else None
        if step == 3:
            monkeypatch.setattr(torch, "_fused_adamw_", update)
            found.append(watching.enter_context(counting_waits(on_cpu=True)))
        elif step == 4:
            watching.close()
        return step == 4

    with ExitStack() as watching:
        loop.train(job, group, hear)
    # What `Group.gather` gives is on the host.
    places = Counter(
        wait.rpartition(":")[0] for wait in found[0] if not wait.rpartition(":")[0].endswith("group.py")
    )
    ours = [place.rpartition("/")[2] for place in places.elements() if "/trainers/" in place]
    assert ours == ["stepper.py"], places
    assert of_deepspeed in (None, sum(n for place, n in places.items() if "/deepspeed/" in place)), places
    assert sum(weight.numel() for weight in updated) >= 17 * 258


def test_the_next_batch_is_made_before_this_ones_last_backward_pass(tmp_path, group, monkeypatch):
    """But not ahead of a validation, nor in the second phase, whose rewrite needs the model."""
    job = make_job(tmp_path / "run", "model.first_steps=3", "train.max_steps=5", recipe=TWO_PHASE)
    calls, counts, losses = [], TwoPhase.counts, TwoPhase.losses

    def counting(family, rows, step):
        calls.append(("made", step.number))
        return counts(family, rows, step)

    def running(family, model, rows, step):
        found = losses(family, model, rows, step)
        if model.training:
            found["text"].register_hook(lambda _: calls.append(("ran", step.number)))
        return found

    monkeypatch.setattr(TwoPhase, "counts", counting)
    monkeypatch.setattr(TwoPhase, "losses", running)
    run(job, group)
    order = " ".join(f"{what}-{number}" for what, number in calls if number)
    assert order == "made-1 made-2 ran-1 made-3 ran-2 ran-3 made-4 ran-4 made-5 ran-5"


def test_the_history_and_the_trace_say_where_the_time_goes(tmp_path, group, monkeypatch):
    plain = run(make_job(tmp_path / "plain", *TINY), group)
    assert not (tmp_path / "plain/trace.json.gz").exists()
    assert set(column(plain, "mfu")) == {None}
    assert all(0 < line["data_wait_share"] < 1 for line in plain[:5])  # a CPU makes rows instead of computing
    assert 0.1 < plain[0]["peak_memory_gib"] <= plain[-1]["peak_memory_gib"] < 100

    monkeypatch.setattr(loop, "device_peak", lambda *_: 1e9)
    monkeypatch.setattr(usage, "is_busy", lambda _: True)
    traced = run(make_job(tmp_path / "traced", *TINY, "train.profile=true"), group)
    timeless = dict.fromkeys(TIMINGS)
    assert [line | timeless for line in traced] == [line | timeless for line in plain]
    for line in traced:
        assert line["mfu"] == pytest.approx(line["flops"] / line["seconds"] / 1e9, rel=1e-3, abs=1e-5)
        assert line["data_wait_share"] == 0
    events = json.loads(gzip.decompress((tmp_path / "traced/trace.json.gz").read_bytes()))["traceEvents"]
    names = Counter(event["name"] for event in events if event.get("cat") == "user_annotation")
    assert [name for name in sorted(names) if name.startswith("step ")] == ["step 3", "step 4", "step 5"]
    assert [names[name] for name in ("prepare batch", "forward", "backward", "update")] == [3] * 4


def test_the_report_weighs_steps_by_their_time_and_reads_old_histories():
    old = {"phase": "a", "tokens": 300, "tokens_per_second": 100.0}
    new = [
        old | {"seconds": 3.0, "mfu": 0.2, "data_wait_share": 0.0, "peak_memory_gib": 7.0},
        old | {"seconds": 1.0, "mfu": 0.6, "data_wait_share": 0.1, "peak_memory_gib": 7.5},
    ]
    rows = speed_table({"old": [old], "resumed": [old, *new]}).rows
    assert [[*row[:2], *(cell.text for cell in row[2:])] for row in rows] == [
        ["old", "a", "1", "3.0", "100", "–", "–", "–"],
        ["resumed", "a", "3", "7.0", "129", "30.0%", "2.5%", "7.50 GiB"],
    ]
