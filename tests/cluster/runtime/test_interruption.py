"""Ctrl-C saves a checkpoint, as SIGTERM does."""

import os
import signal
import time

import pytest

import cluster
from cluster.runtime.switchboard import POLL_SECONDS
from cluster.runtime.tracking import Tracker
from tests.support.commands import start, steps_in, survivors, wait_until

TINY = ["data.synthetic_rows=60", "model.width=8", "train.batch_size=4", "train.warmup_steps=0", "eval.limit=2"]
UNSAVED = ["train.checkpoint_every=100000", "train.validate_every=100000", "wandb.mode=disabled"]


def saved_steps(run):
    return [int(file.parent.name.removeprefix("step-")) for file in run.glob("checkpoints/step-*/state.json")]


def signal_at_step_3(signals, monkeypatch):
    def log_step(_, line):
        while signals and line["step"] == 3:
            signal.raise_signal(signals.pop())

    monkeypatch.setattr(Tracker, "log_step", log_step)


@pytest.fixture
def exit_on_signals():
    usual = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.default_int_handler),
        signal.SIGTERM: signal.signal(signal.SIGTERM, signal.default_int_handler),
    }
    yield
    assert [signal.signal(*item) for item in usual.items()] == [signal.default_int_handler] * 2


@pytest.mark.usefixtures("exit_on_signals")
@pytest.mark.parametrize(
    ("signals", "saved"),
    [([signal.SIGINT], [3]), ([signal.SIGTERM] * 2, [3]), ([signal.SIGINT] * 2, [])],
    ids=["Ctrl-C", "SIGTERM twice", "Ctrl-C twice"],
)
def test_in_this_process(signals, saved, tmp_path, monkeypatch, capfd):
    signal_at_step_3(signals, monkeypatch)
    keys = [*TINY, *UNSAVED, "train.max_steps=6", f"output={tmp_path}/run"]
    with pytest.raises(KeyboardInterrupt):
        cluster.run("demo/grounded", keys, until="train")
    assert saved_steps(tmp_path / "run") == saved
    assert "run the same command again" in capfd.readouterr().err
    assert cluster.run("demo/grounded", keys, until="train")["status"] == "finished"
    assert ("Going on from the checkpoint of step 3." in capfd.readouterr().err) == bool(saved)


def test_training_goes_on_if_the_callers_handler_lets_the_signal_pass(tmp_path, monkeypatch):
    signal_at_step_3([signal.SIGTERM], monkeypatch)
    heard, run = [], tmp_path / "run"
    usual = signal.signal(signal.SIGTERM, lambda *_: heard.append(saved_steps(run)))
    try:
        cluster.run("demo/grounded", [*TINY, *UNSAVED, "train.max_steps=6", f"output={run}"], until="train")
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert (heard, steps_in(run)) == ([[3]], 6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "runs"),
    [
        (["train", "demo/grounded", "cluster.workers=2"], "out"),
        (["study", "demo/study", "study.seeds=[0]", "study.only=closed-book"], "out/runs/*/*"),
        (["search", "demo/grounded", "search.space.train.learning_rate={choice: [1.0e-3]}"], "out/trials/*"),
    ],
    ids=["train", "study", "search"],
)
def test_ctrl_c_at_a_terminal_saves_what_trains_on_ray(words, runs, tmp_path, request):
    if words[0] != "train":  # that one has a private Ray, whose processes get the signal too
        words = [*words, f"cluster.address={request.getfixturevalue('ray_address')}"]
    job = start(*words, *TINY, *UNSAVED, "train.max_steps=100000", f"output={tmp_path}/out")
    wait_until(lambda: any(map(steps_in, tmp_path.glob(runs))), job)
    training = list(filter(steps_in, tmp_path.glob(runs)))
    time.sleep(5 * POLL_SECONDS)  # until the driver knows that there is something to save
    family = job.children(recursive=True)
    if words[0] == "train":
        job.stderr.close()  # as a `tee` in the same process group does
    os.killpg(job.pid, signal.SIGINT)
    job.wait(300)
    if not job.stderr.closed:
        said = job.stderr.read()
        assert ("Traceback" in said, "run the same command again" in said) == (False, True), said
    assert job.returncode == 130
    assert [saved_steps(run) for run in training] == [[steps_in(run)] for run in training]
    assert not survivors(family, 10)
