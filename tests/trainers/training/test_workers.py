"""The loop on several processes, with no Ray."""

import dataclasses
import functools
import itertools
from types import SimpleNamespace

import pytest
import torch
from deepspeed.utils import safe_get_full_fp32_param
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from benchmarks.jobs import cut_to, on_workers, run, with_layout
from data_pipeline import InputError
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from tests.support.architectures import tiny_folder, tiny_model
from tests.support.firma import AT_ONCE, target_logits, tasks_of, tiny_qwen
from tests.support.jobs import TWO_PHASE, column, make_job
from tests.support.models import tiny, tiny_naturalproofs
from trainers.contract.settings import TrainSettings
from trainers.grounded import Grounded
from trainers.modeling import output_layer
from trainers.modeling.deferred import deferring_weights
from trainers.modeling.linear import FEWEST_WEIGHTS
from trainers.modeling.pretrained import load_pretrained
from trainers.training.engine import Engine
from trainers.training.history import read_history
from trainers.training.predictor import Predictor

pytestmark = pytest.mark.slow

DEMO = ["train.max_steps=20", "train.validate_every=10"]


def test_the_demo_is_the_same_on_1_and_2_workers_and_on_every_zero_stage(tmp_path, group):
    jobs = {
        (workers, stage): make_job(tmp_path / f"{workers}-{stage}", f"train.zero_stage={stage}", base=DEMO)
        for workers, stage in itertools.product((1, 2), range(4))
    }
    for stage in range(4):
        run(jobs[1, stage], group)
    on_workers(2, tmp_path, [functools.partial(run, jobs[2, stage]) for stage in range(4)])
    expected = read_history(jobs[1, 0].output)
    for job in jobs.values():
        history = read_history(job.output)
        for key in ("loss", "valid_loss"):
            assert column(history, key) == pytest.approx(column(expected, key), rel=1e-4)
        assert history[0]["gradient_norm"] == pytest.approx(expected[0]["gradient_norm"], rel=1e-5)

    plain, sharded = (AutoModelForSeq2SeqLM.from_pretrained(tmp_path / name / "model") for name in ("1-0", "2-3"))
    ids = torch.arange(2, 30)[None]
    assert {k: v.shape for k, v in sharded.state_dict().items()} == {
        k: v.shape for k, v in plain.state_dict().items()
    }
    assert torch.allclose(
        sharded(ids, decoder_input_ids=ids).logits, plain(ids, decoder_input_ids=ids).logits, atol=1e-5
    )
    rows = Shards(jobs[1, 0].valid).rows(range(16))
    texts = [
        Predictor(jobs[key].family, jobs[key].output / "model", "cpu", "fp32", Grounded.Decoding(1, 20)).generate(
            rows
        )
        for key in ((1, 0), (2, 3))
    ]
    assert texts[0] == texts[1]
    assert all(texts[0])


def read_uneven_shares(folder, group):
    """3 divides few of these tensors, and a share of a layer's experts ends within an expert."""
    expected = AutoModelForCausalLM.from_pretrained(folder).state_dict()
    with deferring_weights():
        model = load_pretrained(AutoModelForCausalLM, folder)
    engine = Engine(model, SimpleNamespace(losses=None), TrainSettings(zero_stage=3), group)
    for name, parameter in model.named_parameters():
        assert torch.equal(safe_get_full_fp32_param(parameter), expected[name])
    engine.close()


