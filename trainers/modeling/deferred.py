"""Tensors whose values stay in their files until they are needed, so that a worker can read its share alone.

Code that uses one's values gets them: it then becomes an ordinary tensor, in place, at the cost of its memory.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeGuard

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from trainers.modeling.spreading import bring_home

Read = Callable[[int, int], Tensor]
"""Gives the elements from `start` to `stop` of a flattened tensor, on the CPU."""
PIECE = 1 << 24
"""Elements that are read at once."""
DEFERRING = ContextVar("deferring", default=False)

_PROPERTIES_WITH_VALUES = {"data", "T", "mT", "H", "mH", "real", "imag", "__cuda_array_interface__"}
_WITHOUT_VALUES = {
    *("size", "dim", "numel", "nelement", "element_size", "__len__", "__hash__", "is_floating_point"),
    *("is_complex", "requires_grad_", "_has_compatible_shallow_copy_type"),
}
_CASTS = {"to", "cpu", "float", "half", "bfloat16", "contiguous"}
_RESHAPES = {"__getitem__", "view", "reshape", "squeeze", "unsqueeze", "flatten", "clone"}
_CONSTRUCTORS = {"tensor", "as_tensor", "asarray", "new_tensor"}


class _LoadingForOthers(TorchFunctionMode):
    """`torch.tensor(weight)` and `other.data = weight` never ask the weight's class, and would take its NaN."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _CONSTRUCTORS or (name == "__set__" and not isinstance(args[0], Deferred)):
            for argument in (*args, *(kwargs or {}).values()):
                load(argument)
        return func(*args, **(kwargs or {}))


@contextmanager
def deferring_weights() -> Iterator[None]:
    """`load_pretrained` reads no parameter. The caller reads what it needs of each, to where it needs it."""
    token = DEFERRING.set(True)
    try:
        with _LoadingForOthers():
            yield
    finally:
        DEFERRING.reset(token)


@dataclass
class _Contents:
    """Aliases of a tensor share this, as they would share a storage."""

    read: Read
    whole: Tensor | None = None


