"""Choosing an engine, and whole evaluations through a server that takes vLLM's command line."""

import dataclasses
import json
import os
import re
import shutil
from collections import Counter

import psutil
import pytest
import torch
import transformers

import proofmill
from cluster.config.recipes import family_of
from cluster.stages import engines
from data_pipeline.core.errors import InputError, RunError
from data_pipeline.core.shards import map_in_process
from tests.support.architectures import tiny_folder
from tests.support.commands import read_jsonl, start, survivors, wait_until
from tests.support.jobs import run_here, shrunk, write_jsonl
from tests.support.services import vllm
from trainers.causal import serving
from trainers.contract.protocols import Site

NAME = f"vllm {vllm.VERSION}"


def through(*flags):
    return ["eval.engine=vllm", f"eval.vllm.command={vllm.command(*flags)}"]


def lines_of(run, name="test"):
    return read_jsonl(run / "eval" / name / "predictions.jsonl")


def small(folder, *overrides, **changes):
    """The keys of a run of a tiny Llama, with an adapter that changes what it writes."""
    model = tiny_folder(folder / "llama", "llama", **changes)
    rows = [
        {"source": f"{'∀ x, ' * (n % 5)}{n} + {n * n}?", "target": f"It is {n + n * n}.", "split": split}
        for n, split in enumerate(["train"] * 8 + ["valid"] + ["test"] * 6)
    ]
    keys = [f"model.name={model}", f"data.path={write_jsonl(folder / 'rows.jsonl', rows)}", "model.lora_rank=4"]
    keys += ["train.max_steps=2", "train.batch_size=4", "train.learning_rate=0.01", "train.warmup_share=0"]
    return [*keys, "eval.max_new_tokens=12", "eval.metrics=[exact]", *overrides]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, group):
    folder = tmp_path_factory.mktemp("engines")
    run_here("demo/lm", folder / "run", group, *small(folder))
    return folder / "run"


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {kind: tiny_folder(folder / kind, kind) for kind in ("llama", "gpt2", "t5")}


@pytest.mark.parametrize(
    ("kind", "keys", "reason", "is_refused"),
    [
        ("llama", [], None, False),
        ("llama", ["eval.precision=fp32", "model.lora_rank=0"], None, False),
        ("llama", ["eval.precision=fp32"], "merged copy", False),
        ("llama", ["model.quantization=4bit"], "copy of the 4-bit weights", False),
        ("gpt2", ["model.lora_rank=0"], "not known to serve a model of the type gpt2", False),
        ("gpt2", [], "not known to .* gpt2", True),
        ("llama", ["model.lora_rank=513"], "adapter of rank 513", True),
        ("t5", [], "no encoder-decoder", True),
        ("llama", ["eval.beams=2"], "eval.beams=2", True),
        ("llama", ["eval.metrics=[perplexity]"], "no perplexity", True),
        ("llama", ["eval.vllm.command=no-such-program"], "no-such-program is not installed", True),
        ("llama", ["eval.gpus=3"], r"It can be 1, 2, 4\.", True),
    ],
)
def test_auto_takes_vllm_only_where_it_fits(models, kind, keys, reason, is_refused):
    def chosen(engine, device="cuda"):
        keys_of_all = [f"model.name={models[kind]}", "eval.precision=bf16", through()[1]]
        recipe = shrunk("demo/lm", [*keys_of_all, f"eval.engine={engine}", *keys])
        return family_of(recipe).choose_engine(recipe.eval, None, None, Site(device, 4, on_a_gpu))

    def on_a_gpu(make_worker, tasks):
        with pytest.MonkeyPatch.context() as patch:
            card = dataclasses.make_dataclass("Card", ["total_memory"])(1 << 30)
            patch.setattr(torch.cuda, "get_device_properties", lambda _: card)
            return map_in_process(make_worker, tasks)

    assert "eval.gpus=3" in keys or not chosen("auto", "cpu").is_server
    assert (auto := chosen("auto")).name == ("transformers" if reason else NAME)
    assert re.search(reason or "Generating with vLLM 0.36.0", auto.note)
    if is_refused:
        with pytest.raises(InputError, match=f"eval.engine=vllm cannot be used.*{reason}"):
            chosen("vllm")
    else:
        assert chosen("vllm").name == NAME


