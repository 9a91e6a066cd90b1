"""Checkpoints of a bare engine: shares, ranges, damage, and the thread that writes them."""

import errno
import functools
import gc
import json
import math
import os
import shutil
import signal
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from benchmarks.jobs import on_workers
from data_pipeline import InputError, RunError
from data_pipeline.core.storage import Location
from trainers.contract.settings import TrainSettings
from trainers.training.checkpoints import shares, snapshot, store
from trainers.training.checkpoints.engine_state import EngineState
from trainers.training.checkpoints.marker import Damaged, Position
from trainers.training.checkpoints.reader import Checkpoint
from trainers.training.checkpoints.shares import Piece, share_name
from trainers.training.checkpoints.store import Checkpoints
from trainers.training.engine import Engine

# No size divides by 2 or by 3 workers, and one is less than either.
SHAPES = {"matrix": (7, 11), "vector": (13,), "single": (1,), "frozen": (5, 5)}
KINDS = ("weight", "exp_avg", "exp_avg_sq")
EVERYTHING = (*KINDS, "buffer")
BLOCK, RATE = 32, 5e-5


def numbers(name):
    """Exact in 16 bits, and different for each element."""
    size, before = math.prod(SHAPES[name]), 20 * list(SHAPES).index(name)
    return (torch.arange(size) + 1.0 + before) / 512


class Slopes(torch.nn.Module):
    """Each element has a gradient of its own, the same on every worker and at every step."""

    def __init__(self):
        super().__init__()
        for name, shape in SHAPES.items():
            self.register_parameter(name, torch.nn.Parameter(numbers(name).view(shape), name != "frozen"))
        self.register_buffer("flags", torch.tensor([True, False, True]))
        self.register_buffer("passes", torch.tensor(2**40))

    def forward(self):
        self.passes += 1
        return sum(weight.float().flatten() @ numbers(name) for name, weight in self.named_parameters())


@functools.cache
def plain_pytorch(steps):
    model = Slopes()
    adam = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0)
    for _ in range(steps):
        adam.zero_grad()
        model().backward()
        adam.step()
    found = {("weight", name): weight for name, weight in model.named_parameters()}
    for name in set(SHAPES) - {"frozen"}:
        found |= {(kind, name): adam.state[found["weight", name]][kind] for kind in KINDS[1:]}
    return {key: tensor.detach().flatten() for key, tensor in found.items()}


def step(engine, rate=RATE):
    engine.backward(engine.losses([], None, training=True)["loss"])
    engine.step(rate)


@contextmanager
def engine_of(group, **layout):
    family = SimpleNamespace(losses=lambda model, rows, step: {"loss": model()})
    engine = Engine(Slopes(), family, TrainSettings(clip_norm=None, weight_decay=0.0, **layout), group)
    try:
        yield engine
    finally:
        engine.close()


def at(number):
    return Position(0, "data", number, trained=list(SHAPES))


def assert_holds(folder, steps):
    with Checkpoint(folder) as checkpoint:
        for (kind, name), expected in plain_pytorch(steps).items():
            assert checkpoint.shape(kind, name) == SHAPES[name]
            torch.testing.assert_close(checkpoint.read(kind, name, 0, len(expected)), expected, rtol=1e-5, atol=0)
        assert not checkpoint.has("exp_avg", "frozen")


@contextmanager
def small_blocks():
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(shares, "BLOCK_BYTES", BLOCK)
        patched.setattr(shares, "REQUEST_BYTES", 3 * BLOCK)
        yield


def quick_collections(group):
    gc.freeze()  # closing an engine collects, and need not go through the libraries' objects


def go_on(folder, layout, group):
    """Resume in this layout, take a step, and save."""
    checkpoints = Checkpoints(Location.of(folder), group, keep=9)
    position, passed_over = checkpoints.latest(history_steps=99)
    number = position.step if position else 0
    with small_blocks(), engine_of(group, **layout) as engine:
        if number:
            step(engine, rate=0.0)
            with Checkpoint(checkpoints.at(number)) as checkpoint:
                EngineState(engine).restore(checkpoint, with_moments=True)
                checkpoint.load_buffers(engine.model)
            EngineState(engine).set_adam_steps(number)
        step(engine)
        checkpoints.begin(engine, at(number + 1))
        step(engine)  # it must not get into the checkpoint
        assert checkpoints.finish() == number + 1
    assert_holds(checkpoints.at(number + 1), number + 1)
    with Checkpoint(checkpoints.at(number + 1)) as checkpoint:
        checkpoint.load_buffers(model := Slopes())
    assert (int(model.passes), model.flags.tolist()) == (2**40 + number + 1, [True, False, True])
    return number, passed_over


LAYOUTS = [
    {"zero_stage": 3},
    {"zero_stage": 0, "precision": "bf16"},
    {"zero_stage": 2, "offload_optimizer": True},
    {"zero_stage": 3, "precision": "bf16", "offload_optimizer": True},
    {"zero_stage": 1, "precision": "bf16"},
    {"zero_stage": 0},
]