class Deferred(Tensor):
    _contents: _Contents
    _read_only = False
    """Nothing will write to it, so its views and joins can be deferred too."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        with torch._C.DisableTorchFunctionSubclass():
            is_property = name in ("__get__", "__set__")
            if name in _WITHOUT_VALUES or (is_property and func.__self__.__name__ not in _PROPERTIES_WITH_VALUES):
                return func(*args, **kwargs)
            if all(map(is_deferred, inputs)) and (result := _put_off(func, args, kwargs, inputs)) is not None:
                return result
            for tensor in inputs:
                load(tensor)
        return func(*args, **kwargs)

    def __deepcopy__(self, memo: Any) -> Any:
        if not is_deferred(self):
            return load(self).__deepcopy__(memo)
        twin = deferred(self.shape, self.dtype, self._contents.read)
        twin.requires_grad_(self.requires_grad)
        vars(twin).update(vars(self), _contents=twin._contents)
        return twin


def deferred(shape: Sequence[int], dtype: torch.dtype, read: Read, read_only: bool = False) -> Deferred:
    # NaN, so that code which gets past `__torch_function__` cannot go unnoticed.
    stand_in = torch.full((), math.nan if dtype.is_floating_point else 0, dtype=dtype, device="cpu")
    tensor = Tensor._make_subclass(Deferred, stand_in.expand(*shape) if shape else stand_in)
    tensor._contents, tensor._read_only = _Contents(lambda start, stop: read(start, stop).to(dtype)), read_only
    return tensor


def is_deferred(tensor: Tensor) -> TypeGuard[Deferred]:
    return isinstance(tensor, Deferred) and tensor._contents.whole is None


def reader(tensor: Tensor) -> Read:
    """Of the values that it has now."""
    if is_deferred(tensor):
        return tensor._contents.read
    flat = tensor.detach().flatten()
    return lambda start, stop: flat[start:stop].cpu()


def _pieces(size: int) -> Iterator[tuple[int, int]]:
    return ((start, min(start + PIECE, size)) for start in range(0, size, PIECE))


def fill(target: Tensor, read: Read, first: int = 0) -> Tensor:
    """With the elements from `first` on, a piece at a time."""
    for start, stop in _pieces(target.numel()):
        target.view(-1)[start:stop] = read(first + start, first + stop)
    return target


def assign(tensor: Tensor, read: Read) -> None:
    """Give a tensor other values. A deferred one stays so."""
    if is_deferred(tensor):
        tensor._contents.read = deferred(tensor.shape, tensor.dtype, read)._contents.read
    else:
        tensor.detach().copy_(fill(torch.empty(tensor.shape, dtype=tensor.dtype), read))


def become(tensor: Tensor, data: Tensor) -> None:
    """As `tensor.data = data`, with nothing read. It stays the same object, so tied weights stay tied."""
    if isinstance(tensor, Deferred):
        is_parameter = vars(tensor).pop("_is_param", False)
        del tensor._contents, tensor._read_only
        tensor.__class__ = torch.nn.Parameter if is_parameter else Tensor  # type: ignore[assignment]
    tensor.data = data


def load(tensor: Tensor) -> Any:
    """Make it an ordinary tensor on the CPU, if it is not one."""
    if isinstance(tensor, Deferred):
        if (values := tensor._contents).whole is None:
            values.whole = fill(torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu"), values.read)
        become(tensor, values.whole)
    return tensor


def format_of(parameter: Tensor, dtype: torch.dtype) -> torch.dtype:
    """In a model that runs in `dtype`. Quantized weights keep their own."""
    return dtype if parameter.is_floating_point() and parameter.element_size() > 1 else parameter.dtype


def load_onto(model: torch.nn.Module, device: torch.device, dtype: torch.dtype | None = None) -> torch.nn.Module:
    """Read the whole model straight to a device. Buffers keep their format, as they do in DeepSpeed."""
    for parameter in model.parameters():
        wanted = format_of(parameter, dtype or parameter.dtype)
        if is_deferred(parameter):
            become(parameter, fill(torch.empty(parameter.shape, dtype=wanted, device=device), reader(parameter)))
        else:
            load(parameter).data = parameter.data.to(wanted)
    return bring_home(model, device)


def _put_off(func: Any, args: Any, kwargs: Any, inputs: list[Any]) -> Any:
    """The result of an operation on deferred tensors, or None if it needs them whole."""
    name, first = getattr(func, "__name__", ""), inputs[0]
    if name == "detach":
        alias = deferred(first.shape, first.dtype, reader(first))
        alias._contents = first._contents
        return alias
    if name == "__set__":  # of `data`, as in `model.float()`
        func(*args)
        first._contents = inputs[1]._contents
        return first
    if name == "equal":  # transformers compares tied weights that a file holds twice
        ours, theirs = map(reader, inputs)
        alike = first.shape == inputs[1].shape
        return alike and all(torch.equal(ours(*piece), theirs(*piece)) for piece in _pieces(first.numel()))
    if first.requires_grad and torch.is_grad_enabled():
        return None
    if name in _CASTS and len(inputs) == 1:
        result = func(empty := torch.empty(0, dtype=first.dtype, device="cpu"), *args[1:], **kwargs)
        if result is empty:
            return first
        return deferred(first.shape, result.dtype, reader(first), first._read_only) if result.is_cpu else None
    return _rearranged(func, args, kwargs, inputs) if all(tensor._read_only for tensor in inputs) else None


def _rearranged(func: Any, args: Any, kwargs: Any, inputs: list[Any]) -> Any:
    """What transformers does between a file's layout and a model's, such as joining the experts of a layer."""
    name, first, whole = getattr(func, "__name__", ""), inputs[0], reader(inputs[0])
    if name not in {*_RESHAPES, "cat", "stack", "chunk", "split", "transpose"}:
        return None
    shapes = tree_map_only(Tensor, lambda t: torch.empty(t.shape, dtype=t.dtype, device="meta"), (args, kwargs))
    result = func(*shapes[0], **shapes[1])

    def made(like: Tensor, read: Read) -> Deferred:
        return deferred(like.shape, like.dtype, read, read_only=True)

    def dimension(key: str, place: int) -> int:
        return int(kwargs.get(key, args[place] if len(args) > place else 0))

    if name in _RESHAPES:
        in_order = name != "__getitem__" or args[1] is Ellipsis
        return made(result, whole) if in_order and result.dtype == first.dtype else None
    if name == "transpose":
        dims = dimension("dim0", 1) % first.ndim, dimension("dim1", 2) % first.ndim
        return made(result, _transposed(whole, first.shape[min(dims) :], max(dims) - min(dims)))
    if name in ("cat", "stack"):
        dim = dimension("dim", 1) % result.ndim
        widths = [math.prod(tensor.shape[dim:]) for tensor in inputs]
        return made(result, _in_turn([_Runs(reader(t), n, n) for t, n in zip(inputs, widths, strict=True)]))
    dim = dimension("dim", 2) % first.ndim
    widths = [math.prod(part.shape[dim:]) for part in result]
    runs = (
        _Runs(whole, n, sum(widths), end - n) for n, end in zip(widths, itertools.accumulate(widths), strict=True)
    )
    return tuple(made(part, _in_turn([own])) for part, own in zip(result, runs, strict=True))


@dataclass(frozen=True)
class _Runs:
    """`width` elements of a tensor in every `stride`, from `offset` on."""

    read: Read
    width: int
    stride: int
    offset: int = 0


def _in_turn(sources: Sequence[_Runs]) -> Read:
    """The first run of each source, then the second of each, and so on."""
    ends = list(itertools.accumulate(source.width for source in sources))

    def read(start: int, stop: int) -> Tensor:
        parts = []
        while start < stop:
            turn, place = divmod(start, ends[-1])
            source = sources[index := bisect.bisect_right(ends, place)]
            count = min(ends[index] - place, stop - start)
            first = turn * source.stride + source.offset + place - (ends[index] - source.width)
            parts.append(source.read(first, first + count))
            start += count
        return torch.cat(parts)

    return read


def _transposed(source: Read, block: Sequence[int], dim: int) -> Read:
    """With dimensions 0 and `dim` of each block swapped. A block is read whole."""
    size = math.prod(block)

    def read(start: int, stop: int) -> Tensor:
        first = start - start % size
        blocks = source(first, stop + -stop % size).view(-1, *block)
        return blocks.transpose(1, dim + 1).flatten()[start - first : stop - first]

    return read
