"""How long a checkpoint holds up training, beside one that is gathered and written while training waits.

A random Llama of 110 million parameters is trained in full. Each round takes a plain step, a gathered checkpoint,
and one of ours with every step until it counts. Training waits for ours as it begins, at the next update and as it
ends, and it exits 1 if that takes over a fifth of the other's time. The writer also competes with the steps for
cores and memory, so the whole time beyond that of plain steps is shown too.
"""

import argparse
import functools
import json
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaForCausalLM

from benchmarks.jobs import on_workers
from benchmarks.rounds import markdown
from data_pipeline.core.storage import Location
from trainers.contract.settings import TrainSettings
from trainers.training.checkpoints.marker import Position, write_state
from trainers.training.checkpoints.reader import Checkpoint
from trainers.training.checkpoints.shares import share_name
from trainers.training.group import Group, joined

if TYPE_CHECKING:  # DeepSpeed is imported once the group is joined
    from trainers.training.engine import Engine

BAR = 0.2
KINDS = ("weight", "exp_avg", "exp_avg_sq")
SHAPE = {"vocab_size": 16384, "hidden_size": 768, "intermediate_size": 2048, "num_attention_heads": 12}
LAYERS, LENGTH = 12, 256


def gather_and_write(engine: "Engine", position: Position, folder: Location) -> None:
    """The peer, which writes format 1: gather each tensor by name, copy a worker's part, write it, checksum it."""
    from deepspeed.utils import safe_get_full_fp32_param, safe_get_full_optimizer_state

    group, loads = engine.group, [0] * engine.group.size
    share: dict[str, torch.Tensor] = {}
    for name in position.trained:
        parameter = engine.parameters[name]
        whole = [safe_get_full_fp32_param(parameter)]
        whole += [safe_get_full_optimizer_state(parameter, kind) for kind in KINDS[1:]]
        loads[owner := loads.index(min(loads))] += whole[0].numel()
        if owner == group.rank:
            share |= {f"{k}/{name}": t.detach().to("cpu", copy=True) for k, t in zip(KINDS, whole, strict=True)}
    with (folder / share_name(group.rank)).writing() as draft:
        save_file(share, draft)
        with draft.open("rb") as file:
            checksum = functools.reduce(
                lambda crc, b: zlib.crc32(b, crc), iter(lambda: file.read(1 << 24), b""), 0
            )
    checksums = group.gather([checksum])[:, 0].tolist()
    if group.leads:
        files = {share_name(rank): {"crc32": int(crc)} for rank, crc in enumerate(checksums)}
        write_state(folder, {"format": 1, "files": files, "position": asdict(position)})
    group.barrier()


def require_equal(ours: Location, theirs: Location) -> None:
    with Checkpoint(ours) as first, Checkpoint(theirs) as second:
        for name in first.position.trained:
            for kind in KINDS:
                size = second.shape(kind, name).numel()
                if not torch.equal(first.read(kind, name, 0, size), second.read(kind, name, 0, size)):
                    raise SystemExit(f"The two checkpoints differ in {kind}/{name}.")


def measure(arguments: argparse.Namespace, folder: Path, group: Group) -> None:
    """Worker 0 writes the seconds of each round to `found.json`."""
    from trainers.training.checkpoints.store import Checkpoints
    from trainers.training.engine import Engine

    torch.manual_seed(0)
    model = LlamaForCausalLM(LlamaConfig(**SHAPE, num_hidden_layers=arguments.layers, use_cache=False))
    family: Any = SimpleNamespace(losses=lambda model, ids, _: {"text": model(ids, labels=ids).loss})
    parameters = model.num_parameters()
    engine = Engine(model, family, TrainSettings(zero_stage=arguments.zero_stage), group)
    store = Checkpoints(Location.of(folder / "ours"), group, keep=1)
    position, peer = Position(0, "", trained=engine.trainable), Location.of(folder / "peer")
    ids: Any = torch.randint(SHAPE["vocab_size"], (arguments.tokens // LENGTH, LENGTH), device=group.device)
    nothing: Any = None

    def step() -> None:
        engine.backward(engine.losses(ids, nothing, training=True)["text"])
        float(engine.step(1e-4))  # waits for the device
        position.step += 1

    def seconds(*works: Callable[[], object]) -> float:
        group.barrier()
        began = time.perf_counter()
        for work in works:
            work()
        group.barrier()
        return time.perf_counter() - began

    def gathered() -> None:
        gather_and_write(engine, position, peer)

    def in_the_background() -> float:
        """Train until the checkpoint counts. Returns the seconds for which training stood still."""
        waits = [seconds(lambda: store.begin(engine, position))]
        # Hooks run in order, so the checkpoint's own lies between the one below, which came first, and this.
        hook = engine.adam.register_step_pre_hook(lambda *_: waits.append(time.perf_counter() - updates[-1]))
        step()
        while not group.from_leader(bool(store.poll())):
            step()
        hook.remove()
        return sum(waits) + seconds(store.finish)

    updates: list[float] = []
    engine.adam.register_step_pre_hook(lambda *_: updates.append(time.perf_counter()))
    step()
    if arguments.zero_stage < 3:  # or the getters find the moments of the first parameter group only
        engine.deepspeed.optimizer._relink_hp_params_optimizer_state()
    saved = store.at(position.step)
    seconds(gathered, in_the_background)
    if group.leads:
        require_equal(saved, peer)
    rounds = []
    for _ in range(arguments.rounds):
        if group.leads:
            peer.remove()
        found = {"plain": seconds(step), "gathered": seconds(gathered)}
        before, began = position.step, time.perf_counter()
        found |= {"waits": in_the_background(), "background": time.perf_counter() - began}
        rounds.append(found | {"steps": position.step - before})
    if group.leads:
        (folder / "found.json").write_text(json.dumps({"parameters": parameters, "rounds": rounds}))
    engine.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--workers", type=int, default=1, help="On a CPU, with one thread each.")
    parser.add_argument("--zero-stage", type=int, choices=[1, 2, 3], default=2)
    parser.add_argument("--tokens", type=int, default=2 * LENGTH, help="Of each worker in a step.")
    parser.add_argument("--layers", type=int, default=LAYERS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="On the disk to write to. By default, the temporary one.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="proofmill-", dir=arguments.folder) as scratch:
        if arguments.device == "cuda":
            with joined(torch.device("cuda", 0)) as group:
                measure(arguments, Path(scratch), group)
        else:
            on_workers(arguments.workers, Path(scratch), [functools.partial(measure, arguments, Path(scratch))])
        found = json.loads(Path(scratch, "found.json").read_text())
    plain = statistics.median(each["plain"] for each in found["rounds"])
    costs = {
        "Gathered": [each["gathered"] for each in found["rounds"]],
        "Ours: training waits": [each["waits"] for each in found["rounds"]],
        "Ours: with the slower steps": [each["background"] - each["steps"] * plain for each in found["rounds"]],
    }
    theirs, waits, in_all = map(statistics.median, costs.values())
    rows = [[way, f"{statistics.median(s):.2f}", f"{min(s):.2f} to {max(s):.2f}"] for way, s in costs.items()]
    print(f"{found['parameters']:,} parameters, and {plain:.2f} s a step.")
    print(markdown(["Checkpoint", "Seconds", "Spread"], rows))
    print(f"Ratio: {waits / theirs:.3f}, against a bar of {BAR}. With the slower steps: {in_all / theirs:.3f}.")
    sys.exit(waits > BAR * theirs)


if __name__ == "__main__":
    main()
