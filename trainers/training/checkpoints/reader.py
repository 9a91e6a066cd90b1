"""Reading any range of a checkpoint's tensors, whatever worker count and ZeRO stage wrote it."""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import torch

from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import PARALLEL_REQUESTS, REQUEST_BYTES, Location
from trainers.modeling.deferred import assign, is_deferred
from trainers.training.checkpoints.marker import Damaged, Position, read_state
from trainers.training.checkpoints.shares import BUFFER, WEIGHT, Block, Piece, Share, Stored


def saved_buffers(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    persistent = model.state_dict(keep_vars=True)
    return {name: buffer for name, buffer in model.named_buffers() if name in persistent}


class _Wanted(NamedTuple):
    share: Share
    block: Block
    dtype: torch.dtype
    into: Piece | None
    """None if the block is only to be checked."""


def _requests(wanted: Iterable[_Wanted]) -> Iterator[list[_Wanted]]:
    """Runs of blocks that are next to each other in a file, so many small tensors take one request."""
    run: list[_Wanted] = []
    for item in sorted(wanted, key=lambda item: (item.share.location.name, item.block.offset)):
        if run and (
            item.share is not run[-1].share
            or item.block.offset > run[-1].block.offset + run[-1].block.size
            or item.block.offset + item.block.size - run[0].block.offset > REQUEST_BYTES
        ):
            yield run
            run = []
        run.append(item)
    if run:
        yield run


def _fetch(run: list[_Wanted]) -> None:
    for (_, block, dtype, into), content in zip(run, run[0].share.read([item.block for item in run]), strict=True):
        if into:
            values = torch.frombuffer(bytearray(content), dtype=dtype)
            start = max(block.start, into.start)
            stop = min(block.start + len(values), into.start + len(into.values))
            part = values[start - block.start : stop - block.start]
            into.values.detach()[start - into.start : stop - into.start].copy_(part)


class Checkpoint:
    """An open checkpoint. It fetches only what is asked for, checks it, and waits for no other worker.

    Raises FileNotFoundError or `Damaged`.
    """

    def __init__(self, folder: Location) -> None:
        self.folder, self._state = folder, read_state(folder)
        self.position = Position(**self._state["position"])
        with ExitStack() as stack:
            files = stack.enter_context(ExitStack())
            self._threads = ThreadPoolExecutor(PARALLEL_REQUESTS)
            stack.callback(self._threads.shutdown, cancel_futures=True)

            def opened(name: str) -> Share:
                files.callback((share := Share(folder / name, self._state["files"][name])).close)
                return share

            self._shares = list(self._threads.map(opened, self._state["files"]))
            self._holders: dict[str, list[tuple[Share, Stored]]] = defaultdict(list)
            for share in self._shares:
                for key, stored in share.pieces.items():
                    self._holders[key].append((share, stored))
            self._shapes = self._state.get("shapes") or {
                key: holders[0][1].shape for key, holders in self._holders.items()
            }
            self._require_every_element()
            self._open = stack.pop_all()

    def _require_every_element(self) -> None:
        for key, shape in self._shapes.items():
            ranges = sorted((stored.start, stored.stop) for _, stored in self._holders[key])
            if [0, *(stop for _, stop in ranges)] != [*(start for start, _ in ranges), math.prod(shape)]:
                raise Damaged(f"{key} of {self.folder}")

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def has(self, kind: str, name: str) -> bool:
        return f"{kind}/{name}" in self._shapes

    def shape(self, kind: str, name: str) -> torch.Size:
        if not self.has(kind, name):
            raise InputError(f"{self.folder} has no {kind} {name}: another model wrote it.")
        return torch.Size(self._shapes[f"{kind}/{name}"])

    def require_shape(self, kind: str, name: str, shape: Iterable[int]) -> None:
        if (stored := list(self.shape(kind, name))) != (wanted := list(shape)):
            raise InputError(f"{name} has the shape {stored} in {self.folder}, and {wanted} in the model.")

    def read(self, kind: str, name: str, start: int, stop: int) -> torch.Tensor:
        """A range of the flattened tensor, in fp32. `kind` is weight, exp_avg or exp_avg_sq."""
        self.fill(
            [piece := Piece(kind, name, start, torch.empty(stop - start, dtype=torch.float32, device="cpu"))]
        )
        return piece.values

    def fill(self, pieces: Iterable[Piece]) -> None:
        """Read into flat tensors of any dtype and device, in large parallel requests."""
        wanted: list[_Wanted] = []
        for piece in pieces:
            stop, size = piece.start + len(piece.values), self.shape(piece.kind, piece.name).numel()
            if len(piece.values) and not 0 <= piece.start < stop <= size:
                raise InputError(f"{piece.key} of {self.folder} has {size} elements, so none up to {stop}.")
            for share, stored in self._holders[piece.key]:
                wanted += (_Wanted(share, b, stored.dtype, piece) for b in share.blocks(stored, piece.start, stop))
        list(self._threads.map(_fetch, _requests(wanted)))

    def check(self, rank: int, workers: int, kinds: Collection[str]) -> None:
        """Check one worker's part of the tensors of these kinds. The workers' parts together are all of them."""
        if self._state["format"] == 1:
            list(self._threads.map(Share.check_whole, self._shares[rank::workers]))
            return
        held = [
            (share, stored)
            for share in self._shares
            for key, stored in share.pieces.items()
            if key.partition("/")[0] in kinds
        ]
        total, before, wanted = sum(stored.size for _, stored in held), 0, list[_Wanted]()
        low, high = total * rank // workers, total * (rank + 1) // workers
        for share, stored in held:
            if before < high and before + stored.size > low:
                for block in share.blocks(stored, stored.start, stored.stop):
                    if low <= before + block.offset - stored.offset < high:
                        wanted.append(_Wanted(share, block, stored.dtype, None))
            before += stored.size
        list(self._threads.map(_fetch, _requests(wanted)))

    def _load_whole(self, kind: str, tensors: dict[str, torch.Tensor]) -> None:
        for name, tensor in tensors.items():
            self.require_shape(kind, name, tensor.shape)
        dense = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
        self.fill(Piece(kind, name, 0, tensor.view(-1)) for name, tensor in dense.items())
        for name, tensor in tensors.items():
            if not tensor.is_contiguous():
                tensor.detach().copy_(dense[name])

    def load_buffers(self, model: torch.nn.Module) -> None:
        self._load_whole(BUFFER, saved_buffers(model))

    def load_weights(self, model: torch.nn.Module) -> None:
        """Into a model that is not sharded. Its deferred weights stay so, and are read from here later."""
        parameters = dict(model.named_parameters())
        trained = {name: parameters[name] for name in self.position.trained}
        self._load_whole(WEIGHT, {name: tensor for name, tensor in trained.items() if not is_deferred(tensor)})
        for name, tensor in trained.items():
            if is_deferred(tensor):
                self.require_shape(WEIGHT, name, tensor.shape)
                assign(tensor, functools.partial(self.read, WEIGHT, name))
        self.load_buffers(model)
