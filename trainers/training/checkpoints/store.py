"""Checkpoints: safetensors and JSON, keyed by parameter name, so any worker count and ZeRO stage can load one."""

import json
import re
import zlib
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from data_pipeline.core.errors import InputError, RunError
from data_pipeline.core.hashing import digest
from data_pipeline.core.storage import Location
from trainers.modeling.weight_files import check_layout
from trainers.training.checkpoints.engine_state import MOMENTS, EngineState
from trainers.training.engine import Engine
from trainers.training.group import Group

FORMAT = 1
MARKER = "state.json"


class _Damaged(RunError):
    pass


@dataclass
class Position:
    """All that training must remember beside tensors.

    The rate, the next batch and every random stream are functions of the seed and these counters.
    """

    seed: int
    data: str
    """A hash of the examples, since the position means nothing in other data."""
    step: int = 0
    phase: int = 0
    phase_step: int = 0
    phase_over: bool = False
    adam_steps: int = 0
    loss_scale: dict[str, float] | None = None
    best_step: int | None = None
    best_loss: float | None = None
    validations_since_best: int = 0
    initial_loss: float | None = None
    """The validation loss as the present phase began."""
    trained: list[str] = field(default_factory=list)
    """Parameters that any phase so far has trained. The others are as the model was built, and are not saved."""
    results: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """The last validation losses of each earlier phase, by its name."""
    latest_losses: dict[str, float | None] = field(default_factory=dict)


class _State(TypedDict):
    """`state.json`, which marks a checkpoint as complete."""

    format: int
    files: dict[str, dict[str, int]]
    """The `crc32` of each worker's share."""
    position: dict[str, Any]
    """The fields of `Position`."""
    digest: NotRequired[str]


def _checksum(file: Path) -> int:
    value = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 24):
            value = zlib.crc32(block, value)
    return value


def _share_name(rank: int) -> str:
    return f"rank-{rank:05d}.safetensors"


def _read_state(folder: Location) -> _State:
    """Raises FileNotFoundError or `_Damaged`."""
    try:
        state: _State = json.loads((folder / MARKER).read_bytes())
        if state["format"] > FORMAT:
            raise InputError(f"{folder} was written by a later proofmill. Upgrade to go on with it.")
        content = digest(state["files"], state["position"])
    except (ValueError, KeyError, TypeError) as error:
        raise _Damaged(f"{folder / MARKER} is damaged.") from error
    if state.get("digest", content) != content:
        raise _Damaged(f"{folder / MARKER} is damaged.")
    return state


