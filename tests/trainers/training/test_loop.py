import dataclasses
import json
import shutil
import threading
from contextlib import nullcontext

import pytest
import torch
from pyarrow import fs
from safetensors.torch import load_file

from benchmarks.jobs import run, with_layout
from data_pipeline import InputError, RunError
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from tests.support import jobs
from tests.support.jobs import TWO_PHASE, column, write_jsonl
from tests.support.two_phase import TwoPhase
from trainers import Phase
from trainers.training.batches import BatchOrder, tokens_of

pytestmark = pytest.mark.usefixtures("group", "shared_cache")


def make_job(output, *overrides, recipe="demo/grounded"):
    shape = [] if recipe == TWO_PHASE else ["model.width=16", "model.layers=1", "model.heads=2"]
    return jobs.make_job(output, *shape, *overrides, recipe=recipe)


def tensors(output, step):
    return load_file(output / f"checkpoints/step-{step:08d}/rank-00000.safetensors")


def kept_steps(output):
    return sorted(int(folder.name[5:]) for folder in output.glob("checkpoints/step-*"))


@pytest.fixture(scope="module")
def plain_pytorch(tmp_path_factory):
    """The demo's losses and gradient norms from a loop with no DeepSpeed, accumulation or checkpoints."""
    from trainers.grounded.model import token_losses

    job = make_job(tmp_path_factory.mktemp("plain") / "run")
    tokenizer, data = Tokenizer(job.tokenizer.fetch()), Shards(job.train)
    torch.manual_seed(0)
    model = job.family.build_model(tokenizer)
    optimizer, order = torch.optim.Adam(model.parameters()), BatchOrder(data.lengths(), 8, (0, 0))
    losses, norms = [], []
    for index in range(20):
        optimizer.param_groups[0]["lr"] = 2e-3 * ((index + 1) / 3 if index < 3 else 1 - (index - 3) / 17)
        loss = token_losses(model, data.rows(order.batch(index)), tokenizer).mean()
        optimizer.zero_grad()
        loss.backward()
        norms.append(float(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)))
        optimizer.step()
        losses.append(loss.item())
    return losses, norms


@pytest.mark.parametrize(
    "layout",
    [
        "zero_stage=0",
        "zero_stage=1 micro_batch_size=1",
        "zero_stage=2 micro_batch_size=3",
        "zero_stage=2 micro_batch_tokens=200 tf32=true",
        pytest.param("zero_stage=2 compile=true", marks=pytest.mark.slow),
        "zero_stage=2 micro_batch_size=3 offload_optimizer=true",
        "zero_stage=3 micro_batch_size=4 activation_checkpointing=true",
        "zero_stage=3 offload_optimizer=true offload_parameters=true",
    ],
)
def test_no_layout_changes_the_losses_or_the_gradients(tmp_path, group, plain_pytorch, monkeypatch, layout):
    job, passes = make_job(tmp_path / "run", *(f"train.{key}" for key in layout.split())), []
    losses, graphs = type(job.family).losses, torch._dynamo.utils.counters["stats"]["unique_graphs"]

    def watched(family, model, rows, step):
        assert torch.backends.cuda.matmul.allow_tf32 == torch.backends.cudnn.allow_tf32 == job.settings.tf32
        passes.append(rows)
        return losses(family, model, rows, step)

    monkeypatch.setattr(type(job.family), "losses", watched)
    history = run(job, group)
    assert max(map(len, passes)) <= (job.settings.micro_batch_size or 8)
    assert (max(sum(map(tokens_of, rows)) for rows in passes) <= 200) or not job.settings.micro_batch_tokens
    assert (torch._dynamo.utils.counters["stats"]["unique_graphs"] > graphs) == job.settings.compile
    assert torch.nn.functional.linear is torch._C._nn.linear
    assert column(history, "loss") == pytest.approx(plain_pytorch[0], rel=1e-4)
    assert history[0]["gradient_norm"] == pytest.approx(plain_pytorch[1][0], rel=1e-5)
    assert column(history, "gradient_norm") == pytest.approx(plain_pytorch[1], rel=1e-3)


