"""Whole jobs at a tiny size, through the real stages in this process."""

import json

import pytest

from cluster import load_recipe
from tests.support.architectures import tiny_folder
from tests.support.commands import read_jsonl
from tests.support.jobs import SINGLE_RUNS, column, run_here
from tests.support.models import tiny, tiny_naturalproofs


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return tiny_naturalproofs(tmp_path_factory.mktemp("recipes") / "corpus.json")


@pytest.mark.parametrize("name", ["lm/smol", "lm/lora", "lm/full"])
def test_an_lm_recipe_runs(name, tmp_path, group):
    keys = ["data.path=synthetic", "data.synthetic_rows=60", "train.max_steps=2", "eval.max_new_tokens=3"]
    model = f"model.name={tiny_folder(tmp_path / 'base', 'qwen3')}"
    result = run_here(name, tmp_path / "run", group, model, *keys)
    assert list(result["comparisons"]["test"]["systems"]) == ["trained", "untrained", "copying"]
    assert (tmp_path / "run/model/adapter_config.json").exists() == (name != "lm/full")


@pytest.mark.parametrize(
    "name", [name for name in SINGLE_RUNS if load_recipe(name).family in ("grounded", "retriever")]
)
def test_a_recipe_runs(name, corpus, group):
    recipe, run = load_recipe(name), corpus.parent / name.replace("/", "-")
    scores = run_here(name, run, group, *tiny(name, corpus))["scores"]["test"]
    by_step = recipe.eval.task_name() == "next_step"
    names = [m for m in recipe.eval.metrics if not (by_step and m == "perplexity")]
    assert list(scores["metrics"]) == names + [f"{name}@4" for name in names] * by_step
    assert scores["groups" if by_step else "n"] == 6
    assert (run / "report.html").exists()
    assert (run / "retriever/model/training.json").exists() == bool(recipe.retriever.recipe)
    if recipe.family == "grounded":
        phases = ["denoising"] * 2 + ["proofs"] * 2 if recipe.model.denoise else ["proofs"] * 4
    else:
        phases = ["pairwise", "joint"] * (recipe.model.method == "dense")
    found = column(read_jsonl(run / "history.jsonl"), "phase") if phases else []
    assert (found if recipe.family == "grounded" else list(dict.fromkeys(found))) == phases
    if recipe.retriever.recipe and not by_step:
        ranked = column(read_jsonl(run / "retriever/eval/test/predictions.jsonl"), "prediction")
        given = column(read_jsonl(run / "eval/test/predictions.jsonl"), "given")
        assert given == [titles.splitlines()[: recipe.model.references] for titles in ranked]


@pytest.mark.slow
def test_t5_small_on_stacks_suggests_steps_and_reports_what_it_cannot_spell(tmp_path, group, corpora, capfd):
    data = f"data.path={corpora}/stacks/naturalproofs_stacks_rebuilt.json.gz"
    model = ["model.name=google-t5/t5-small", "model.passage_tokens=24", "model.target_tokens=24"]
    size = ["train.max_steps=1", "train.batch_size=2", "eval.limit=1", "eval.beams=2", "eval.max_new_tokens=3"]
    retriever = ["retriever.recipe=grounded/retriever-bm25"]
    result = run_here("grounded/next-step-retrieved", tmp_path / "run", group, data, *model, *size, *retriever)
    assert result["scores"]["test"]["groups"] == 1
    train = json.loads((tmp_path / "run/data.json").read_text())["splits"]["train"]
    assert train["notes"]["damaged_by_tokenizer"] >= train["lost_characters"]["\\"] > train["examples"] / 2
    assert "It loses these characters" in capfd.readouterr().err