def saved_buffers(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    persistent = model.state_dict(keep_vars=True)
    return {name: buffer for name, buffer in model.named_buffers() if name in persistent}


class Checkpoint:
    """An open checkpoint. Tensors are read one at a time."""

    def __init__(self, folder: Location) -> None:
        state = _read_state(folder)
        self.position = Position(**state["position"])
        self._files = ExitStack()
        self._holder: dict[str, Any] = {}
        for name in state["files"]:
            file = self._files.enter_context((folder / name).borrowed())
            check_layout(file, folder / name, "Run the same command again, to go on from a whole checkpoint.")
            share = self._files.enter_context(safe_open(file, "pt"))
            self._holder.update(dict.fromkeys(share.keys(), share))

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def _tensor(self, key: str) -> torch.Tensor:
        return torch.Tensor.detach(self._holder[key].get_tensor(key))

    def read(self, kind: str, name: str, start: int, stop: int) -> torch.Tensor:
        """A range of a flattened weight or moment."""
        return self._tensor(f"{kind}/{name}").flatten()[start:stop]

    @torch.no_grad()
    def load_weights(self, model: torch.nn.Module) -> None:
        parameters = dict(model.named_parameters())
        for name in self.position.trained:
            parameters[name].copy_(self._tensor(f"weight/{name}"))
        for name, buffer in saved_buffers(model).items():
            buffer.copy_(self._tensor(f"buffer/{name}"))

    def load_optimizer(self, engine: Engine, with_moments: bool) -> None:
        for name in engine.trainable:
            if f"weight/{name}" in self._holder:
                kinds = [kind for kind in MOMENTS if with_moments and f"{kind}/{name}" in self._holder]
                moments = {kind: self._tensor(f"{kind}/{name}") for kind in kinds}
                EngineState(engine).restore(name, self._tensor(f"weight/{name}"), moments)


class Checkpoints:
    def __init__(self, folder: Location, group: Group, keep: int) -> None:
        self.folder, self.group, self.keep = folder, group, keep
        self._unfinished: tuple[Future[None], _State] | None = None

    def at(self, step: int) -> Location:
        return self.folder / f"step-{step:08d}"

    def _steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d+)", child.name) for child in self.folder.children())
        return sorted(int(name[1]) for name in names if name)

    def begin(self, engine: Engine, position: Position) -> None:
        """Each worker writes a share of the parameters, whole. It is uploaded in the background."""
        folder, loads = self.at(position.step), [0] * self.group.size
        share: dict[str, torch.Tensor] = {}
        trainable, held = set(engine.trainable), EngineState(engine)
        for name in position.trained:
            tensors = {"weight": held.weight(name)}
            if name in trainable:
                tensors |= {kind: held.moment(name, kind) for kind in MOMENTS}
            owner = loads.index(min(loads))
            loads[owner] += tensors["weight"].numel() * len(tensors)
            if owner == self.group.rank:
                share |= {
                    f"{kind}/{name}": tensor.to("cpu", copy=True).contiguous() for kind, tensor in tensors.items()
                }
        if self.group.leads:
            share |= {
                f"buffer/{name}": value.to("cpu", copy=True) for name, value in saved_buffers(engine.model).items()
            }
        with ExitStack() as writing:
            save_file(share, draft := writing.enter_context((folder / _share_name(self.group.rank)).writing()))
            checksums, thread = self.group.gather([_checksum(draft)])[:, 0].tolist(), ThreadPoolExecutor(1)
            files, at = {_share_name(n): {"crc32": int(crc)} for n, crc in enumerate(checksums)}, asdict(position)
            state: _State = {"format": FORMAT, "files": files, "position": at, "digest": digest(files, at)}
            self._unfinished = thread.submit(writing.pop_all().close), state
            thread.shutdown(wait=False)

    def is_uploading(self) -> bool:
        return self._unfinished is not None and not self._unfinished[0].done()

    def finish(self) -> int | None:
        """Wait for every share of a checkpoint that is begun, and write its marker. Returns its step."""
        if self._unfinished is None:
            return None
        upload, state = self._unfinished
        upload.result()
        self.group.barrier()
        self._unfinished, step = None, int(state["position"]["step"])
        if self.group.leads:
            (self.at(step) / MARKER).write_json(state)
            self._prune()
        self.group.barrier()
        return step

    def salvage(self) -> None:
        """After a failure, when the others may not answer: keep a begun checkpoint whose shares have arrived."""
        if self._unfinished is None:
            return
        upload, state = self._unfinished
        wait([upload])  # a late one would overwrite the share of a later try in this process
        folder = self.at(state["position"]["step"])
        with suppress(OSError, RunError):  # the failure itself is the one to report
            if self.group.leads and all((folder / name).exists() for name in state["files"]):
                (folder / MARKER).write_json(state)

    def _prune(self) -> None:
        steps, best_of = self._steps(), {}
        for step in steps:
            with suppress(FileNotFoundError, _Damaged):
                best_of[step] = _read_state(self.at(step))["position"]["best_step"]
        recent = list(best_of)[-self.keep :]
        # Each recent one keeps its own best, in case training must fall back to it.
        for step in set(steps) - {*recent, *map(best_of.get, recent)}:
            self.at(step).remove()

    def _whole(self, step: int) -> _State | None:
        try:
            state = _read_state(self.at(step))
            for name, expected in state["files"].items():
                with (self.at(step) / name).borrowed() as file:
                    if _checksum(file) != expected["crc32"]:
                        return None
        except (FileNotFoundError, _Damaged):
            return None
        return state

    def _search(self, history_steps: int) -> tuple[int, str]:
        """The last step from which training can go on exactly, and what the later whole checkpoints lack."""
        lacking = ""
        for step in reversed(self._steps()):
            if state := self._whole(step):
                best = state["position"]["best_step"]
                if step > history_steps:
                    lacking = f"history.jsonl ends at step {history_steps}, before {self.at(step).name}"
                elif best not in (None, step) and not self._whole(best):
                    lacking = f"{self.at(best).name}, the best so far, is missing or damaged"
                else:
                    return step, lacking
        return 0, lacking

    def latest(self, history_steps: int) -> tuple[Position | None, list[int]]:
        """Where to go on from, and the later steps that are passed over. Training will write those again."""
        found, lacking = self._search(history_steps) if self.group.leads else (0, "")
        if self.group.from_leader(bool(lacking and not found)):
            # Only worker 0 knows the reason, so the others wait for its error to end the job.
            if not self.group.leads:
                self.group.barrier()
            raise InputError(
                f"Cannot go on from {self.folder}: {lacking}. Restore it, or remove that folder to start again."
            )
        passed_over = [step for step in self._steps() if step > found] if self.group.leads else []
        for step in passed_over:
            self.at(step).remove()
        if found := self.group.from_leader(found):
            return Position(**_read_state(self.at(found))["position"]), passed_over
        return None, passed_over