def test_a_model_with_no_layers_to_compile_is_refused(tmp_path, group):
    job = make_job(tmp_path / "run", "train.compile=true", recipe=TWO_PHASE)
    with pytest.raises(InputError, match="ModuleList, and this model has none"):
        run(job, group)


@pytest.mark.parametrize("stage", [0, 2, 3])
def test_bf16_follows_fp32(tmp_path, group, plain_pytorch, stage):
    history = run(
        make_job(tmp_path / "run", "train.precision=bf16", f"train.zero_stage={stage}"), group, stop_at=6
    )
    assert column(history, "loss") == pytest.approx(plain_pytorch[0][:6], rel=0.005)


class KnownLosses(TwoPhase):
    """A row of one token has loss 4, and any other has 1 for each token."""

    def phases(self):
        return [Phase("only", {"text": 1.0})]

    def counts(self, rows, step):
        return {"text": sum(int(row["reference"]) for row in rows)}

    def losses(self, model, rows, step):
        total = sum({"1": 4.0}.get(row["reference"], float(row["reference"])) for row in rows)
        return {"text": 0 * model([0]).sum() + total}


def test_the_loss_is_a_mean_over_tokens_and_not_over_micro_batches(tmp_path, group):
    rows = [{"source": f"{s}{n}", "target": n, "split": s} for s in ("train", "valid", "test") for n in "19"]
    path = write_jsonl(tmp_path / "data.jsonl", rows)
    job = make_job(
        tmp_path / "run", f"data.path={path}", "train.micro_batch_size=1", "train.max_steps=1", recipe=TWO_PHASE
    )
    [line] = run(dataclasses.replace(job, family=KnownLosses(job.family.settings)), group)
    assert (line["loss"], line["valid_loss"]) == pytest.approx((1.3, 1.3))


@pytest.mark.parametrize(
    "layout",
    [
        "train.zero_stage=0",
        "train.zero_stage=2 model.dropout=0.2",
        "train.zero_stage=1 train.offload_optimizer=true",
        "train.zero_stage=0 train.precision=bf16",
        "train.zero_stage=1 train.precision=bf16",
        "train.zero_stage=2 train.precision=bf16 train.offload_optimizer=true",
        "train.zero_stage=3 train.precision=bf16",
    ],
)
def test_resuming_in_the_second_epoch_is_exact(tmp_path, group, layout):
    unbroken = run(make_job(tmp_path / "unbroken", *layout.split()), group)
    job = make_job(tmp_path / "broken", *layout.split())
    assert len(run(job, group, stop_at=10)) == 10
    assert not (tmp_path / "broken/model").exists()
    resumed = run(job, group)
    assert (resumed[9]["epoch"], resumed[-1]["epoch"]) == (2, 3)
    assert column(resumed, "step") == list(range(1, 21))
    assert len(set(column(resumed, "learning_rate"))) > 15
    for key in ("loss", "learning_rate", "tokens", "valid_loss"):
        assert column(resumed, key) == column(unbroken, key)


def test_a_checkpoint_moves_between_zero_stages(tmp_path, group, plain_pytorch):
    job = make_job(tmp_path / "run")
    for stage, stop_at in ((3, 4), (0, 8), (2, 12), (3, 16), (1, None)):
        history = run(with_layout(job, zero_stage=stage), group, stop_at)
    assert column(history, "loss") == pytest.approx(plain_pytorch[0], rel=1e-4)


