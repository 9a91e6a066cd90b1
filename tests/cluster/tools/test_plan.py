import json

import pytest

from benchmarks.speed.paper_sizes import QWEN_7B
from cluster.config.loading import load_recipe
from cluster.runtime.hardware import GIB
from cluster.tools.plan_text import plan_text
from cluster.tools.planning import make_plan
from data_pipeline import InputError
from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer
from tests.support.commands import read_jsonl
from tests.support.jobs import SMALL, TRANSLATION, TWO_PHASE, make_job, run_here
from tests.support.models import LLAMA_70B
from tests.support.peak import measure
from trainers.training import memory


def plan(recipe, *overrides, card="h100", gpus=1):
    return make_plan(load_recipe(recipe, overrides), card, gpus)


def prepare(recipe, output, group, *overrides):
    """The run's settings, and what its manifest says of the training split."""
    settings = [*SMALL, "data.synthetic_rows=160", *overrides]
    settings += ["data.test_rows=10", "data.valid_rows=10"] * (recipe in TRANSLATION)
    run_here(recipe, output, group, *settings, until="prepare")
    return settings, json.loads((output / "data.json").read_text())["splits"]["train"]


@pytest.mark.parametrize(
    "recipe", ["demo/grounded", "demo/retriever", "demo/firma", "demo/nmt", "demo/xlm", TWO_PHASE]
)
def test_a_prepared_run_is_counted_exactly(tmp_path, group, recipe):
    settings, train = prepare(recipe, tmp_path / "run", group, "train.epochs=1")
    found = plan(recipe, *settings, f"output={tmp_path}/run")
    job = make_job(tmp_path / "job", *settings, recipe=recipe)
    model = job.family.build_model(Tokenizer(job.tokenizer.fetch()))
    real = sum(p.numel() for name, p in model.named_parameters() if not name.startswith("table."))
    assert found["parameters"] == real
    assert found["steps"]["per_epoch"] == -(-train["examples"] // 8)
    assert bool(found["recipe"]["bytes"]["activations"]) == (recipe != TWO_PHASE)
    assert "The recipe's layout is the one recommended." in plan_text(found)


def test_the_steps_and_tokens_are_those_that_the_run_then_takes(tmp_path, group):
    """With no run folder, and then with one that has other data."""
    settings = ["demo/lm", "model.width=16", "model.vocabulary=300", "train.max_steps=1000000"]
    settings += ["model.target_steps=5", "train.batch_size=16", f"output={tmp_path}/run", "wandb.mode=disabled"]
    found = plan(*settings, "data.synthetic_rows=50")
    assert not list(tmp_path.iterdir())
    run_here(settings[0], tmp_path / "run", group, *settings[1:], "data.synthetic_rows=50", until="train")
    history, steps = read_jsonl(tmp_path / "run/history.jsonl"), found["steps"]
    assert (steps["most"], steps["chosen"]["epochs"]) == (len(history), 2)
    assert steps["tokens"] == pytest.approx(sum(line["tokens"] for line in history), abs=1)
    assert plan(*settings, "data.synthetic_rows=80")["steps"]["examples"] > steps["examples"]


@pytest.mark.parametrize(("recipe", "row"), [("demo/grounded", sum), ("demo/firma", sum), ("demo/unmt", max)])
def test_a_limit_of_tokens_is_planned_as_the_rows_that_it_lets_in(tmp_path, group, recipe, row):
    """FIRMA's prompt is not counted, and a row of UNMT has one side."""
    settings, train = prepare(recipe, tmp_path / "run", group)
    longest = row(train["tokens"][side]["max"] for side in ("source", "target"))
    by_tokens, by_rows, whole = (
        plan(recipe, *settings, f"output={tmp_path}/run", f"train.{limit}")["recipe"]["bytes"]["activations"]
        for limit in (f"micro_batch_tokens={3 * longest}", "micro_batch_size=3", "micro_batch_size=null")
    )
    assert by_tokens == by_rows < whole


def test_advice_follows_the_card_for_a_model_with_no_weights(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(QWEN_7B | {"num_hidden_layers": 4}))
    whole = ["firma/qwen-7b", f"model.name={tmp_path}", "model.quantization=none", "model.lora_rank=0"]
    large, small, none = (plan(*whole, card=card, gpus=8) for card in ("H100", "12", "2GB"))
    assert large["parameters"] == pytest.approx(2 * 152064 * 3584 + 4 * 233_057_792, rel=0.005)
    held = large["recipe"]["bytes"]
    assert (held["weights"], held["optimizer"]) == (2 * large["parameters"], round(12 * large["parameters"] / 8))
    assert held["gradients"] == round(4 * large["parameters"] / 8)  # summed in fp32
    assert large["checkpoint_bytes"] == 12 * large["parameters"]
    assert not large["recommended"]["activation_checkpointing"]
    assert small["recommended"]["micro_batch_size"] < large["recommended"]["micro_batch_size"]
    assert small["recommended"]["bytes"]["peak"] < 12 * GIB
    assert "No layout fits" in plan_text(none)


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "trained"), [("lm/full", 70_553_706_496), ("lm/lora", 207_093_760)])
def test_70_billion_parameters_are_laid_out_on_32_h100s(tmp_path, recipe, trained):
    """From config.json alone. A tokenizer beside it then gives the data's tokens, and so the time."""
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_70B))
    words = [recipe, f"model.name={tmp_path}", "data.path=synthetic", "data.synthetic_rows=100"]
    found = plan(*words, gpus=32)
    best, size = found["recommended"], 2 * found["parameters"]
    assert (found["trainable_parameters"], found["recipe"]["fits"], found["time"]) == (trained, False, None)
    assert (best["zero_stage"], best["offload_optimizer"], best["offload_parameters"]) == (3, False, False)
    assert [best["bytes"][part] for part in ("weights", "optimizer", "snapshot")] == [
        size / 32,
        *[12 * trained / 32] * 2,
    ]
    assert best["bytes"]["host"] < size / 16
    assert "Recommended: train.zero_stage=3" in plan_text(found)
    assert found["evaluation"] == {"precision": "bf16", "weight_bytes": size, "gpus": 3, "copies": 8, "fits": True}

    learn_tokenizer(tmp_path, [], 0)
    timed = plan(*words, gpus=32)
    # 6 FLOPs for each weight and token, or 4 if it is frozen. The embeddings and attention are small beside that.
    flops = (2 * size + 2 * trained) * timed["steps"]["tokens"]
    assert timed["time"]["seconds"] == pytest.approx(flops / (32 * 989e12 * 0.35), rel=0.05)
    assert "at 35% of each GPU's 989 TFLOPs" in plan_text(timed)


