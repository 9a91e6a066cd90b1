import json
import re

import pytest

from tests.support.commands import proofmill_json, read_jsonl, steps_in
from tests.support.jobs import SMALL, TWO_PHASE, column, run_here
from tests.support.services.hosts import ODD, eventually
from tests.support.services.slurm import slurm

pytestmark = pytest.mark.slow


def submit(host, *words):
    options = ["--via", "slurm", f"--sbatch=--output={host.shared}/%j.log"]
    sent = host.proofmill_json("submit", *words, "cluster.device=cpu", f"output={host.shared}/run", *options)
    assert sent["log"] == f"{host.shared}/{sent['id']}.log"
    return sent["id"]


def finish(host, job):
    eventually(lambda: not host.run("squeue", "--noheader", f"--jobs={job}").stdout, 900, pause=1)
    log, record = (host.shared / f"{job}.log").read_text(), host.run("scontrol", "show", "job", job).stdout
    assert "JobState=COMPLETED" in record, log
    eventually(lambda: not host.processes("raylet") + host.processes("gcs_server"), 30)
    return log, record


def test_a_job_runs_with_its_overrides_unchanged():
    with slurm(1, cpus=2) as host:
        host.run("scontrol", "update", "PartitionName=spare", "MaxTime=90")  # a longer job would never start
        job = submit(host, "prepare", TWO_PHASE, *SMALL, f"wandb.name={ODD}", "wandb.mode=disabled")
        assert "TimeLimit=01:30:00" in finish(host, job)[1]
        assert proofmill_json("config", host.shared / "run/config.yaml")["wandb"]["name"] == ODD
        assert json.loads((host.shared / "run/run.json").read_text())["status"] == "finished"
        assert not (host.disk / "made").exists()


@pytest.mark.acceptance
@pytest.mark.parametrize(("nodes", "cause"), [(1, "preemption"), (2, "preemption"), (1, "time limit")])
def test_a_job_that_must_yield_saves_is_requeued_and_ends(nodes, cause, tmp_path, group):
    settings = [*SMALL, "train.max_steps=300", "train.checkpoint_every=1000", "train.learning_rate=1e-4"]
    with slurm(nodes, cpus=2 // nodes) as host:
        job = submit(host, "demo/grounded", *settings, "cluster.workers=2", f"--nodes={nodes}")
        eventually(lambda: steps_in(host.shared / "run") >= 20)
        if cause == "preemption":
            host.run("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
        else:
            host.run("scancel", "--batch", "--signal=USR1", job)  # as Slurm does 10 minutes before the limit
        log, record = finish(host, job)
        print(log)
        history = read_jsonl(host.shared / "run/history.jsonl")
    assert "Restarts=1" in record
    assert "Saving a checkpoint" in log
    assert int(re.search(r"Going on from the checkpoint of step (\d+)", log)[1]) >= 20
    assert ("The workers are on 2 nodes" in log) == (nodes == 2)
    run_here("demo/grounded", tmp_path / "alone", group, *settings, until="train")
    expected = read_jsonl(tmp_path / "alone/history.jsonl")
    assert column(history, "loss") == pytest.approx(column(expected, "loss"), abs=1e-4)
