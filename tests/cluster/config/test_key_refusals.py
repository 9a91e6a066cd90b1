"""A key with no effect is refused wherever a user can set it, and what is no mistake passes."""

import json
import shutil

import pytest
import yaml

import cluster
from cluster.config.loading import load_recipe
from cluster.config.recipes import built_in_recipes
from cluster.tools.resolving import resolve
from data_pipeline.core.errors import InputError
from tests.support.jobs import run_here

IN_EVERY_RECIPE = [
    "model.name",
    "train.max_steps",
    "train.batch_size",
    "train.zero_stage",
    "train.checkpoint_every",
]


@pytest.mark.parametrize(
    ("recipe", "key", "why"),
    [
        ("demo/nmt", "eval.samples=5", "draws no samples"),
        ("demo/nmt", "eval.samples=3", "draws no samples"),
        ("demo/nmt", "model.heads=4", "lstm"),
        ("demo/nmt", "model.unsupervised.shuffle=3", "model.method is nmt"),
        ("demo/grounded", "eval.samples=5", "next_step"),
        ("demo/grounded", "eval.length_penalty=0.5", "eval.beams is 1"),
        ("demo/retriever", "eval.beams=4", "writes no text"),
        ("grounded/fid-gold", "model.width=64", "facebook/bart-base"),
        ("grounded/retriever-bm25", "train.learning_rate=0.1", "trains nothing"),
        ("demo/retrieved", "retriever.train.tf32=true retriever.train.precision=bf16", "fp32"),
        ("demo/firma", "model.lora_rank=4", "no adapter"),
    ],
)
def test_the_message_names_the_key_and_why(recipe, key, why, tmp_path):
    message = rf"{key.split()[0]} has no effect: .*{why}"
    with pytest.raises(InputError, match=message):
        load_recipe(recipe, key.split())
    written = {name: yaml.safe_load(value) for name, value in (item.split("=") for item in key.split())}
    (file := tmp_path / "mine.yaml").write_text(yaml.safe_dump({"extends": recipe, **written}))
    if key != "eval.samples=3":  # a file may spell the defaults out
        with pytest.raises(InputError, match=f"mine.yaml: {message}"):
            load_recipe(file)


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in_recipes())
def test_a_built_in_recipe_passes_and_so_does_its_resolved_form(name, tmp_path):
    resolved = resolve(name, [])
    (file := tmp_path / "resolved.yaml").write_text(resolved.yaml)
    assert resolve(str(file), []).recipes == resolved.recipes


@pytest.mark.parametrize("name", ["grounded/retriever-bm25", "firma/bfs-prover", "corpus/parallel"])
def test_a_model_that_trains_nothing_takes_the_keys_of_every_recipe(name):
    keys = [f"{key}=2" for key in IN_EVERY_RECIPE if (key, name) != ("model.name", "corpus/parallel")]
    more = ["seed=1", "cluster.workers=2", "cluster.address=auto", "eval.limit=2", "wandb.mode=disabled"]
    assert load_recipe(name, [*keys, *more]).train.max_steps == 2


def test_a_change_to_a_resolved_recipe_is_checked(tmp_path):
    document = resolve("demo/retriever", []).document
    document["eval"]["max_new_tokens"] += 1
    (file := tmp_path / "mine.yaml").write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"eval\.max_new_tokens=65 has no effect"):
        load_recipe(file)


def test_a_search_or_a_study_needs_one_run_that_uses_the_key(tmp_path):
    space = ["search.space.model.heads={choice: [2, 4]}", f"output={tmp_path}"]
    with pytest.raises(InputError, match=r"search\.space: model\.heads has no effect"):
        resolve("demo/nmt", space)
    resolve("demo/nmt", [*space, "search.space.model.architecture={choice: [lstm, transformer]}"])
    resolve("demo/study", ["model.titles_only=true"])  # the closed book alone has no use for it
    with pytest.raises(InputError, match=r"eval\.samples=5 has no effect"):
        resolve("demo/study", ["eval.samples=5"])


def test_a_trained_run_refuses_them_too_and_its_config_is_a_recipe(group, tmp_path):
    run_here("demo/retriever", run := tmp_path / "run", group, "model.method=bm25", "data.synthetic_rows=60")
    with pytest.raises(InputError, match=r"eval\.beams=4 has no effect"):
        cluster.evaluate(run, ["eval.beams=4"])
    with pytest.raises(InputError, match=r"eval\.limit=4 has no effect: `generate` scores nothing"):
        cluster.generate(run, "A group.", ["eval.limit=4"])
    copy = shutil.copy(run / "config.yaml", tmp_path / "copy.yaml")
    assert load_recipe(copy, ["output=elsewhere"]).train.learning_rate == 2e-3
    stored = yaml.safe_load(copy.read_text())
    del stored["unused"]  # as release 0.1.0 wrote it
    (run / "config.yaml").write_text(yaml.safe_dump(stored))
    assert load_recipe(run / "config.yaml", ["output=elsewhere"]).train.learning_rate == 2e-3
