"""NMT, UNMT and XLM on the real loop."""

import functools
import itertools

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from benchmarks.jobs import on_workers, run, with_layout
from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from tests.support.jobs import column, make_job
from trainers.contract.phase import Step
from trainers.training.batches import TurnOrder
from trainers.training.history import read_history
from trainers.translation.starting import start_decoders
from trainers.translation.unsupervised import languages

pytestmark = pytest.mark.usefixtures("shared_cache")

SMALL = [
    *("data.synthetic_rows=200", "data.valid_rows=7", "data.test_rows=7", "model.width=16"),
    *("train.batch_size=8", "train.max_steps=12", "train.warmup_steps=2", "train.validate_every=5"),
]
PHASES = {
    "nmt": {"translation": 12},
    "unmt": {"denoising": 4, "back_translation": 8},
    "xlm": {"masked": 3, "denoising": 3, "back_translation": 6},
}
LSTM = "model.architecture=lstm"


def job_of(method, output, *overrides):
    return make_job(output, *overrides, recipe=f"demo/{method}", base=SMALL)


def weights(job):
    return load_file((job.output / "model/model.safetensors").fetch())


@pytest.mark.parametrize("method", PHASES)
def test_a_demo_resumes_exactly_at_and_after_a_change_of_phase(method, tmp_path, group):
    whole = run(unbroken := job_of(method, tmp_path / "whole"), group)
    assert {name: len(list(steps)) for name, steps in itertools.groupby(column(whole, "phase"))} == PHASES[method]
    job = job_of(method, tmp_path / "broken")
    for stop in (2, 3, 4, 7, None)[3 * (method == "nmt") :]:
        history = run(job, group, stop)
    for key in ("loss", "valid_loss", "learning_rate"):
        assert column(history, key) == column(whole, key)
    torch.testing.assert_close(weights(job), weights(unbroken), rtol=0, atol=0)
    [[dollar]] = Tokenizer(job.tokenizer.fetch()).encode(["$"])
    assert weights(job)[f"heads.{int(method != 'nmt')}.bias"][dollar] < -19  # Mizar has none
    assert ("valid_perplexity" in whole[-1], whole[-1].get("judge")) == (
        (True, None) if method == "nmt" else (False, "bleu_gap")
    )


@pytest.mark.parametrize("more", [(), (LSTM,)])
def test_fixed_embeddings_train_in_bf16(tmp_path, group, more):
    history = run(job_of("unmt", tmp_path / "run", "train.precision=bf16", "train.max_steps=3", *more), group)
    assert column(history, "phase") == ["denoising", "back_translation", "back_translation"]


@pytest.mark.slow
def test_the_demos_have_the_same_losses_on_two_workers(tmp_path, group):
    """Each batch is in one language, so every step of UNMT and XLM leaves one decoder without rows."""
    cases = [(method, stage, ()) for method in PHASES for stage in (2, 3)] + [("unmt", 3, (LSTM,)), ("xlm", 0, ())]
    jobs = [
        with_layout(job_of(method, tmp_path / str(n), *more), zero_stage=stage, micro_batch_size=3)
        for n, (method, stage, more) in enumerate(cases)
    ]
    on_workers(2, tmp_path, [functools.partial(run, job) for job in jobs])
    for (method, _, more), job in zip(cases, jobs, strict=True):
        alone = run(job_of(method, tmp_path / f"{method}{len(more)}", *more), group)
        for key in ("loss", "valid_loss"):
            assert column(read_history(job.output), key) == pytest.approx(column(alone, key), abs=1e-4)


def test_unsupervised_training_rows_are_disjoint_halves(tmp_path):
    pairs = {row["id"]: row for row in Shards(job_of("nmt", tmp_path / "nmt").train)}
    job = job_of("unmt", tmp_path / "unmt")
    rows = list(Shards(job.train))
    assert sorted(column(rows, "id")) == sorted(pairs)
    for row in rows:
        kept = {key for key in ("source", "source_ids", "reference", "target_ids") if row[key]}
        assert kept in ({"source", "source_ids"}, {"reference", "target_ids"})
        assert all(row[key] == pairs[row["id"]][key] for key in kept)
    assert 0.4 < languages(Shards(job.train)).mean() < 0.6
    assert all(row["source_ids"] and row["target_ids"] for row in Shards(job.valid))


def test_languages_take_turns_whatever_their_sizes():
    groups = np.array([0] * 3 + [1] * 10)
    order = TurnOrder(groups, np.arange(13), 2, (0,))
    batches = [order.batch(n) for n in range(order.steps_per_epoch)]
    assert [set(groups[batch]) for batch in batches] == [{0}, {1}] * 5
    assert sorted(np.concatenate(batches[1::2])) == list(range(3, 13))


def test_fasttexts_embeddings_stay_fixed_and_know_their_neighbours(tmp_path, group):
    more = ("data.synthetic_rows=1500", "train.max_steps=6", LSTM)
    run(job := job_of("unmt", tmp_path / "run", *more), group)
    run(brief := job_of("unmt", tmp_path / "brief", *more, "train.max_steps=1"), group)
    table, tokenizer = weights(job)["embeddings"], Tokenizer(job.tokenizer.fetch())
    assert torch.equal(table, weights(brief)["embeddings"])
    numbers, points = (table[ids] for ids in tokenizer.encode(["i j k m n", "p q x y z"]))
    among = (numbers @ numbers.T).fill_diagonal_(0).sum() / 20
    assert among > (numbers @ points.T).mean() + 0.1


def test_xlms_decoders_start_as_its_encoder_once(tmp_path, group):
    job = job_of("xlm", tmp_path / "run", "model.shared_layers=0")
    model = job.family.build_model(Tokenizer(job.tokenizer.fetch()))
    encoder, step = model.encoder.layers.state_dict(), Step("denoising", 0, {}, None, group.device, (0,), group)

    def copied():
        states = [decoder.layers.state_dict() for decoder in model.decoders]
        return all(torch.equal(state[name], weight) for state in states for name, weight in encoder.items())

    assert not copied()
    start_decoders(model, step)
    assert copied()
    encoder["0.feed_forward.1.bias"] += 1
    start_decoders(model, step)
    assert not copied()


@pytest.mark.parametrize(("select_on", "gap"), [("aligned", 1), ("round_trip", 0)])
def test_a_model_that_copies_is_perfect_on_a_round_trip_only(tmp_path, group, monkeypatch, select_on, gap):
    monkeypatch.setattr("trainers.translation.unsupervised.translated", lambda model, sentences, writes: sentences)
    job = job_of("unmt", tmp_path / "run", f"model.unsupervised.select_on={select_on}")
    rows, phase = Shards(job.valid).rows(range(7)), job.family.phases()[-1]
    step = Step(phase.name, 0, {"bleu_gap": 0}, Tokenizer(job.tokenizer.fetch()), group.device, (0,), group)
    rows = phase.rewrite(rows, step)
    assert job.family.counts(rows, step) == {"bleu_gap": 14}
    total = job.family.losses(job.family.build_model(step.tokenizer), rows, step)["bleu_gap"].item()
    assert total / 14 == pytest.approx(gap, abs=0.25 * gap + 1e-6)