def test_a_checkpoint_moves_through_every_layout(tmp_path, group, monkeypatch):
    # DeepSpeed asks for a CPU with fast fp16 products, and this model has no product in 16 bits.
    monkeypatch.setattr("deepspeed.accelerator.cpu_accelerator.CPU_Accelerator.is_fp16_supported", lambda _: True)
    more = [{"zero_stage": n, "precision": "fp16"} for n in (2, 3)]
    more += [{"zero_stage": 3, "precision": "bf16", "offload_parameters": True}]
    for number, layout in enumerate([*LAYOUTS, *more]):
        assert go_on(tmp_path, layout, group) == (number, [])


@pytest.fixture(scope="module")
def saved(tmp_path_factory, group):
    go_on(folder := tmp_path_factory.mktemp("saved"), {}, group)
    return folder / "step-00000001"


def test_the_safetensors_library_reads_a_share(saved):
    tensors = load_file(saved / share_name(0))
    torch.testing.assert_close(tensors["exp_avg/matrix"], 0.1 * numbers("matrix"))
    assert (tensors["buffer/passes"].tolist(), tensors["buffer/flags"].dtype) == ([2**40 + 1], torch.bool)


@given(st.sampled_from(KINDS), st.lists(st.integers(0, 77), min_size=2, max_size=2).map(sorted))
def test_any_range_is_read(saved, kind, ends):
    whole = load_file(saved / share_name(0))[f"{kind}/matrix"]
    with Checkpoint(Location.of(saved)) as checkpoint:
        assert torch.equal(checkpoint.read(kind, "matrix", *ends), whole[slice(*ends)])


def test_another_models_tensors_are_refused(saved):
    model = Slopes()
    model.matrix = torch.nn.Parameter(torch.zeros(11, 7))
    with Checkpoint(Location.of(saved)) as checkpoint:
        with pytest.raises(InputError, match=r"matrix has the shape \[7, 11\] in .*, and \[11, 7\] in the model"):
            checkpoint.load_weights(model)
        with pytest.raises(InputError, match="has 13 elements"):
            checkpoint.read("weight", "vector", 10, 14)
        with pytest.raises(InputError, match="has no weight other"):
            checkpoint.read("weight", "other", 0, 1)


@given(st.data())
def test_any_flipped_bit_or_cut_is_found_by_some_worker(saved, data):
    shutil.copytree(saved, copy := saved.with_name("copy"), dirs_exist_ok=True)
    content = bytearray((saved / share_name(0)).read_bytes())
    place, bit = data.draw(st.integers(1, len(content))), data.draw(st.integers(0, 8))
    content[-place] ^= 1 << bit % 8
    (copy / share_name(0)).write_bytes(content if bit < 8 else content[:-place])
    with pytest.raises(Damaged, match="rank-00000"), Checkpoint(Location.of(copy)) as checkpoint:  # noqa: PT012
        for rank in range(workers := data.draw(st.integers(1, 5))):
            checkpoint.check(rank, workers, EVERYTHING)


def test_a_worker_fetches_only_its_part_and_neighbours_in_one_request(saved, monkeypatch):
    requests, read = [], shares.Share.read
    monkeypatch.setattr(shares.Share, "read", lambda share, blocks: requests.append(blocks) or read(share, blocks))
    with Checkpoint(Location.of(saved)) as checkpoint:
        for rank in range(3):
            checkpoint.check(rank, 3, KINDS)
        total = 4 * (3 * (77 + 13 + 1) + 25)
        assert sorted(block.number for blocks in requests for block in blocks) == list(range(1, 44))
        assert sum(block.size for blocks in requests for block in blocks) == total
        assert [sum(block.size for block in blocks) for blocks in requests] == [
            pytest.approx(total / 3, abs=BLOCK)
        ] * 3
        requests.clear()
        checkpoint.fill([Piece("exp_avg", "matrix", 17, part := torch.empty(10, dtype=torch.float64))])
        assert [[block.start for block in blocks] for blocks in requests] == [[16, 24]]
        torch.testing.assert_close(part.float(), 0.1 * numbers("matrix")[17:27])


@contextmanager
def stalled_disk(monkeypatch, after_chunks):
    """Writing stops after so many chunks, until `go` is set."""
    write, gate = store.write_share, SimpleNamespace(reached=threading.Event(), go=threading.Event())

    def stalling(chunks):
        for count, chunk in enumerate(chunks):
            if count == after_chunks:
                gate.reached.set()
                assert gate.go.wait(60)
            yield chunk

    monkeypatch.setattr(store, "write_share", lambda file, header, chunks: write(file, header, stalling(chunks)))
    try:
        yield gate
    finally:
        gate.go.set()


