"""FIRMA's losses and weights, through the real loop and the real Lean."""

import dataclasses
import shutil

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

from benchmarks.jobs import run
from data_pipeline import InputError
from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from tests.support.firma import AT_ONCE, NO_DECODING, built, firma_job, target_logits, tasks_of, tiny_qwen
from tests.support.jobs import column
from trainers import Step
from trainers.firma import losses
from trainers.firma.settings import PARTS, FirmaDecoding
from trainers.firma.validity import ValidityHead
from trainers.firma.writers import StatementWriter
from trainers.training.checkpoints.reader import Checkpoint
from trainers.training.predictor import Predictor

pytestmark = pytest.mark.usefixtures("shared_cache")

WEIGHTS = {"translation": 0.4, "round_trip": 0.3, "complexity": 0.15, "validity": 0.15}


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return tiny_qwen(tmp_path_factory.mktemp("models") / "qwen")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, qwen, group):
    settings = [f"model.name={qwen}", AT_ONCE, "model.decode_every=3", "train.batch_size=2"]
    job = firma_job(
        tmp_path_factory.mktemp("firma") / "run", *settings, "train.learning_rate=0.005", "train.validate_rows=4"
    )
    return job, run(job, group)


def predictor(job, **decoding):
    return Predictor(job.family, job.output / "model", "cpu", "fp32", FirmaDecoding(max_new_tokens=12, **decoding))


def as_trained(job):
    """The model of the last checkpoint, which never went through `save_model`."""
    model = built(job)
    with Checkpoint((job.output / "checkpoints").children()[-1]) as checkpoint:
        checkpoint.load_weights(model)
    return model


def step_of(job, group, model, weights, number=1):
    return Step("level-4", number, weights, Tokenizer(job.tokenizer.fetch()), group.device, (0,), group, model)


def test_each_loss_is_logged_and_weighted_as_in_the_paper(trained):
    _, history = trained
    assert [list(line["losses"]) for line in history] == [
        list(WEIGHTS) if line["step"] in (1, 4) else ["translation", "complexity"] for line in history
    ]
    for line in history:
        assert line["loss"] == pytest.approx(sum(WEIGHTS[name] * loss for name, loss in line["losses"].items()))
    assert history[-1]["valid_loss"] == history[-1]["valid_losses"]["translation"]
    assert column(history, "examples") == [2] * 4


@pytest.mark.parametrize("kind", ["distance", "cross_entropy"])
def test_each_loss_gives_each_part_a_gradient(trained, group, kind):
    job, model = trained[0], as_trained(trained[0])
    settings = dataclasses.replace(job.family.settings, round_trip=kind)
    step = step_of(job, group, model, WEIGHTS)
    with torch.no_grad():
        rows = job.family.phases()[0].rewrite(Shards(job.train).rows([0]), step)
    assert sorted(row["kind"] for row in rows) == ["round_trip"] * 2 + ["translation"] * 2 + ["validity"]
    parameters = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    head = {name for name in parameters if name.startswith("validity.")}
    before_the_router = (
        "structure.enter",
        "structure.sym",
        "structure.tree",
        "structure.sem",
        "structure.router.l",
    )
    expected = {
        "translation": set(parameters) - head,
        "round_trip": set(parameters) - head,
        "complexity": {name for name in parameters if name.startswith(before_the_router)},
        "validity": set(parameters),
    }
    for name, loss in losses.losses(model, rows, step, settings).items():
        gradients = torch.autograd.grad(loss, list(parameters.values()), retain_graph=True, materialize_grads=True)
        assert {key for key, found in zip(parameters, gradients, strict=True) if found.any()} == expected[name]


@pytest.mark.parametrize("part", PARTS)
def test_after_training_switching_off_a_part_changes_the_logits_at_generation(trained, part):
    def first_logits(**decoding):
        loaded, seen = predictor(trained[0], **decoding), []
        with loaded.model.language.lm_head.register_forward_hook(lambda *call: seen.append(call[2])):
            loaded.generate(Shards(trained[0].valid).rows([1]))
        return seen[0]

    assert torch.equal(whole := first_logits(), first_logits())
    assert not torch.allclose(whole, first_logits(without=[part]), atol=1e-4)


