"""One worker is the caller's own process, which starts no Ray and is left as it was."""

import json
import os
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import cluster
from cluster.runtime import claimed_streams
from cluster.runtime.session import Session
from cluster.runtime.workers import open_workers
from cluster.stages.job import Job
from cluster.stages.pipeline import run_job
from cluster.stages.plan import make_plan
from data_pipeline import RunError
from data_pipeline.core.errors import StorageError
from tests.support.commands import ROOT, read_jsonl
from tests.support.jobs import TWO_PHASE, column
from tests.support.two_phase import TwoPhase

TINY = ["data.synthetic_rows=40", "train.batch_size=4", "train.max_steps=6", "wandb.mode=disabled"]


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.setattr(Session, "start", lambda _: pytest.fail("Ray was started"))


def losses(output, *keys):
    assert cluster.run(TWO_PHASE, [*TINY, f"output={output}", *keys])["status"] == "finished"
    return column(read_jsonl(output / "history.jsonl"), "loss")


def before_each(method, action, monkeypatch):
    usual = getattr(TwoPhase, method)
    monkeypatch.setattr(TwoPhase, method, lambda *given: (action(*given), usual(*given))[1])


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return losses(tmp_path_factory.mktemp("calm") / "run")


def state():
    return {
        "environment": dict(os.environ),
        "handlers": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "process group": torch.distributed.is_initialized(),
        "threads": torch.get_num_threads(),
        "random": torch.get_rng_state().tolist(),
        "gradients": torch.is_grad_enabled(),
        "tf32": (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32),
        "excepthook": sys.excepthook,
    }


def test_the_callers_state_neither_changes_nor_changes_the_numbers(calm, tmp_path, monkeypatch):
    threads, usual = set(), torch.get_num_threads()
    for method in ("losses", "generate"):
        before_each(method, lambda *_: threads.add(torch.get_num_threads()), monkeypatch)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    torch.manual_seed(123)
    torch.set_num_threads(3)
    try:
        with torch.no_grad():
            before = state()
            assert losses(tmp_path / "run", "cluster.cpus_per_worker=1") == pytest.approx(calm, rel=1e-5)
            assert state() == before
    finally:
        torch.set_num_threads(usual)
        torch.backends.cuda.matmul.allow_tf32 = False
    assert threads == {1}


def test_a_job_goes_stage_by_stage_and_validation_keeps_its_first_rows(calm, tmp_path):
    keys, run = [*TINY, f"output={tmp_path}/run"], tmp_path / "run"
    assert cluster.run(TWO_PHASE, keys, until="prepare")["scores"] == {}
    assert not (run / "history.jsonl").exists()
    assert cluster.run(TWO_PHASE, [*keys, "eval.limit=3"], until="train")["scores"] == {}
    assert cluster.run(TWO_PHASE, keys)["scores"]["test"]["n"] == 4
    assert '"valid_examples": 3' in (run / "model/training.json").read_text()
    assert column(read_jsonl(run / "history.jsonl"), "loss") == calm


def test_a_plan_fills_the_cache_and_makes_no_run_folder(tmp_path):
    recipe = cluster.load_recipe(TWO_PHASE, [*TINY, f"output={tmp_path}/run"])
    with open_workers(recipe) as workers:
        assert make_plan(Job.of(recipe, workers)).data.examples["train"].files[0].exists()
        assert not (tmp_path / "run").exists()
        run_job(Job.of(recipe, workers))
        assert make_plan(Job.of(recipe, workers)) is None


def test_jobs_in_other_threads_take_turns(calm, tmp_path):
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(losses, [tmp_path / "a/run", tmp_path / "b/run"])) == [calm, calm]


@pytest.mark.parametrize(
    ("keys", "dtype", "here"),
    [([], torch.float32, True), (["cluster.workers=2"], torch.float32, False), ([], torch.float64, False)],
)
def test_more_workers_or_a_torch_that_computes_otherwise_take_ray(keys, dtype, here):
    torch.set_default_dtype(dtype)
    try:
        with open_workers(cluster.load_recipe("demo/grounded", ["cluster.device=cpu", *keys])) as workers:
            assert workers.in_process == here
    finally:
        torch.set_default_dtype(torch.float32)


def test_prints_and_warnings_reach_a_caller_but_only_the_log_of_a_command(tmp_path, monkeypatch, capfd):
    def speak(*_):
        print("printed")
        os.write(2, b"from C\n")
        with ThreadPoolExecutor(1) as thread:
            thread.submit(print, "by a thread")
        warnings.warn("warned", stacklevel=1)

    before_each("losses", speak, monkeypatch)
    with pytest.warns(UserWarning, match="warned"):
        losses(tmp_path / "called")
    out, err = capfd.readouterr()
    assert (set(out.splitlines()), "from C" in err) == ({"printed", "by a thread"}, True)
    with pytest.warns(UserWarning, match="warned"), claimed_streams():
        losses(tmp_path / "command")
    out, err = capfd.readouterr()
    assert (out, "from C" in err, "Training on 1 CPU worker" in err) == ("", False, True)
    logged = (tmp_path / "command/proofmill.log").read_text().splitlines()
    assert {"printed", "from C", "by a thread"} <= set(logged)


@pytest.mark.parametrize("method", ["losses", "generate", "make_examples"])
def test_a_transient_error_is_tried_again(calm, method, tmp_path, monkeypatch, capfd):
    errors = [StorageError("The bucket does not answer.")]

    def fail(*_):
        if errors:
            raise errors.pop()

    before_each(method, fail, monkeypatch)
    assert losses(tmp_path / "run") == calm
    assert capfd.readouterr().err.count("The bucket does not answer.") == 1


@pytest.mark.parametrize(
    ("error", "tries", "message"),
    [
        (torch.distributed.DistNetworkError("Gone"), 2, "no restarts left"),
        (RuntimeError("A bug that speaks of gloo, NCCL and an AWS Error"), 1, "A bug"),
    ],
)
def test_an_error_is_judged_by_its_type_and_not_its_text(error, tries, message, tmp_path, monkeypatch):
    tried = []

    def fail(*_):
        tried.append(error)
        raise error

    before_each("losses", fail, monkeypatch)
    with pytest.raises(RunError, match=message):
        losses(tmp_path / "run", "cluster.max_restarts=1")
    assert len(tried) == tries
    assert "in fail\n" in (tmp_path / "run/proofmill.log").read_text()


NOTEBOOK = """
import json, os, sys, cluster
before = dict(os.environ)
for stage in (2, 3, 0):
    keys = [f"train.zero_stage={stage}", f"output=run{stage}", "wandb.mode=offline"]
    cluster.run(sys.argv[1], [*sys.argv[2:], *keys])
import torch
print(json.dumps([dict(os.environ) == before, torch.distributed.is_initialized(), "ray" in sys.modules]))
"""


@pytest.mark.slow
def test_a_new_process_runs_job_after_job_each_in_a_process_group_of_its_own(calm, tmp_path):
    command, environment = [sys.executable, "-c", NOTEBOOK, TWO_PHASE, *TINY], os.environ | {"PYTHONPATH": ROOT}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [True, False, False]
    for stage in (2, 3, 0):
        assert column(read_jsonl(tmp_path / f"run{stage}/history.jsonl"), "loss") == pytest.approx(calm, rel=1e-4)