def test_a_model_takes_the_fewest_gpus_that_hold_it_and_divide_its_heads():
    sizes = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
    qwen = transformers.Qwen2Config(**sizes, num_attention_heads=28, num_key_value_heads=4)  # 14.2 GiB in bf16

    def gpus(gib, most=8, is_half=True):
        return serving.gpus_for(qwen, is_half, gib << 30, most, None)

    assert [gpus(24), gpus(24, is_half=False), gpus(16), gpus(8)] == [1, 2, 2, 4]
    with pytest.raises(InputError, match=r"14\.2 GiB, which is over 70% of 4 GPUs"):
        gpus(4)
    with pytest.raises(InputError, match="of 2 GPUs"):
        gpus(8, most=3)


def test_the_built_in_engine_takes_the_fewest_gpus_that_hold_the_model(tmp_path):
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80, "vocab_size": 128256}
    transformers.LlamaConfig(**sizes, num_attention_heads=64, num_key_value_heads=8).save_pretrained(tmp_path)

    def gpus(*keys, name="demo/lm", device="cuda", most=8):
        keys += ("eval.engine=transformers",) * (name == "demo/lm")
        recipe = shrunk(name, [f"model.name={tmp_path}", "model.lora_rank=8", "eval.precision=bf16", *keys])
        site = Site(device, most, lambda *_: [80 << 30])
        return family_of(recipe).choose_engine(recipe.eval, None, None, site).workers

    assert gpus() == gpus(name="demo/firma") == 3  # 131 GiB
    assert [gpus("eval.precision=fp32"), gpus("model.quantization=4bit"), gpus("eval.gpus=4")] == [5, 1, 4]
    assert [gpus(most=2), gpus(device="cpu")] == [2, 1]
    with pytest.raises(InputError, match=r"eval\.gpus=4, and this job has at most 2 on one node"):
        gpus("eval.gpus=4", most=2)


def test_an_engine_that_cannot_work_is_refused_before_training(tmp_path, group):
    with pytest.raises(InputError, match="no-such-program is not installed"):
        run_here(
            "demo/lm",
            tmp_path / "run",
            group,
            *small(tmp_path, "eval.engine=vllm", "eval.vllm.command=no-such-program"),
        )
    assert not (tmp_path / "run").exists()


def test_a_server_that_dies_is_started_again_and_a_stored_command_is_never_run(run, tmp_path, monkeypatch):
    record = tmp_path / "record"
    keys = [*through("--script", "dies_once", "--record", record), "eval.precision=bf16", "eval.samples=2"]
    scores = proofmill.evaluate(run, keys)["scores"]
    for name in ("test", "test-baseline"):
        assert [(line["engine"], len(line["samples"])) for line in lines_of(run, name)] == [(NAME, 2)] * 6
        assert vllm.VERSION in scores[name]["metrics"]["exact"]["signature"]
    started = vllm.records(record)
    assert ["--enable-lora" in server["words"] for server in started] == [True, True, False]
    assert not any(psutil.pid_exists(server["pid"]) for server in started)
    keys = [server["environment"]["VLLM_API_KEY"].encode() for server in started]
    assert not [file for file in run.rglob("*") for key in keys if file.is_file() and key in file.read_bytes()]

    assert str(record) in "".join((run / "config.yaml").read_text().split())
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    with pytest.raises(InputError, match=r"eval\.vllm\.command=vllm is not installed"):
        proofmill.evaluate(run, ["eval.samples=1", "eval.vllm={timeout_seconds: 9}"])
    with pytest.raises(InputError, match=r"eval\.vllm\.command=vllm is not installed"):
        proofmill.generate(run, "1 + 1?", ["eval.engine=vllm"])
    assert proofmill.generate(run, "1 + 1?")
    assert len(vllm.records(record)) == 3
    proofmill.generate(run, "1 + 1?", through("--script", "works", "--record", record))
    assert not psutil.pid_exists(vllm.records(record)[3]["pid"])