def test_phases_and_remainders_on_3_workers(tmp_path, group):
    # 56 training rows in batches of 9 leave 2 for 3 workers. There are 7 validation rows, and then 1.
    settings = ["train.batch_size=9", "train.micro_batch_size=2", "model.first_steps=7", "train.max_steps=12"]
    jobs = [
        dataclasses.replace(
            make_job(tmp_path / f"{stage}", *settings, f"train.zero_stage={stage}", recipe=TWO_PHASE),
            valid_limit=limit,
        )
        for stage, limit in ((0, None), (1, 1), (2, None), (3, 1))
    ]
    tiny_model("mixtral").save_pretrained(tmp_path / "experts")
    reading = functools.partial(read_uneven_shares, tmp_path / "experts")
    on_workers(3, tmp_path, [reading, *(functools.partial(run, job) for job in jobs)])
    for job in jobs:
        alone = run(with_layout(dataclasses.replace(job, output=job.output / "alone"), zero_stage=0), group)
        history = read_history(job.output)
        assert 2 in column(history, "examples")
        for key in ("loss", "valid_loss", "examples", "tokens"):
            assert column(history, key) == pytest.approx(column(alone, key), rel=1e-4)


def lose_a_share(job, group):
    if group.leads:
        (job.output / "checkpoints/step-00000012/rank-00001.safetensors").remove()
    group.barrier()


def test_a_run_moves_between_worker_counts_and_survives_a_lost_share(tmp_path, group):
    expected = run(make_job(tmp_path / "unbroken"), group)
    job = make_job(tmp_path / "moved", "train.checkpoint_every=3")
    run(job, group, stop_at=5)
    offloaded = with_layout(job, offload_optimizer=True, micro_batch_size=3)
    on_workers(
        2,
        tmp_path,
        [
            functools.partial(run, with_layout(job, zero_stage=3), stop_at=12),
            functools.partial(lose_a_share, job),
            functools.partial(run, offloaded, stop_at=15),
        ],
    )
    assert column(run(job, group), "loss") == pytest.approx(column(expected, "loss"), rel=1e-4)


def test_a_run_begun_on_2_workers_ends_on_1_and_the_reverse(tmp_path, group):
    expected = column(run(make_job(tmp_path / "unbroken"), group), "loss")
    shrinking, growing = (
        [make_job(tmp_path / f"{way}-{stage}", f"train.zero_stage={stage}") for stage in (2, 3)] for way in "ab"
    )
    for job in growing:
        run(job, group, stop_at=9)
    begun = [functools.partial(run, job, stop_at=9) for job in shrinking]
    on_workers(2, tmp_path, [*begun, *(functools.partial(run, job) for job in growing)])
    for job in shrinking:
        run(job, group)
    for job in (*shrinking, *growing):
        losses = column(read_history(job.output), "loss")
        print(job.output.name, max(abs(ours - theirs) for ours, theirs in zip(losses, expected, strict=True)))
        assert losses == pytest.approx(expected, abs=1e-4)


def test_phases_in_bf16_go_on_across_the_stages_that_hold_whole_gradients(tmp_path, group):
    whole, job = (make_job(tmp_path / name, "train.precision=bf16", recipe=TWO_PHASE) for name in ("a", "b"))
    stops = ((0, 2), (1, 7), (1, 12), (0, None))
    on_workers(
        2, tmp_path, [functools.partial(run, with_layout(job, zero_stage=n), stop_at=at) for n, at in stops]
    )
    assert column(read_history(job.output), "loss") == pytest.approx(column(run(whole, group), "loss"), rel=0.01)


def run_on_own_disk(job, group):
    own = dataclasses.replace(job, output=Location.of(f"{job.output}-{group.rank}"))
    with pytest.raises(InputError, match=r"output=.* is not shared: worker 1"):
        run(own, group)


def test_an_output_that_workers_do_not_share_is_refused_before_step_1(tmp_path):
    on_workers(2, tmp_path, [functools.partial(run_on_own_disk, make_job(tmp_path / "run"))])
    assert not list(tmp_path.glob("run-*/*"))


