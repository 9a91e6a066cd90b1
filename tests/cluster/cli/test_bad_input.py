"""Damaged weights and lack of memory: one message each, which names the cause."""

import os
import shutil

import pytest
import torch

from cluster import generate
from cluster.cli.main import as_a_command
from data_pipeline import InputError, RunError
from data_pipeline.core.errors import reason_of
from data_pipeline.core.storage import Location
from tests.support import firma
from tests.support.commands import ROOT, proofmill
from tests.support.jobs import SMALL, TWO_PHASE, column, run_here
from tests.support.models import tiny_model_folder
from trainers.training.history import read_history

TINY = [*SMALL, "train.max_steps=2", "model.width=16", "eval.max_new_tokens=2"]
HUNGRY = ["family=tests.support.hungry:Hungry", *SMALL, "train.max_steps=6"]
DAMAGES = {
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "empty": lambda file: file.write_bytes(b""),
    "flipped": lambda file: file.write_bytes((old := file.read_bytes())[:-2] + bytes([old[-2] ^ 1, old[-1]])),
    "removed": lambda file: file.unlink(),
}
OUT_OF_MEMORY = {
    "make_examples": "The machine ran out of memory, asked for 1.00 EiB more. Free some memory",
    "losses": f"The machine ran out of memory, asked for {1 << 60} bytes more. One example of ",
    "generate": f"The machine ran out of memory, asked for {1 << 60} bytes more. One row alone needs more",
}


@pytest.fixture(scope="module", params=["model.safetensors", "adapter_model.safetensors", "firma.safetensors"])
def trained(request, tmp_path_factory, group):
    """The recipe, its settings, the run, and the name of a file of its weights."""
    folder, recipe, settings = tmp_path_factory.mktemp("trained"), "demo/grounded", TINY
    if request.param != "model.safetensors":
        recipe, base = "demo/firma", f"model.name={firma.tiny_qwen(folder / 'qwen')}"
        settings = [*firma.SMALL, *firma.NO_DECODING, firma.AT_ONCE, "train.max_steps=1", base]
        settings += [
            "data.synthetic_rows=40",
            "eval.check_lean=false",
            "eval.round_trip=false",
            "eval.metrics=[exact]",
        ]
    run_here(recipe, folder / "run", group, *settings, until="train")
    return recipe, settings, folder / "run", request.param


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_weights_are_named_wherever_they_are_used(trained, tmp_path, group, damage):
    recipe, settings, whole, name = trained
    DAMAGES[damage]((run := shutil.copytree(whole, tmp_path / "run")) / "model" / name)
    for use in (
        lambda: generate(run, "Let x be a set."),
        lambda: run_here(recipe, run, group, *settings),
        lambda: run_here(recipe, tmp_path / "heir", group, *settings, f"model.init_from={run}"),
    ):
        with pytest.raises(InputError, match=f"^{run}/model/{name} is (damaged|missing)"):
            use()


def test_the_remedy_gives_the_same_weights_back(trained, tmp_path, group):
    recipe, settings, whole, name = trained
    shutil.rmtree((run := shutil.copytree(whole, tmp_path / "run")) / "model")
    run_here(recipe, run, group, *settings, until="train")
    assert (run / "model" / name).read_bytes() == (whole / "model" / name).read_bytes()


def test_a_damaged_pretrained_model_is_named(tmp_path, group):
    DAMAGES["cut"](file := tiny_model_folder(tmp_path / "bart", "bart") / "model.safetensors")
    with pytest.raises(InputError, match=f"^{file} is damaged"):
        run_here("demo/grounded", tmp_path / "run", group, *SMALL, f"model.name={file.parent}")


@pytest.mark.parametrize("method", OUT_OF_MEMORY)
def test_lack_of_memory_in_this_process(tmp_path, group, capfd, monkeypatch, method):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit, match=r"^1$"), as_a_command():
        run_here(TWO_PHASE, tmp_path / "run", group, *HUNGRY, f"model.hungry_in={method}")
    said = capfd.readouterr().err
    assert f"Error: {OUT_OF_MEMORY[method]}" in said.replace("Preparing shards: ", "")
    assert "Traceback" not in said


def test_a_gpus_lack_of_memory_is_told_from_the_machines():
    error = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of")
    assert reason_of(error).startswith("The GPU ran out of memory, asked for 2.00 GiB more.")
    assert reason_of(RunError("Lean is out of memory.")) == "Lean is out of memory."


@pytest.mark.slow
@pytest.mark.parametrize("method", OUT_OF_MEMORY)
def test_lack_of_memory_in_an_actor_or_a_training_worker(tmp_path, method, ray_address):
    words = [*HUNGRY, f"model.hungry_in={method}", f"output={tmp_path}/run", "wandb.mode=disabled"]
    words += [f"cluster.workers={1 + (method == 'losses')}", "cluster.device=cpu"]
    words += [f"cluster.address={ray_address}"]
    said = proofmill("run", TWO_PHASE, *words, expect=1, env=os.environ | {"PYTHONPATH": str(ROOT)}).stderr
    assert OUT_OF_MEMORY[method] in said
    assert said.count("out of memory") == 1


@pytest.mark.acceptance
def test_workers_start_again_when_one_runs_out_in_a_backward_pass(tmp_path, group, ray_address):
    keys = ["family=tests.support.hungry:Cramped", *SMALL, "train.max_steps=7", "train.zero_stage=3"]
    keys += ["train.micro_batch_size=2"]
    words = [*keys, "model.full_in=backward", "model.full_at=6", f"output={tmp_path}/run", "wandb.mode=disabled"]
    words += [
        "cluster.workers=2",
        "cluster.device=cpu",
        f"cluster.address={ray_address}",
        "cluster.max_restarts=0",
    ]
    said = proofmill("train", TWO_PHASE, *words, env=os.environ | {"PYTHONPATH": str(ROOT)}).stderr
    assert "Memory ran out. Micro-batches have at most " in said
    assert "Going on from the checkpoint of step 4." in said
    run_here(TWO_PHASE, tmp_path / "roomy", group, *keys, until="train")
    ours, roomy = (column(read_history(Location.of(tmp_path / name)), "loss") for name in ("run", "roomy"))
    assert ours == pytest.approx(roomy, rel=1e-5)
