"""Every family takes a step of each phase, and decodes, on a simulated GPU, beside the same on a CPU."""

import dataclasses
import itertools
import re

import pytest
import torch

from benchmarks.jobs import run, training_job
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from tests.support.architectures import tiny_folder
from tests.support.devices.simulated import GPU, simulated_gpus
from tests.support.devices.waits import counting_waits
from tests.support.jobs import shrunk
from trainers.contract.phase import Step
from trainers.modeling import encoder_decoder
from trainers.modeling.hardware import cast
from trainers.training.group import Group
from trainers.training.job import MODEL
from trainers.training.loop import wanted_losses

CPU = torch.device("cpu")
SMALL = ["model.width=16", "model.layers=1"]
TWO_HEADS = [*SMALL, "model.heads=2"]
SENTENCES = ["data.valid_rows=4", "data.test_rows=4"]
NO_LEAN = ["eval.check_lean=false", "eval.round_trip=false", "model.lean.level=parse"]
MODELS = {
    "lm": ["demo/lm", "model.name={qwen3}", "eval.samples=1", "eval.metrics=[perplexity]"],
    "lm, BART": ["demo/lm", "model.name={bart}", "model.lora_rank=0", "eval.beams=2"],
    "lm, T5": ["demo/lm", "model.name={t5}"],
    "grounded": ["demo/grounded", *TWO_HEADS, "model.denoise=true", "eval.constrain=corpus"],
    "retriever": ["demo/retriever", *TWO_HEADS, "train.max_steps=2", "train.batch_size=4"],
    "FIRMA": ["demo/firma", *TWO_HEADS, *NO_LEAN, "model.curriculum.levels=[4]", "eval.samples=0"],
    "NMT": ["demo/nmt", *SMALL, *SENTENCES],
    "UNMT": ["demo/unmt", *TWO_HEADS, *SENTENCES],
    "XLM": ["demo/xlm", *TWO_HEADS, *SENTENCES],
}
CASES = [pytest.param(name, marks=[pytest.mark.slow] * (name not in ("lm", "grounded"))) for name in MODELS]


@pytest.fixture(scope="module", params=CASES)
def job(request, tmp_path_factory):
    folder, (recipe, *keys) = tmp_path_factory.mktemp("family"), MODELS[request.param]
    kinds = {kind: tiny_folder(folder / kind, kind) for kind in re.findall(r"{(\w+)}", str(keys))}
    keys = [key.format(**kinds) for key in ["data.synthetic_rows=60", *keys]]
    recipe = shrunk(recipe, keys + ["eval.max_new_tokens=4"] * (request.param != "retriever"))
    return training_job(recipe, Location.of(folder / "run")), recipe


def placed(job, device, precision):
    """Its family and model there."""
    job, _ = job
    torch.manual_seed(0)
    tokenizer = Tokenizer(job.tokenizer.fetch())
    family = dataclasses.replace(job.family, device=str(device), precision=precision, trained=job.output / MODEL)
    model = job.family.build_model(tokenizer)
    for parameter in model.parameters():
        if not parameter.any():  # an adapter or a gate would hide what lies behind it
            parameter.data.normal_(std=0.05)
    return family, cast(model, device, precision), tokenizer


def steps(job, device, precision, rewritten):
    """Each phase's losses, gradient and waits. The first call fills `rewritten`, so all learn from one text."""
    (family, model, tokenizer), examples = placed(job, device, precision), Shards(job[0].train)
    for phase in family.phases():
        rows, group = examples.rows(range(2)), Group(0, 1, device)
        step = Step(
            phase.name, 1, wanted_losses(phase), tokenizer, device, (0,), group, model, rows.copy, examples
        )
        with torch.no_grad():
            if phase.begin:
                phase.begin(model.eval(), step)
            if phase.rewrite and phase.name not in rewritten:
                rewritten[phase.name] = phase.rewrite(rows, step)
        model.train().zero_grad()
        with counting_waits() as waits:
            losses = torch.stack(list(family.losses(model, rewritten.get(phase.name, rows), step).values()))
            losses.sum().backward()
        gradient = torch.cat([p.grad.flatten().cpu().float() for p in model.parameters() if p.grad is not None])
        yield losses.detach().cpu(), gradient, waits


@pytest.fixture(autouse=True)
def _short_steps(monkeypatch):
    monkeypatch.setattr("trainers.firma.losses.LONGEST_TRANSLATION", 0.1)
    monkeypatch.setattr("trainers.translation.unsupervised.LENGTH_RATIO", 0)


def test_a_step_in_bf16_follows_fp32_on_a_cpu_and_never_waits(job):
    with simulated_gpus():
        found = list(steps(job, GPU, "bf16", rewritten := {}))
    for (losses, gradient, waits), expected in zip(found, steps(job, CPU, "fp32", rewritten), strict=True):
        assert not waits
        assert losses.all()
        torch.testing.assert_close(losses, expected[0], rtol=0.02, atol=0)
        assert (gradient - expected[1]).norm() < 0.1 * expected[1].norm()


def predictions(job, device, precision):
    (family, model, tokenizer), (job, recipe) = placed(job, device, precision), job
    model.shots = []
    with torch.no_grad():
        return family.predict(model.eval(), Shards(job.test).rows(range(2)), tokenizer, recipe.eval)


def test_decoding_gives_what_a_cpu_does(job, group):
    if job[1].family == "retriever":  # it reads which pages its saved model knows
        run(job[0], group)
        job[0].family.build_index(job[0].output / MODEL, "cpu", lambda make, tasks: list(map(make(), tasks)))
    expected = predictions(job, CPU, "fp32")
    with simulated_gpus():
        found = [predictions(job, GPU, precision) for precision in ("fp32", "bf16")]
    for exact, rounded, right in zip(*(itertools.chain(*lines) for lines in (*found, expected)), strict=True):
        assert exact["prediction"] == right["prediction"]
        assert rounded.get("nll", 0) == pytest.approx(right.get("nll", 0), rel=0.02)


@pytest.mark.parametrize("job", ["grounded"], indirect=True)
def test_positions_that_are_left_on_the_cpu_or_copied_with_a_wait_are_caught(job, monkeypatch):
    positions = encoder_decoder.positions
    with simulated_gpus():
        monkeypatch.setattr(encoder_decoder, "positions", lambda places, device: positions(places, CPU).to(device))
        assert len(next(steps(job, GPU, "fp32", {}))[2]) == 2
        monkeypatch.setattr(encoder_decoder, "positions", lambda places, _: positions(places, CPU))
        with pytest.raises(RuntimeError, match="same device"):
            next(steps(job, GPU, "fp32", {}))