@pytest.mark.parametrize(
    ("room", "after_chunks", "update_waits"), [(0, 1, True), (500, 1, True), (10**6, 0, False)]
)
def test_the_update_waits_only_for_what_is_not_out(tmp_path, group, monkeypatch, room, after_chunks, update_waits):
    checkpoints = Checkpoints(Location.of(tmp_path), group, keep=1)
    checkpoints.room = room
    with engine_of(group) as engine, stalled_disk(monkeypatch, after_chunks) as gate:
        step(engine)
        checkpoints.begin(engine, at(1))
        assert gate.reached.wait(60)
        engine.backward(engine.losses([], None, training=True)["loss"])
        (update := threading.Thread(target=engine.step, args=(RATE,))).start()
        update.join(0.2 if update_waits else 60)
        assert update.is_alive() == update_waits
        assert (checkpoints.poll(), list(tmp_path.rglob("state.json"))) == (None, [])
        gate.go.set()
        update.join()
        assert checkpoints.finish() == 1
    assert_holds(checkpoints.at(1), 1)


@pytest.mark.parametrize(("limit", "free"), [("1000", 450), ("max", 5000), ("9000", 5000), (None, 5000)])
def test_a_copy_stays_within_the_containers_memory(tmp_path, monkeypatch, limit, free):
    files = {"max": limit, "current": "700", "stat": "anon 500\nshmem 50\nactive_file 100\ninactive_file 50"}
    for name, text in files.items() if limit else ():
        (tmp_path / f"memory.{name}").write_text(f"{text}\n")
    monkeypatch.setattr(snapshot, "CGROUP", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=5000))
    assert snapshot.free_host_bytes() == free


def test_a_failure_in_the_background_frees_the_update_and_is_raised(tmp_path, group, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(store, "write_share", full)
    checkpoints = Checkpoints(Location.of(tmp_path), group, keep=1)
    with engine_of(group) as engine:
        step(engine)
        checkpoints.begin(engine, at(1))
        step(engine)
        with pytest.raises(OSError, match="No space"):
            checkpoints.finish()
        checkpoints.salvage()
    assert not list(tmp_path.glob("*/*"))


def test_a_share_of_an_earlier_launch_does_not_count(tmp_path, group, saved):
    """As worker 0 of two, when a worker that was given up has written where worker 1 should."""
    pair = SimpleNamespace(**{**vars(group), "size": 2}, leads=True, barrier=lambda: None, from_leader=int)
    checkpoints = Checkpoints(Location.of(tmp_path), pair, keep=1)
    (checkpoints.at(1) / share_name(1)).upload(saved / share_name(0))
    with engine_of(group) as engine:
        step(engine)
        checkpoints.begin(engine, at(1))
        with pytest.raises(RunError, match=r"does not find .*rank-00001"):
            checkpoints.finish()
    assert not list(tmp_path.rglob("state.json"))


def test_a_later_format_is_refused(tmp_path, group, saved):
    shutil.copytree(saved, tmp_path / saved.name)
    marker = tmp_path / saved.name / "state.json"
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"format": 3}))
    with pytest.raises(InputError, match="written by a later proofmill"):
        Checkpoints(Location.of(tmp_path), group, keep=1).latest(1)


def fall_back_together(folder, layout, group):
    """Each damage is in the last worker's share, and a flipped byte is seen by that worker alone."""
    damages = [
        lambda file: file.write_bytes(file.read_bytes()[:-100]),
        lambda file: file.write_bytes((old := file.read_bytes())[:-100] + bytes([old[-100] ^ 1]) + old[-99:]),
        lambda file: file.unlink(),
        lambda file: shutil.copyfile(file.with_name(share_name(0)), file),
    ]
    last = go_on(folder, layout, group)[0] + 1
    for damage in damages:
        group.barrier()
        if group.leads:
            damage(folder / f"step-{last:08d}" / share_name(group.size - 1))
        group.barrier()
        assert go_on(folder, layout, group) == (last - 1, [last] * group.leads)


def die_while_writing(folder, group):
    """Worker 1 is killed in the middle of its share, once worker 0 has written all of its own."""
    checkpoints = Checkpoints(Location.of(folder), group, keep=9)
    number = checkpoints.latest(99)[0].step + 1
    with engine_of(group) as engine, stalled_disk(pytest.MonkeyPatch(), 2 if group.rank else None) as gate:
        step(engine)
        checkpoints.begin(engine, at(number))
        if group.leads:
            checkpoints.salvage()
        else:
            assert gate.reached.wait(60)
        group.barrier()
        if group.rank:
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.slow
def test_shares_move_between_worker_counts_and_survive_damage_and_a_kill(tmp_path, group):
    folder, moves = (
        tmp_path / "checkpoints",
        [functools.partial(go_on, tmp_path / "checkpoints", x) for x in LAYOUTS],
    )
    (tmp_path / "2").mkdir()
    go_on(folder, {}, group)
    on_workers(
        3, tmp_path, [quick_collections, *moves, functools.partial(fall_back_together, folder, {"zero_stage": 3})]
    )
    assert len(list(folder.glob("step-00000008/*.safetensors"))) == 3
    with pytest.raises(torch.multiprocessing.ProcessExitedException, match="SIGKILL"):
        on_workers(
            2, tmp_path / "2", [quick_collections, *moves[::-1], functools.partial(die_while_writing, folder)]
        )
    assert sorted(file.suffix for file in folder.glob("step-00000015/*")) == [".partial", ".safetensors"]
    assert go_on(folder, {}, group) == (14, [15])