@torch.no_grad()
def test_a_saved_and_reloaded_model_writes_the_same(trained, qwen):
    job, model, loaded = trained[0], as_trained(trained[0]), predictor(trained[0])
    sources = [row["source"] for row in Shards(job.valid).rows(range(6))]
    texts = [
        [
            reply.text
            for reply in StatementWriter(m, loaded.tokenizer, job.family.settings, loaded.decoding)(*request)
        ]
        for m in (model, loaded.model, built(job))
        for request in [("formalize", sources)]
    ]
    assert texts[0] == texts[1] != texts[2]
    tasks = tasks_of(job)
    assert torch.allclose(target_logits(loaded.model, tasks)[0], target_logits(model, tasks)[0], atol=1e-3)
    assert loaded.model.chances([[1, 2, 3]]) == model.chances([[1, 2, 3]])

    folder, ids = (job.output / "model").fetch(), torch.arange(20)[None]
    assert all("lora" in key for key in load_file(folder / "adapter_model.safetensors"))
    adapted = peft.PeftModel.from_pretrained(transformers.AutoModelForCausalLM.from_pretrained(qwen), folder)
    assert torch.allclose(adapted(ids).logits, model.language(ids).logits, atol=1e-5)


def test_an_adapter_is_not_put_on_other_weights(trained, qwen, tmp_path):
    family, other = trained[0].family, shutil.copytree(qwen, tmp_path / "other")
    moved = type(family)(dataclasses.replace(family.settings, name=str(other)))
    moved.check(FirmaDecoding(), (trained[0].output / "model").fetch())
    rescaled = type(family)(dataclasses.replace(family.settings, lora_alpha=8.0))
    with pytest.raises(InputError, match=r"model.lora_alpha is 32.0 there and 8.0 here"):
        rescaled.check(FirmaDecoding(), (trained[0].output / "model").fetch())
    changed = transformers.AutoModelForCausalLM.from_pretrained(qwen).requires_grad_(False)
    changed.model.layers[0].mlp.up_proj.weight.mul_(1.01)
    changed.save_pretrained(other)
    with pytest.raises(InputError, match="does not have the weights"):
        moved.check(FirmaDecoding(), (trained[0].output / "model").fetch())


def test_a_weight_of_zero_costs_no_decoding_no_lean_and_no_head(tmp_path, group):
    job = firma_job(tmp_path / "run", *NO_DECODING, "model.weights.complexity=0")
    phase, model = job.family.phases()[0], built(job)
    assert (phase.decodes, model.validity, list(phase.weights)) == (False, None, ["translation"])

    def rows(weights):
        step = step_of(job, group, model if len(weights) > 1 else None, dict.fromkeys(weights, 1.0))
        verdicts = job.family.verdicts if "validity" in weights else None
        with torch.no_grad():
            found = losses.sequences(Shards(job.train).rows([0]), step, job.family.settings, verdicts)
        return sorted(row["kind"] for row in found)

    assert rows(["translation"]) == ["translation"] * 2
    assert rows(["translation", "round_trip"]) == ["round_trip"] * 2 + ["translation"] * 2
    assert rows(["translation", "validity"]) == ["translation"] * 2 + ["validity"]


def test_validity_is_learnt_where_the_reference_passes_and_the_unchecked_fails(tmp_path, group):
    job = firma_job(tmp_path / "run", "model.lean.level=typecheck")
    step = step_of(job, group, None, {"validity": 1.0})
    row = losses.sequences(Shards(job.train).rows([0]), step, job.family.settings, None)[0]
    core, of_mathlib = step.tokenizer.encode(["theorem thm : 1 = 1", "theorem thm : Real.sqrt 1 = 1"])

    def labels(reference):
        pair = row | {"task": row["task"]._replace(direction="formalize", target=reference)}
        return [
            found["passed"] for found in losses._judged([pair] * 2, [core, of_mathlib], step, job.family.verdicts)
        ]

    assert (labels(core), labels(of_mathlib)) == ([True, False], [])