@pytest.mark.parametrize("damage", ["no marker", "no share", "flipped byte", "short history"])
def test_a_broken_checkpoint_is_passed_over(tmp_path, group, plain_pytorch, damage):
    from trainers.training.loop import train

    job = make_job(tmp_path / "run", "train.checkpoint_every=4")
    run(job, group, stop_at=12)
    share = tmp_path / "run/checkpoints/step-00000012/rank-00000.safetensors"
    if damage == "flipped byte":
        share.write_bytes(share.read_bytes()[:-1] + b"\x55")
    elif damage == "short history":
        (tmp_path / "run/history.jsonl").write_bytes((tmp_path / "run/history.jsonl").read_bytes()[:-9])
    else:
        (share if damage == "no share" else share.with_name("state.json")).unlink()
    events = []
    train(job, group, events.append)
    assert events[0] == {"event": "start", "step": 8, "passed_over": [12]}
    assert column(run(job, group), "loss") == pytest.approx(plain_pytorch[0], rel=1e-4)


@pytest.mark.parametrize(
    ("lost", "message"), [("history.jsonl", "ends at step 0"), ("checkpoints/step-00000007", "the best so far")]
)
def test_whole_checkpoints_are_never_given_up_for_a_fresh_start(tmp_path, group, lost, message):
    job = make_job(tmp_path / "run", "train.checkpoint_every=4")
    job = with_layout(job, validate_every=7)
    run(job, group, stop_at=12)
    (job.output / lost).remove()
    with pytest.raises(InputError, match=message):
        run(job, group)
    assert kept_steps(tmp_path / "run")[-2:] == [8, 12]


def test_a_checkpoint_refuses_other_examples(tmp_path, group):
    run(make_job(tmp_path / "run"), group, stop_at=2)
    with pytest.raises(InputError, match="trained on other examples"):
        run(make_job(tmp_path / "run", "model.target_tokens=5"), group)


def remote_job(tmp_path, *overrides):
    (tmp_path / "bucket").mkdir()
    remote = Location(fs.SubTreeFileSystem(str(tmp_path / "bucket"), fs.LocalFileSystem()), "run", "remote://")
    return dataclasses.replace(make_job(tmp_path / "unused", *overrides), output=remote)


@pytest.mark.parametrize("fails", [False, True])
def test_training_goes_on_while_a_checkpoint_uploads(tmp_path, group, plain_pytorch, monkeypatch, fails):
    from trainers.training.loop import train

    job, send, released = remote_job(tmp_path, "train.checkpoint_every=3"), Location._send, threading.Event()

    def slowly(file, local):
        if file.path.endswith("03/rank-00000.safetensors") and (not released.wait(60) or fails):
            raise OSError("the upload failed")
        send(file, local)

    def hear(event):
        if event["event"] == "step" and event["line"]["step"] == 5:
            assert not list(tmp_path.rglob("state.json"))
            released.set()
        elif event["event"] == "saved":
            saved.append(event["step"])
            shutil.copytree(tmp_path / "bucket", tmp_path / f"at-{event['step']}")

    saved = []
    with monkeypatch.context() as patched, pytest.raises(OSError, match="upload") if fails else nullcontext():
        patched.setattr(Location, "_send", slowly)
        train(job, group, hear)
    assert saved[:3] == ([] if fails else [3, 6, 9])
    if not fails:
        job = dataclasses.replace(job, output=Location.of(tmp_path / "at-3/run"))
    assert column(run(job, group), "loss") == pytest.approx(plain_pytorch[0], rel=1e-4)


def test_an_uploaded_checkpoint_outlives_a_failure_of_the_next_step(tmp_path, group, plain_pytorch):
    from trainers.training.loop import train

    def fail(event):
        if event["event"] == "step" and event["line"]["step"] == 4:
            raise ZeroDivisionError

    job, events = remote_job(tmp_path, "train.checkpoint_every=3"), []
    with pytest.raises(ZeroDivisionError):
        train(job, group, fail)
    train(job, group, lambda event: events.append(event) or False)
    assert next(event["line"]["step"] for event in events if event["event"] == "step") == 4
    assert column(run(job, group), "loss") == pytest.approx(plain_pytorch[0], rel=1e-4)


