"""A model's safetensors: one file for a small model, and shards with an index for a large one."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from data_pipeline.core.errors import InputError
from trainers.modeling.deferred import assign, deferred, fill, reader

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
SHARD_BYTES = 10**9
"""The most in one file, unless one tensor is larger. A worker holds one shard while it writes it."""
STORED_DTYPES = {
    **{"F64": torch.float64, "F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16},
    **{"I64": torch.int64, "I32": torch.int32, "I16": torch.int16, "I8": torch.int8},
    **{"U8": torch.uint8, "BOOL": torch.bool, "C64": torch.complex64},
}
"""By their names in a file's header."""

Writers = dict[Path, Callable[[Path], None]]
"""For each shard, a function that writes it to the path that it is given."""
_postponed: ContextVar[Writers | None] = ContextVar("postponed", default=None)


def _read(file: Path, offset: int, dtype: torch.dtype, start: int, stop: int) -> Tensor:
    # The library maps a file, and mapped pages count as the worker's memory.
    content = torch.empty((stop - start) * dtype.itemsize, dtype=torch.uint8, device="cpu")
    with file.open("rb") as stream:
        stream.seek(offset + start * dtype.itemsize)
        if stream.readinto(content.numpy().data) < len(content):
            raise InputError(f"{file} is damaged (it is shorter than its header says). Restore it from a copy.")
    return content.view(dtype)


def open_tensors(files: Iterable[Path]) -> dict[str, Tensor]:
    """Deferred, from files that `check_layout` has passed. Those in a rare format, such as fp8, are left out."""
    tensors: dict[str, Tensor] = {}
    for file in files:
        with file.open("rb") as stream:
            header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
            header.pop("__metadata__", None)
            for name, entry in header.items():
                if dtype := STORED_DTYPES.get(entry["dtype"]):
                    read = functools.partial(_read, file, stream.tell() + entry["data_offsets"][0], dtype)
                    tensors[name] = deferred(entry["shape"], dtype, read, read_only=True)
    return tensors


def open_model(folder: Path) -> dict[str, Tensor]:
    """What `save_model` wrote."""
    if not (folder / INDEX).exists():
        return open_tensors([folder / SINGLE])
    return open_tensors(
        folder / name for name in set(json.loads((folder / INDEX).read_bytes())["weight_map"].values())
    )


def distinct_tensors(model: torch.nn.Module) -> dict[str, Tensor]:
    """Its state, with tied weights under their first name alone."""
    first: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        first.setdefault(id(tensor), (name, tensor))
    return dict(first.values())


def is_large(model: torch.nn.Module) -> bool:
    return sum(tensor.nbytes for tensor in distinct_tensors(model).values()) > SHARD_BYTES


def save_model(model: torch.nn.Module, folder: Path) -> None:
    if is_large(model):
        save_shards(distinct_tensors(model), folder)
    else:
        safetensors.torch.save_model(model, str(folder / SINGLE))


def load_model(model: torch.nn.Module, folder: Path) -> None:
    if not (folder / INDEX).exists():
        safetensors.torch.load_model(model, folder / SINGLE)
        return
    ours, stored = distinct_tensors(model), open_model(folder)
    for name in sorted(ours.keys() | stored.keys()):
        if name not in ours or name not in stored or ours[name].shape != stored[name].shape:
            raise InputError(f"The weights in {folder} do not fit this recipe's model.* keys: {name} differs.")
        assign(ours[name], reader(stored[name]))


def _write(tensors: Mapping[str, Tensor], file: Path) -> None:
    copies = {name: fill(torch.empty(t.shape, dtype=t.dtype), reader(t)) for name, t in tensors.items()}
    safetensors.torch.save_file(copies, file, {"format": "pt"})


def save_shards(tensors: Mapping[str, Tensor], folder: Path) -> None:
    """In the layout that transformers loads."""
    shards: list[dict[str, Tensor]] = []
    room = -1
    for name, tensor in tensors.items():
        if tensor.nbytes > room:
            shards.append({})
            room = SHARD_BYTES
        shards[-1][name] = tensor
        room -= tensor.nbytes
    files = {f"model-{n:05d}-of-{len(shards):05d}.safetensors": shard for n, shard in enumerate(shards, 1)}
    index = {
        "metadata": {"total_size": sum(tensor.nbytes for tensor in tensors.values())},
        "weight_map": {name: file for file, shard in files.items() for name in shard},
    }
    (folder / INDEX).write_text(json.dumps(index, indent=2), encoding="utf-8")
    for file, shard in files.items():
        if (writers := _postponed.get()) is None:
            _write(shard, folder / file)
        else:
            writers[folder / file] = functools.partial(_write, shard)


@contextmanager
def postponing_shards() -> Iterator[Writers]:
    """`save_shards` leaves its shards to the caller, who can share them out and send each where it belongs."""
    writers: Writers = {}
    token = _postponed.set(writers)
    try:
        yield writers
    finally:
        _postponed.reset(token)