@pytest.mark.slow
def test_auto_never_mixes_engines_in_an_evaluation_or_with_its_baseline(run, monkeypatch):
    """As when a job goes on, with the same keys, on a machine that has no vLLM."""
    keys, usual = [through("--script", "works")[1], "eval.precision=bf16"], engines.choose_engine

    def with_vllm(job, *others):
        forced = dataclasses.replace(job.recipe, eval=dataclasses.replace(job.recipe.eval, engine="vllm"))
        return usual(dataclasses.replace(job, recipe=forced), *others)

    with monkeypatch.context() as patch:
        patch.setattr(engines, "choose_engine", with_vllm)
        patch.setattr("cluster.stages.evaluate.in_order", None)  # it fails once all parts are written
        with pytest.raises(RunError):
            proofmill.evaluate(run, [*keys, "eval.baseline=false"])
    assert list(run.glob("eval/test/parts/*/*.jsonl"))
    proofmill.evaluate(run, [*keys, "eval.baseline=false"])
    with monkeypatch.context() as patch:
        patch.setattr(engines, "choose_engine", with_vllm)
        proofmill.evaluate(run, [*keys, "eval.baseline=true"])
        assert {line["engine"] for line in lines_of(run) + lines_of(run, "test-baseline")} == {"transformers"}
        proofmill.evaluate(run, [*keys, "eval.baseline=false", "eval.max_new_tokens=3"])
    with pytest.raises(InputError, match="its baseline would be with transformers"):
        proofmill.evaluate(run, [*keys, "eval.baseline=true"])


def assert_like_the_built_in_engine(run, keys, name):
    """Greedy replies are the same, with every kind of end; a sample follows from its seed and its row."""
    letters = Counter(letter for line in lines_of(run, "test-baseline") for letter in line["raw"][1:])
    stop = min(filter(str.isalnum, letters), key=letters.get)
    proofmill.evaluate(run, [f"eval.stop={json.dumps([stop])}", "eval.max_new_tokens=20"])
    expected = {split: lines_of(run, split) for split in ("test", "test-baseline")}
    assert {line["cut_off"] for lines in expected.values() for line in lines} == {True, False}
    assert expected["test"] != expected["test-baseline"]
    proofmill.evaluate(run, [*keys, "eval.samples=3", "eval.top_k=20", "eval.top_p=0.95"])
    for split, lines in expected.items():
        served = lines_of(run, split)
        assert [line | {"samples": []} for line in served] == [
            line | {"engine": name, "samples": []} for line in lines
        ]
    samples = {line["id"]: line["samples"] for line in lines_of(run)}
    assert len({sample["raw"] for own in samples.values() for sample in own}) > 12
    proofmill.evaluate(run, [*keys, "eval.samples=2", "eval.limit=2", "eval.baseline=false"])
    assert [line["samples"] == samples[line["id"]][:2] for line in lines_of(run, "test-limit-2")] == [True] * 2


@pytest.mark.slow
def test_llama_cpp_writes_what_the_built_in_engine_does(run):
    if not vllm.LLAMA_SERVER.exists():
        pytest.skip(f"{vllm.LLAMA_SERVER} is not installed; see .ci/run")
    assert_like_the_built_in_engine(run, through("--llama-server", vllm.LLAMA_SERVER), NAME)


@pytest.mark.acceptance
def test_vllm_writes_what_the_built_in_engine_does(tmp_path, group):
    if not (command := os.environ.get("PROOFMILL_VLLM")):
        pytest.skip("PROOFMILL_VLLM does not hold a value for eval.vllm.command")
    run_here("demo/lm", run := tmp_path / "run", group, *small(tmp_path, head_dim=32))
    keys = ["eval.engine=vllm", f"eval.vllm.command={command}"]
    assert_like_the_built_in_engine(run, keys, f"vllm {serving.installed_version(serving.VllmSettings(command))}")


@pytest.mark.slow
def test_a_killed_actor_or_driver_takes_its_server_along(run, tmp_path, ray_address):
    keys = through("--script", "is_stubborn", "--record", record := tmp_path / "record")
    keys += [f"cluster.address={ray_address}", "cluster.workers=2", "eval.gpus=2"]
    process = start("evaluate", run, *keys, "eval.precision=bf16")
    try:
        for number in (0, 1):
            wait_until(lambda n=number: record.exists() and record.read_text().count("\n") > n, process)
            server = psutil.Process(vllm.records(record)[number]["pid"])
            wait_until(lambda server=server: len(server.children()) == 2, process)
            family = [server, *server.children()]
            (process if number else server.parent()).kill()
            assert not survivors(family, 120)
    finally:
        if process.poll() is None:
            process.kill()
        process.communicate()
    # One actor had the places of both workers.
    assert [server["environment"]["OMP_NUM_THREADS"] for server in vllm.records(record)] == ["2", "2"]