@pytest.mark.parametrize("recipe", ["grounded/retriever", "grounded/fid-gold-denoise"])
def test_negatives_and_noise_do_not_depend_on_the_workers(tmp_path, group, recipe):
    size = [
        *tiny(recipe, tiny_naturalproofs(tmp_path / "corpus.json")),
        "model.dropout=0",
        "train.max_steps=8",
        "train.learning_rate=0.003",
    ]
    alone = run(make_job(tmp_path / "alone", recipe=recipe, base=size), group)
    layouts = (["train.zero_stage=2"], ["train.zero_stage=3", "train.micro_batch_size=1"])
    jobs = [make_job(tmp_path / f"{n}", *layout, recipe=recipe, base=size) for n, layout in enumerate(layouts)]
    on_workers(2, tmp_path, [functools.partial(run, job) for job in jobs])
    for job in jobs:
        for key in ("loss", "gradient_norm", "valid_loss"):
            assert column(read_history(job.output), key) == pytest.approx(column(alone, key), rel=1e-3)


def with_few_logits_at_once(group):
    """On worker 0 alone, as where the others have fewer tokens."""
    if group.leads:
        output_layer.LOGITS_AT_ONCE["cpu"] = 5000


def test_firma_is_the_same_on_1_and_2_workers_in_full_and_with_lora(tmp_path, group):
    demo = ["data.synthetic_rows=160", "train.max_steps=10", "train.batch_size=4", "model.decode_every=2"]
    lora = [f"model.name={tiny_qwen(tmp_path / 'qwen')}", AT_ONCE, "train.max_steps=3", "train.validate_rows=3"]
    # With 3 sequences in a micro-batch, one worker's has no round trip and no verdict where the other's does.
    sharded = ["train.zero_stage=3", "train.micro_batch_size=3", "train.activation_checkpointing=true"]
    cases = [([], []), ([AT_ONCE, "train.max_steps=3"], sharded), (lora, sharded)]
    pairs = [
        [
            make_job(tmp_path / f"{number}-{name}", *common, *layout, recipe="demo/firma", base=demo)
            for name, layout in (("alone", []), ("shared", own))
        ]
        for number, (common, own) in enumerate(cases)
    ]
    on_workers(2, tmp_path, [with_few_logits_at_once, *(functools.partial(run, shared) for _, shared in pairs)])
    for alone, shared in pairs:
        expected, history = run(alone, group), read_history(shared.output)
        assert column(history, "phase") == column(expected, "phase")
        for ours, theirs in zip(history, expected, strict=True):
            assert ours["losses"] == pytest.approx(theirs["losses"], rel=1e-4)
        assert len(history[0]["losses"]) == 4
        logits = [
            target_logits(
                Predictor(job.family, job.output / "model", "cpu", "fp32", job.family.Decoding()).model,
                tasks_of(job),
            )
            for job in (alone, shared)
        ]
        # Adam turns the rounding of a gradient near 0 into a whole step, so a few logits stray further.
        assert (logits[0][0] - logits[1][0]).norm() < 2e-3 * logits[0][0].norm()


def test_lm_is_the_same_on_1_and_2_workers_with_sharded_weights_or_faster_layers(tmp_path, group):
    """ZeRO 3 runs the libraries' own linear layers. The other stages run ours, as these are wide enough."""
    base = tiny_folder(tmp_path / "base", "gemma3_text", intermediate_size=FEWEST_WEIGHTS // 32)
    small = [f"model.name={base}", "data.synthetic_rows=40", "train.batch_size=6", "train.max_steps=3"]
    # The workers' rows differ in length and in what they share, and an epoch's last batch leaves one idle.
    layouts = [["train.zero_stage=0"], *([f"train.zero_stage={n}", "train.micro_batch_size=2"] for n in (2, 3))]
    layouts[-1].append("train.offload_parameters=true")
    alone, *shared = (
        cut_to(make_job(tmp_path / str(n) / "run", *layout, recipe="demo/lm", base=small), range(7))
        for n, layout in enumerate(layouts)
    )
    on_workers(2, tmp_path, [with_few_logits_at_once, *(functools.partial(run, job) for job in shared)])
    expected = run(alone, group)
    for job in shared:
        for key in ("loss", "gradient_norm", "valid_loss"):
            assert column(read_history(job.output), key) == pytest.approx(column(expected, key), rel=1e-4)
