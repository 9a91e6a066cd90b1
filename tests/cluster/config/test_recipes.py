import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cluster.config.loading import load_recipe
from cluster.config.recipes import build_recipe, to_yaml
from cluster.config.settings import ClusterSettings
from cluster.folders.run import RunFolder
from cluster.key_reference import key_reference
from cluster.runtime.placement import place
from data_pipeline import InputError
from tests.support.commands import ROOT, proofmill, proofmill_json
from tests.support.jobs import SINGLE_RUNS


@pytest.mark.parametrize("name", SINGLE_RUNS)
def test_a_printed_recipe_loads_as_itself(tmp_path, name):
    (tmp_path / "copy.yaml").write_text(to_yaml(load_recipe(name)))
    assert load_recipe(tmp_path / "copy.yaml") == load_recipe(name)


@given(st.text(st.sampled_from("a1${}\\:# '\"\n-é"), min_size=1))
def test_any_text_survives_being_stored(text):
    recipe = load_recipe("demo/grounded")
    recipe.data.path = recipe.data.columns["source"] = text
    assert build_recipe([("", yaml.safe_load(to_yaml(recipe)))], []) == recipe


def test_the_papers_settings_are_the_defaults():
    recipe = load_recipe("grounded/fid-gold")
    model, train = recipe.model, recipe.train
    assert (model.name, model.references, model.passage_tokens, model.target_tokens) == (
        "facebook/bart-base",
        8,
        200,
        500,
    )
    assert (train.batch_size, train.learning_rate, train.clip_norm, train.max_steps) == (16, 2e-5, 1.0, 500_000)
    assert (recipe.eval.beams, load_recipe("grounded/closed-book").model.references) == (20, 0)


def test_recipes_extend_each_other_and_overrides_come_last(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: demo/grounded\nseed: 3\ndata: {columns: {source: s}}\neval:\n")
    (tmp_path / "mine.yaml").write_text(
        "\ufeffextends: base.yaml\ntrain:\n  learning_rate: 1e-4\n  max_steps: 7\n"
    )
    overrides = ["train.max_steps=9", "data.columns.target=007", "data.path=a: b #c", "eval.splits=valid,test"]
    recipe = load_recipe(
        tmp_path / "mine.yaml", [*overrides, "data.extra_train=[{path: more.csv}]", "train.clip_norm=null"]
    )
    assert (recipe.seed, recipe.model.width, recipe.train.learning_rate, recipe.train.max_steps) == (
        3,
        64,
        1e-4,
        9,
    )
    assert (recipe.data.columns, recipe.data.path) == ({"source": "s", "target": "007"}, "a: b #c")
    assert (recipe.output, recipe.eval.splits, recipe.train.clip_norm) == ("runs/mine", ["valid", "test"], None)
    assert recipe.data.extra_train[0].path == "more.csv"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.max_step=3", r"Unknown key train.max_step. Did you mean train.max_steps\?"),
        ("trian.max_steps=3", r"Did you mean train.max_steps\?"),
        ("learning_rate=3", r"Did you mean train.learning_rate\?"),
        ("model.refrences=3", r"Did you mean model.references\?"),
        ("data.extra_train=[{pth: a}]", "Unknown key data.extra_train.pth"),
        ("seed.a=1", "seed"),
        ("train=3", "train: this is a section"),
        ("train.max_steps=many", "train.max_steps: .*'many'"),
        ("train.max_steps=2.5", "train.max_steps"),
        ("train.max_steps=", "train.max_steps"),
        ("train.max_steps=0", "train.max_steps=0: must be at least 1"),
        ("train.learning_rate=.nan", "must be a finite number"),
        ("train.zero_stage=4", "train.zero_stage=4"),
        ("wandb.mode=live", "wandb.mode: .*online"),
        ("cluster.workers=3", "train.batch_size=32 cannot be shared evenly by 3 workers"),
        ("eval.metrics=ref_f2", r"Did you mean ref_f1\?"),
        ("eval.splits=dev", "eval.splits: 'dev'"),
        ("eval.splits=[", "not valid YAML"),
        ("family=gronded", r"Did you mean grounded\?"),
        ("family=json:loads", "not a subclass"),
        ("family=absent.module:Family", "No module named 'absent'"),
        ("seed=${nothing}", "seed: .*nothing"),
        ("seed", "not an override"),
    ],
)
def test_a_mistaken_override_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("demo/grounded", [override])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("extends: a.yaml", "leads back"),
        ("extends: demo/gronded", r"Did you mean demo/grounded\?"),
        ("train:\n  epoch: 3", r"a.yaml: Unknown key train.epoch. Did you mean train.epochs\?"),
        ("seed: 1\nseed: 2", "line 2: .*duplicate key"),
        ("seed: [1\n", "not valid YAML"),
        ("- seed", "must hold keys and values"),
        ("3", "a.yaml"),
    ],
)
def test_a_mistaken_file_is_named(tmp_path, content, message):
    (tmp_path / "a.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    "arguments", [["--help"], ["recipes"], *(["config", f"demo/{name}"] for name in ("retrieved", "firma", "nmt"))]
)
def test_quick_commands_load_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "proofmill", *arguments]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "omegaconf" in imported
    assert not imported & {"torch", "ray", "transformers", "pyarrow", "wandb"}


def test_commands_print_json_and_mistakes_exit_2():
    assert proofmill_json("config", "demo/grounded", "seed=4")["seed"] == 4
    assert "grounded/fid-gold" in [recipe["name"] for recipe in proofmill_json("recipes")["recipes"]]
    assert (
        proofmill("config", "demo/grounded", "sed=4", expect=2).stderr
        == "Error: Unknown key sed. Did you mean seed?\n"
    )


def test_placement():
    nodes = [{"CPU": 8, "GPU": 0}, {"CPU": 16, "GPU": 4}, {"CPU": 2, "GPU": 4}]
    found = place(ClusterSettings(workers=6), nodes, private=False)
    assert (found.workers, found.device, found.gpus) == (6, "cuda", 1)
    assert place(ClusterSettings(), [{"CPU": 32, "GPU": 8}], private=True).threads == 4
    assert place(ClusterSettings(workers=3), [{"CPU": 2}], private=True).cpus == 0.5
    with pytest.raises(InputError, match=r"cluster\.workers=7: each needs 1 CPU and 1 GPU.*hold 6 at most"):
        place(ClusterSettings(workers=7), nodes, private=False)
    with pytest.raises(InputError, match="has no GPU"):
        place(ClusterSettings(device="cuda"), [{"CPU": 2}], private=True)


def test_the_key_reference_is_current():
    assert (ROOT / "docs/keys.md").read_text() == key_reference()


def test_a_stored_run_opens_whatever_it_holds_for_another_familys_key(tmp_path):
    stored = yaml.safe_load(to_yaml(recipe := load_recipe("demo/grounded", [f"output={tmp_path}"])))
    (run := RunFolder(str(tmp_path))).begin(recipe, {})
    stored["eval"] |= {"n_best": 2, "lean": {"timeout_seconds": 7.0}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored))
    assert run.recipe() == recipe
    with pytest.raises(InputError, match="a key of the family translation"):
        run.recipe(["eval.n_best=2"])