def test_the_head_learns_leans_verdicts_and_the_model_raises_what_it_predicts(tmp_path, group):
    job = firma_job(tmp_path / "run")
    model, step = built(job), step_of(job, group, None, {"validity": 1.0})
    pairs = Shards(job.train).rows(range(48))
    whole = [[*pair["informalize"]["tokens"], step.tokenizer.eos_id] for pair in pairs]
    translations = losses.sequences(pairs, step, job.family.settings, None)
    formal = [row for row in translations if row["task"].direction == "formalize"]
    [stray] = step.tokenizer.encode(["]"])
    broken = [[*row["task"].target[:-3], *stray, *row["task"].target[-3:]] for row in formal]
    rows = losses._judged(formal, broken, step, job.family.verdicts)
    assert [row["passed"] for row in rows] == [False] * 48

    def descend(parameters, steps, rate):
        optimizer = torch.optim.Adam(parameters, rate)
        for _ in range(steps):
            optimizer.zero_grad()
            losses.losses(model, rows[:32], step, job.family.settings)["validity"].backward()
            optimizer.step()

    def odds_of_the_stray():
        logits, _ = target_logits(model, [row["task"] for row in rows[32:]])
        return logits.softmax(dim=1)[:, stray].mean().item()

    descend(model.validity.parameters(), 30, 0.02)
    assert max(model.chances(broken[32:])) < 0.5 < min(model.chances(whole[32:]))
    before = odds_of_the_stray()
    descend(model.language.lm_head.parameters(), 10, 0.05)
    assert odds_of_the_stray() < before


def test_the_head_reads_each_text_by_itself():
    torch.manual_seed(0)
    head, texts = ValidityHead(4, 8), [torch.randn(length, 4) for length in (3, 1, 5)]
    together, _ = head(torch.cat(texts), [3, 1, 5])
    assert torch.allclose(together, torch.cat([head(text, [len(text)])[0] for text in texts]), atol=1e-6)
    assert head(torch.zeros(0, 4), [])[0].shape == (0,)


def test_padding_that_is_the_end_token_masks_no_end(tmp_path, group, qwen):
    job = firma_job(tmp_path / "run", f"model.name={qwen}", *NO_DECODING)
    model, step = built(job), step_of(job, group, None, {"translation": 1.0})
    model._padding = end = step.tokenizer.eos_id
    tasks = [task._replace(target=[*range(n), end]) for task, n in zip(tasks_of(job), (3, 6), strict=False)]
    rows = [{"kind": "translation", "task": t, "level": 1, "target_tokens": len(t.target)} for t in tasks]
    assert job.family.counts(rows, step) == {"translation": 11}
    alone = [job.family.losses(model, [row], step)["translation"].item() for row in rows]
    assert job.family.losses(model, rows, step)["translation"].item() == pytest.approx(sum(alone), rel=1e-5)
    assert len(target_logits(model, tasks)[0]) == 11


@pytest.mark.parametrize("weights", [[], NO_DECODING], ids=["four losses", "no decoding"])
def test_an_adapter_learns_the_same_on_zero_3(tmp_path, group, qwen, weights):
    """With no activation checkpointing, nothing before FIRMA's layers needs a gradient."""
    settings = [
        f"model.name={qwen}",
        AT_ONCE,
        "train.batch_size=2",
        "train.max_steps=3",
        "train.validate_rows=2",
        *weights,
    ]
    plain, sharded = (
        run(firma_job(tmp_path / str(stage), *settings, f"train.zero_stage={stage}"), group) for stage in (0, 3)
    )
    for key in ("loss", "gradient_norm"):
        assert column(sharded, key) == pytest.approx(column(plain, key), rel=1e-4)


def test_qlora_learns_the_same_on_a_cpu_with_avx512_bf16(tmp_path, group, qwen, monkeypatch):
    settings = [f"model.name={qwen}", "model.quantization=4bit", AT_ONCE, *NO_DECODING]
    settings += ["train.max_steps=2", "train.batch_size=2", "train.validate_rows=2"]
    histories = []
    for present in (False, True):
        monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda present=present: present)
        histories.append(run(firma_job(tmp_path / str(present), *settings), group))
    for key in ("loss", "gradient_norm"):
        assert column(histories[1], key) == column(histories[0], key)
