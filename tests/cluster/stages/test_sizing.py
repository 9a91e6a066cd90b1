"""A model that cannot fit is refused before its weights are downloaded, with a layout that would do."""

import json
import os
import re

import pytest

from cluster.cli.main import app
from cluster.config.loading import load_recipe
from cluster.folders.run import RunFolder
from cluster.runtime.hardware import GIB, Hardware, memory_of_this_node
from cluster.stages.sizing import Sizer, check_fit
from data_pipeline import InputError
from tests.support.models import LLAMA_70B
from tests.support.services.hub import local_hub

# 3.8 billion parameters: 7 GiB in bf16, and 64 GiB with gradients and optimizer.
SHALLOW = LLAMA_70B | {"num_hidden_layers": 2}
LARGE = "extends: lm/full\nmodel: {name: lab/large}\n"
STUDY = LARGE + "study: {variants: [{name: small, set: {model.name: lab/small}}, {name: large}]}"
SEARCH = LARGE + "search: {space: {train.weight_decay: {choice: [0.0, 0.1]}}}"


def model(folder, config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def gpus(count, card, host=1000):
    return Hardware("cuda", count, count, card * GIB, host * GIB)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "hardware", "said"),
    [
        ([], gpus(8, 24), None),
        ([], gpus(1, 65), None),  # it may well run out of memory, but that is not certain
        ([], gpus(1, 40), r"It fits 1 GPU of 40.0 GiB, with 63.9 GiB of main .*, the fewest are \d+ GPUs"),
        ([], gpus(1, 40, host=8), r"The fewest that would do are \d+ GPUs of 40.0 GiB: cluster.workers="),
        (["train.zero_stage=0"], gpus(8, 40), r"Set train.zero_stage=2"),
        (["train.offload_optimizer=true"], gpus(1, 40, host=32), "63.9 GiB of main memory for each GPU"),
        ([], gpus(2, 4), "No number of GPUs would do"),
        (["model.baseline=true", "eval.precision=fp32"], gpus(1, 12), "be evaluated .* set eval.precision=bf16"),
    ],
)
def test_only_what_is_certain_is_refused_and_the_advice_fits(tmp_path, keys, hardware, said):
    words = [f"model.name={model(tmp_path, SHALLOW)}", "model.window=256", *keys]
    if not said:
        return check_fit(load_recipe("lm/full", words), "evaluate", lambda: hardware)
    with pytest.raises(InputError, match=said) as raised:
        check_fit(load_recipe("lm/full", words), "evaluate", lambda: hardware)
    for advice in re.findall(r"(?: (?:train|cluster)\.\w+=\w+)+", str(raised.value)):
        advised = load_recipe("lm/full", [*words, *advice.split()])
        assert Sizer(advised, hardware).fit(advised.train, advised.cluster.workers or hardware.workers).fits


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        ["run", "run.yaml"],
        ["train", "run.yaml"],
        ["search", "search.yaml"],
        ["study", "study.yaml"],
        ["submit", "run.yaml", "--via=slurm", "--gpus-per-node=2", "--card=a100-80", "--write=job"],
    ],
    ids=lambda words: words[0],
)
def test_no_weights_are_asked_of_the_hub(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    for name, text in (("run", LARGE), ("study", STUDY), ("search", SEARCH)):
        (tmp_path / f"{name}.yaml").write_text(text)
    with local_hub(monkeypatch, tmp_path / "home") as hub:
        for name, layers in (("small", {"hidden_size": 64}), ("large", {"intermediate_size": 1 << 24})):
            (model(tmp_path / name, SHALLOW | layers) / "model.safetensors").write_text("never read")
            hub.push(f"lab/{name}", tmp_path / name)
        with pytest.raises(InputError, match=r"lab/large, with 827.\d billion parameters, cannot be trained on"):
            app([*words, "data.path=synthetic"], standalone_mode=False)
    assert not [path for path in hub.paths if "safetensors" in path]
    assert not [*tmp_path.glob("runs/*/*"), *tmp_path.glob("job")]


@pytest.mark.slow
def test_a_trained_run_needs_no_room_for_training(tmp_path):
    keys = [f"model.name={model(tmp_path / 'base', SHALLOW)}", "data.path=synthetic", f"output={tmp_path}/run"]
    words = ["submit", "evaluate", "lm/full", *keys, "--via=slurm", "--gpus-per-node=1", "--card=a100-40"]
    with pytest.raises(InputError, match="cannot be trained"):
        app([*words, f"--write={tmp_path}/job"], standalone_mode=False)
    (tmp_path / "run/model").mkdir(parents=True)
    (tmp_path / "run/model/training.json").write_text("{}")
    app([*words, f"--write={tmp_path}/job"], standalone_mode=False)
    assert (tmp_path / "job").exists()


@pytest.mark.slow
def test_what_is_offloaded_must_fit_a_pod(tmp_path, monkeypatch):
    keys = [f"model.name={model(tmp_path, SHALLOW)}", "data.path=synthetic", "output=s3://bucket/run"]
    keys += ["cluster.workers=1", "train.zero_stage=3", "train.offload_optimizer=true"]
    monkeypatch.setattr(RunFolder, "is_trained", lambda _: False)  # there is no bucket to ask
    with pytest.raises(InputError, match=r"main memory for each GPU, which has 64.0 GiB.* unless --template"):
        app(["submit", "lm/full", *keys, "--via=kuberay", f"--write={tmp_path}/job"], standalone_mode=False)


def test_a_small_run_is_not_sized():
    check_fit(load_recipe("demo/lm"), "evaluate", hardware=None)


@pytest.mark.parametrize(("printed", "card"), [("40960\n81559", 81559 << 20), ("[N/A]", float("inf"))])
def test_a_nodes_largest_card_counts(tmp_path, monkeypatch, printed, card):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{printed}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert memory_of_this_node()[0] == card