def test_storage_that_is_no_local_disk(tmp_path, group, plain_pytorch):
    run(job := remote_job(tmp_path), group, stop_at=7)
    assert column(run(job, group), "loss") == pytest.approx(plain_pytorch[0], rel=1e-4)
    assert (tmp_path / "bucket/run/model/model.safetensors").exists()


class ScriptedValidation(TwoPhase):
    """Trains as usual. Validations after the one before training give the losses of `script`."""

    script = ()

    def phases(self):
        return [Phase("only", {"text": 1.0})]

    def losses(self, model, rows, step):
        losses = super().losses(model, rows, step)
        if model.training:
            self.last_step = step.number
            return losses
        return {"text": torch.tensor([9.0, *self.script][self.last_step]) * self.counts(rows, step)["text"]}


def scripted(output, script, *overrides):
    job = make_job(
        output, "train.validate_every=1", f"train.max_steps={len(script)}", *overrides, recipe=TWO_PHASE
    )
    family = type("Scripted", (ScriptedValidation,), {"script": script})
    return dataclasses.replace(job, family=family(job.family.settings))


def test_early_stopping_exports_the_best_model_and_keeps_its_checkpoint(tmp_path, group):
    script = [torch.nan, 2.0, 1.0, 3.0, torch.nan, 1.5, 4.0, 0.1]
    job = scripted(tmp_path / "run", script, "train.patience=4", "train.checkpoint_every=1")
    run(job, group, stop_at=5)
    for left_by_a_kill in (stale := ["model.safetensors.index.json", "shard.partial"]):
        (job.output / "model" / left_by_a_kill).write_text("")
    history = run(job, group)
    assert not any((job.output / "model" / name).exists() for name in stale)
    assert column(history, "valid_loss") == [None, 2.0, 1.0, 3.0, None, 1.5, 4.0]
    assert kept_steps(tmp_path / "run") == [3, 6, 7]
    assert json.loads((tmp_path / "run/model/training.json").read_text())["best_step"] == 3
    exported = load_file(tmp_path / "run/model/model.safetensors")["next_token.weight"].flatten()
    assert torch.equal(exported, tensors(tmp_path / "run", 3)["weight/next_token.weight"])
    assert not torch.equal(exported, tensors(tmp_path / "run", 7)["weight/next_token.weight"])


def test_no_model_is_exported_if_no_validation_is_finite(tmp_path, group):
    with pytest.raises(RunError, match="No validation loss"):
        run(scripted(tmp_path / "run", [torch.nan] * 2), group)
    assert not (tmp_path / "run/model").exists()


@pytest.mark.parametrize("stage", [0, 2])
def test_a_loss_that_is_not_finite_stops_the_run_and_names_the_step(tmp_path, group, stage):
    job = make_job(tmp_path / "run", "model.poisoned_step=3", f"train.zero_stage={stage}", recipe=TWO_PHASE)
    with pytest.raises(RunError, match="text loss is nan at step 3"):
        run(job, group)
    assert len((tmp_path / "run/history.jsonl").read_text().splitlines()) == 2


@pytest.fixture(scope="module")
def two_phases(tmp_path_factory, group):
    output = tmp_path_factory.mktemp("phases") / "run"
    job = make_job(
        output, "train.max_steps=10", "train.checkpoint_every=1", "train.keep_checkpoints=10", recipe=TWO_PHASE
    )
    return output, run(job, group)


def test_phases_have_their_own_losses_weights_and_data(two_phases):
    _, history = two_phases
    assert column(history, "phase") == ["noisy"] * 4 + ["self-taught"] * 6
    first, last = history[0], history[-1]
    assert first["loss"] == pytest.approx(first["losses"]["text"] + 0.5 * first["losses"]["length"])
    assert last["losses"] == {"text": pytest.approx(last["loss"] / 2)}
    assert sum(column(history[4:8], "examples")) == 28  # every other one of the 56 training rows
    assert [line["step"] for line in history if "valid_loss" in line] == [4, 8, 10]


