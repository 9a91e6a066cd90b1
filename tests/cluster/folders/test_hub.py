"""Models and datasets on a hub whose branches move, and which may be out of reach."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import transformers
import yaml
from safetensors.torch import load_file, save_file

from cluster import evaluate, generate, load_recipe, run, run_search, run_study
from cluster.tools.mirroring import fill_mirror
from cluster.tools.resolving import resolve
from data_pipeline import InputError
from data_pipeline.core.storage import Location
from tests.support import firma
from tests.support.architectures import tiny_model
from tests.support.commands import read_jsonl
from tests.support.jobs import column, write_jsonl
from tests.support.services.hub import local_hub
from trainers.modeling.pretrained import fetch_model
from trainers.modeling.process_state import no_hub_kernels

ADAPTER = [*firma.SMALL, *firma.NO_DECODING, firma.AT_ONCE, "data.synthetic_rows=40", "train.max_steps=2"]
ADAPTER += ["model.name=lab/model", "model.lora_rank=2", "eval.round_trip=false", "eval.check_lean=false"]
ADAPTER += ["eval.metrics=[exact]", "eval.limit=2", "wandb.mode=disabled"]
COPYING = ["data.path=lab/pairs", "eval.splits=[test]", "eval.metrics=[exact]", "wandb.mode=disabled"]
TEXT = "Every natural number n satisfies n + 0 = n."


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with local_hub(monkeypatch, tmp_path / "home") as hub:
        yield hub


def retrain(folder):
    """Other weights, with the first row of each matrix as it was."""
    tensors = load_file(folder / "model.safetensors")
    for tensor in (tensor for tensor in tensors.values() if tensor.ndim == 2):
        tensor[1:] *= -1
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def pairs(folder, word):
    folder.mkdir()
    for split, count in (("train", 8), ("validation", 2), ("test", 3)):
        rows = [{"source": f"{word} {split} {n}", "target": f"{split} {n * 7} {word}"} for n in range(count)]
        write_jsonl(folder / f"{split}.jsonl", rows)
    return folder


def stored(folder):
    return yaml.safe_load((folder / "config.yaml").read_text())


def losses(folder):
    return column(read_jsonl(folder / "history.jsonl"), "loss")


def words(folder):
    return {row["source"].split()[0] for row in read_jsonl(folder / "predictions.jsonl")}


def test_a_run_keeps_its_models_commit_when_the_branch_moves(tmp_path, hub):
    first = hub.push("lab/model", model := firma.tiny_qwen(tmp_path / "qwen"))
    run("demo/firma", [*ADAPTER, "output=whole"])
    written = generate("whole", TEXT)
    run("demo/firma", [*ADAPTER, "output=resumed"], "prepare")
    second = hub.push("lab/model", retrain(model))
    run("demo/firma", [*ADAPTER, "output=later"], "train")
    assert losses(tmp_path / "later") != losses(tmp_path / "whole")

    shutil.rmtree(tmp_path / "home/hub")  # as on another node
    hub.paths.clear()
    run("demo/firma", [*ADAPTER, "output=resumed"], "train")
    assert losses(tmp_path / "resumed") == losses(tmp_path / "whole")
    assert generate("whole", TEXT) == written != generate("later", TEXT)
    evaluate("resumed")
    predictions = (read_jsonl(tmp_path / name / "eval/test/predictions.jsonl") for name in ("resumed", "whole"))
    assert column(next(predictions), "prediction") == column(next(predictions), "prediction")
    assert not [path for path in hub.paths if "main" in path or path == "/api/models/lab/model"]
    assert [stored(tmp_path / name)["model"]["revision"] for name in ("resumed", "later")] == [first, second]
    with pytest.raises(InputError, match=f"model.revision is '{first}' there and '{second}' here"):
        run("demo/firma", [*ADAPTER, "output=whole", f"model.revision={second}"])
    run("demo/firma", [*ADAPTER, "output=heir", "model.init_from=whole"], "prepare")
    assert stored(tmp_path / "heir")["model"]["revision"] == first

    hub.stop()
    assert generate("whole", TEXT) == written


@pytest.mark.slow
def test_a_run_keeps_its_datasets_commit_and_new_data_has_its_own(tmp_path, hub):
    first = hub.push("lab/pairs", pairs(tmp_path / "old", "old"), "datasets")
    run("corpus/parallel", [*COPYING, "output=run"], "prepare")
    hub.push("lab/pairs", tmp_path / "old", "datasets", branch="v1")
    second = hub.push("lab/pairs", pairs(tmp_path / "new", "new"), "datasets")
    for name, more in (("run", []), ("later", []), ("tagged", ["data.revision=v1"])):
        run("corpus/parallel", [*COPYING, f"output={name}", *more])
    found = [
        (stored(tmp_path / name)["data"]["revision"], words(tmp_path / name / "eval/test"))
        for name in ("run", "later", "tagged")
    ]
    assert found == [(first, {"old"}), (second, {"new"}), (first, {"old"})]

    name, *_ = evaluate("run", [f"data.path={pairs(tmp_path / 'own', 'own')}"])["scores"]
    assert words(tmp_path / "run/eval" / name) == {"own"}
    hub.stop()
    for name, word in (("run", "old"), ("later", "new")):  # the cache holds both commits
        evaluate(name, ["eval.splits=[valid]"])
        assert words(tmp_path / name / "eval/valid") == {word}


@pytest.mark.slow
def test_the_workers_of_a_node_download_each_shard_once(tmp_path, hub):
    tiny_model("llama").save_pretrained(tmp_path / "base", max_shard_size=40_000)
    hub.push("lab/model", tmp_path / "base")
    with (
        no_hub_kernels(),
        ThreadPoolExecutor(4) as workers,
    ):  # the cache's locks are files, so threads meet as processes do
        list(workers.map(fetch_model, ["lab/model"] * 4))
    fetched = [path.rpartition("/")[2] for path in hub.downloads if path.endswith(".safetensors")]
    assert sorted(fetched) == sorted(file.name for file in tmp_path.glob("base/*.safetensors"))


def test_a_search_and_a_study_look_a_commit_up_once(tmp_path, hub):
    first = hub.push("lab/model", model := firma.tiny_qwen(tmp_path / "qwen"))
    space = ["search.space.train.learning_rate={log: [0.001, 0.1]}", "search.confirm_seeds=0", "output=search"]
    for count in (1, 2):
        run_search("demo/firma", [*ADAPTER, *space, f"search.trials={count}", "search.parallel=1"])
        section = {
            "seeds": list(range(count)),
            "variants": [{"name": "A"}, {"name": "B", "set": {"eval.batch_size": 1}}],
        }
        (tmp_path / "study.yaml").write_text(yaml.safe_dump({"extends": "demo/firma", "study": section}))
        run_study("study.yaml", [*ADAPTER, "output=study", "study.parallel=1"])
        hub.push("lab/model", retrain(model))
    runs = [file.parent for file in tmp_path.glob("s*/**/run.json")]
    assert [stored(folder)["model"]["revision"] for folder in runs] == [first] * 7
    assert load_recipe("search/best.yaml").model.revision == first


def test_a_mirror_serves_the_commit_that_a_run_began_with(tmp_path, hub, monkeypatch):
    first = hub.push("lab/model", model := firma.tiny_qwen(tmp_path / "qwen"))
    run("demo/firma", [*ADAPTER, "output=run"], "prepare")
    second = hub.push("lab/model", retrain(model))
    for output, commit in (("run", first), ("later", second)):
        filled = fill_mirror(resolve("demo/firma", [*ADAPTER, f"output={output}"]), Location.of("mirror"))
        assert [entry["commit"] for entry in filled["entries"]] == [commit]
    hub.stop()
    shutil.rmtree(tmp_path / "home/hub")
    monkeypatch.setenv("PROOFMILL_MIRROR", str(tmp_path / "mirror"))
    for output, commit in (("run", first), ("later", second)):
        run("demo/firma", [*ADAPTER, f"output={output}"], "train")
        assert stored(tmp_path / output)["model"]["revision"] == commit
    assert losses(tmp_path / "run") != losses(tmp_path / "later")


def test_an_adapter_is_not_used_on_a_base_folder_that_has_changed(tmp_path, hub):
    model = firma.tiny_qwen(tmp_path / "qwen")
    run("demo/firma", [*ADAPTER, "model.name=qwen", "output=run"], "train")
    retrain(model)
    heir = [*ADAPTER, "model.name=qwen", "output=heir", "model.init_from=run"]
    for use in (
        lambda: generate("run", TEXT),
        lambda: evaluate("run", ["data.path=synthetic"]),
        lambda: run("demo/firma", heir),
    ):
        with pytest.raises(
            InputError, match=r"model.name=.*qwen: its files are not those that .*run was trained on"
        ):
            use()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.revision=v9"], "model.name=lab/model: the hub has no revision v9 of this model"),
        ([f"model.revision={'0' * 40}"], "model.name=lab/model: the hub has no revision 0+ of this model"),
        (["model.name=lab/absent"], "no such file or folder, and no such model on the hub"),
        (["data.test_path=lab/absent"], "no such file or folder, and no such dataset on the hub"),
        (
            ["model.name=qwen", "model.revision=v1"],
            "model.revision=v1: model.name=.*qwen is not loaded from the hub",
        ),
        (["data.revision=v1"], "data.revision=v1: data.path=synthetic is not a dataset on the hub"),
        (["model.name=lab/pickled"], "no safetensors weights"),
    ],
)
def test_what_the_hub_lacks_is_named(tmp_path, hub, overrides, message):
    hub.push("lab/model", model := firma.tiny_qwen(tmp_path / "qwen"))
    (model / "model.safetensors").rename(model / "pytorch_model.bin")
    hub.push("lab/pickled", model)
    with pytest.raises(InputError, match=message):
        run("demo/firma", [*ADAPTER, "output=run", *overrides])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["model.name=lab/other"],
        ["data.test_path=lab/pairs"],
        ["data.test_path=lab/pairs", f"data.test_revision={'0' * 40}"],
    ],
)
def test_a_hub_out_of_reach_is_named_also_when_a_part_of_the_model_is_cached(tmp_path, hub, overrides):
    hub.push("lab/model", firma.tiny_qwen(tmp_path / "qwen"))
    transformers.AutoTokenizer.from_pretrained("lab/model")
    hub.stop()
    with pytest.raises(
        InputError, match=f"^{[*overrides, 'model.name=lab/model'][0]}: the hub at {hub.url} cannot be reached"
    ):
        run("demo/firma", [*ADAPTER, "output=run", *overrides])


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
def test_a_model_gets_no_code_from_the_hub_whatever_its_files_ask_for(tmp_path, hub, monkeypatch, key):
    from transformers.integrations import hub_kernels

    config = firma.tiny_qwen(tmp_path / "qwen") / "config.json"
    asked = {key: "kernels-community/flash-attn2", "auto_map": {"AutoModelForCausalLM": "own.Model"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | asked))
    (tmp_path / "qwen/own.py").write_text("raise SystemExit")
    hub.push("lab/model", tmp_path / "qwen")
    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    # On a CPU it finds no kernel to swap in, so what shows is that it was never asked to.
    asked, plain = [], transformers.PreTrainedModel.set_use_kernels
    monkeypatch.setattr(
        transformers.PreTrainedModel,
        "set_use_kernels",
        lambda self, use, *a, **k: (asked.append(use), plain(self, use, *a, **k)),
    )
    run("demo/firma", [*ADAPTER, "output=run"])
    assert set(asked) == {False}
    # What bitsandbytes, some quantizers and RWKV call, whatever transformers is told.
    with no_hub_kernels():
        for get_kernel in (sys.modules["kernels"].get_kernel, hub_kernels.get_kernel):
            with pytest.raises(InputError, match="no remote code is run"):
                get_kernel("kernels-community/activation", version=1)
    assert not [path for path in hub.paths if "kernels" in path or path.endswith(".py")]