@pytest.mark.slow
def test_a_deep_model_is_sized_from_a_few_of_its_layers(monkeypatch):
    def activations():
        found = plan("demo/lm", "data.path=null", "model.layers=14", "train.activation_checkpointing=true")
        return [found[layout]["bytes"]["activations"] for layout in ("recipe", "recommended")]

    estimated = activations()
    monkeypatch.setattr(memory, "TRACED_DEPTHS", (14, 14))
    assert estimated == pytest.approx(activations(), rel=0.01)


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("demo/grounded", {"card": "h1000"}, "--card h1000"),
        ("demo/grounded", {"card": "nan"}, "--card nan"),
        ("demo/grounded", {"gpus": 64}, "such as 64"),
        ("grounded/retriever-bm25", {}, "trains nothing"),
    ],
)
def test_what_cannot_be_planned(recipe, options, message):
    with pytest.raises(InputError, match=message):
        plan(recipe, "data.path=synthetic", **options)


SCRATCH = ["demo/grounded", "data.synthetic_rows=300", "model.heads=8"]
LORA = ["demo/firma", "model.name=HuggingFaceTB/SmolLM2-135M-Instruct", "model.ablation=base_only"]


@pytest.mark.acceptance
@pytest.mark.parametrize(
    "words",
    [
        [*SCRATCH, "model.width=256", "model.layers=4"],
        [*SCRATCH, "model.width=512", "model.layers=6", "train.batch_size=4"],
        [*SCRATCH[:2], "model.name=facebook/bart-base", "train.batch_size=8"],
        [*LORA, "data.synthetic_rows=160", "train.batch_size=4"],
    ],
)
def test_the_peak_is_within_a_fifth_of_the_measured_one(tmp_path, words):
    print(words, found := measure(tmp_path, *words))
    assert found["peak"] == pytest.approx(found["measured"], rel=0.2)