def test_a_phase_trains_only_its_own_parameters(two_phases):
    output, _ = two_phases
    early, boundary, late = (tensors(output, step) for step in (1, 4, 10))
    assert {key.split(".")[0] for key in boundary if key.startswith("weight/")} == {
        "weight/next_token",
        "weight/length",
    }
    assert not torch.equal(early["weight/length.weight"], boundary["weight/length.weight"])
    assert torch.equal(boundary["weight/length.weight"], late["weight/length.weight"])
    assert not torch.equal(tensors(output, 5)["weight/embedding.weight"], late["weight/embedding.weight"])
    assert not any("never_trained" in key for key in late)
    assert {file.suffix for file in output.glob("checkpoints/step-*/*")} == {".json", ".safetensors"}


class ResetsItsBias(TwoPhase):
    def phases(self):
        first, second = super().phases()
        return [first, dataclasses.replace(second, begin=lambda model, step: model.next_token.bias.fill_(5))]


@pytest.mark.parametrize("layout", [{"zero_stage": 0}, {"zero_stage": 3, "precision": "bf16"}])
def test_what_a_phase_begins_with_is_not_undone_by_the_checkpoint(tmp_path, group, layout):
    keys = ["model.first_steps=1", "train.max_steps=2", "train.learning_rate=1e-6"]
    keys += ["train.schedule=constant", "train.warmup_steps=0"]
    job = with_layout(make_job(tmp_path / "run", *keys, recipe=TWO_PHASE), **layout)
    run(dataclasses.replace(job, family=ResetsItsBias(job.family.settings)), group)
    before, after = (tensors(tmp_path / "run", step) for step in (1, 2))
    assert (after["weight/next_token.bias"] - 5).abs().max() < 1e-4
    # The others keep the bits that bf16 lacks: two updates in one direction add up.
    moved = after["weight/next_token.weight"] - before["weight/next_token.weight"].bfloat16().float()
    assert moved.abs().max() > 1.5e-6


def test_a_phase_can_start_the_optimizer_afresh(tmp_path, group, two_phases):
    overrides = ["train.max_steps=10", "model.fresh_optimizer=true", "train.warmup_steps=3"]
    history = run(make_job(tmp_path / "run", *overrides, recipe=TWO_PHASE), group, stop_at=5)
    assert history[4]["learning_rate"] == pytest.approx(two_phases[1][4]["learning_rate"] / 3)
    fresh, carried = tensors(tmp_path / "run", 5), tensors(two_phases[0], 5)
    # After one step from nothing, Adam's moments are 0.1 g and 0.001 g², so their ratio is fixed.
    for moments, is_fresh in ((fresh, True), (carried, False)):
        first, second = moments["exp_avg/next_token.bias"], moments["exp_avg_sq/next_token.bias"]
        assert torch.allclose(first.square() / second, torch.tensor(10.0), rtol=1e-3) == is_fresh


@pytest.mark.parametrize(("stop_at", "stage"), [(2, 0), (4, 3), (6, 2), (6, 3)])
def test_resuming_is_exact_around_a_change_of_phase(tmp_path, group, two_phases, stop_at, stage):
    job = make_job(tmp_path / "run", "train.max_steps=10", f"train.zero_stage={stage}", recipe=TWO_PHASE)
    run(job, group, stop_at)
    assert column(run(job, group), "loss") == pytest.approx(column(two_phases[1], "loss"), rel=1e-5)


def test_a_run_starts_from_anothers_weights(tmp_path, group):
    first = run(make_job(tmp_path / "first"), group)
    shutil.rmtree(tmp_path / "first/checkpoints")
    job = dataclasses.replace(make_job(tmp_path / "second"), init_from=Location.of(tmp_path / "first/model"))
    assert run(job, group, stop_at=1)[0]["initial_valid_loss"] == pytest.approx(first[-1]["valid_loss"])
