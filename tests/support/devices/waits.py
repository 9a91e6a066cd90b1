"""The calls at which a CUDA host would wait for its device."""

import traceback
from contextlib import contextmanager
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_
_READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_MACHINERY = tuple(str(Path(file).parent) + "/" for file in (torch.__file__, __file__))


def _waits(function, args, options, on_device):
    kind = function.overloadpacket
    if kind is aten._to_copy:
        crosses = args[0].is_cpu != ((options.get("device") or args[0].device).type == "cpu")
        return crosses and not options.get("non_blocking")
    if kind is aten.copy_:
        return args[0].is_cpu != args[1].is_cpu and not any(args[2:]) and args[1].ndim + args[0].is_cpu > 0
    if not (args and isinstance(args[0], torch.Tensor) and on_device(args[0])):
        return False
    if kind in INDEXING:
        indices = [index for index in args[1] if index is not None]
        return any(index.dtype == torch.bool or not on_device(index) for index in indices)
    if kind is aten.repeat_interleave:
        return options.get("output_size") is None
    return kind is aten.masked_scatter_backward or bool(_READING.intersection(function.tags))


def _note(found, name):
    frame = next(f for f in reversed(traceback.extract_stack()) if not f.filename.startswith(_MACHINERY))
    found.append(f"{name} at {frame.filename}:{frame.lineno}")


class _Operators(TorchDispatchMode):
    def __init__(self, found, on_device):
        super().__init__()
        self.found, self.on_device = found, on_device

    def __torch_dispatch__(self, function, _, args=(), kwargs=None):
        if _waits(function, args, kwargs or {}, self.on_device):
            _note(self.found, function.overloadpacket.__name__)
        return function(*args, **(kwargs or {}))


class _Lists(TorchFunctionMode):
    """A CPU tensor gives its list through no operator."""

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_function__(self, function, _, args=(), kwargs=None):
        if function is torch.Tensor.tolist:
            _note(self.found, "tolist")
        return function(*args, **(kwargs or {}))


@contextmanager
def counting_waits(on_cpu=False):
    """A list that gains the operator and line of each wait in this thread. Enter it inside `simulated_gpus`.

    They are `item`, `tolist`, a result whose shape follows the values, a boolean index, and a blocking copy either
    way. With `on_cpu`, every CPU tensor stands for one on a device, as DeepSpeed needs. No copy shows then.
    """
    found = []
    with _Operators(found, lambda tensor: on_cpu or not tensor.is_cpu):
        if on_cpu:
            with _Lists(found):
                yield found
        else:
            yield found
