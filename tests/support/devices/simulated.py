"""Two devices that are not the CPU, and whose tensors keep real values, so that decoding runs on them.

Tensors meet by CUDA's rules: one that was left on the CPU, or on the other device, fails. The type is `lazy`,
which a CPU build of torch can differentiate on, and which no library treats as it does `meta`.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support.devices.flash import KERNELS
from tests.support.devices.waits import INDEXING
from trainers.modeling.process_state import temporarily

GPU, SECOND_GPU = torch.device("lazy", 0), torch.device("lazy", 1)
aten = torch.ops.aten
_TAKING_SCALARS = aten.fill_, aten.masked_fill, aten.masked_fill_, aten.index_fill_, aten.floor_divide, *INDEXING


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held, device):
        layout = held.shape, held.stride(), held.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=device)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, _, args=(), kwargs=None):
        return _run(function, args, kwargs or {})

    # With these two, `Module.to` keeps each parameter's identity, and so the ties between them.
    def __tensor_flatten__(self):
        return ["held"], self.device

    @staticmethod
    def __tensor_unflatten__(inner, device, *_):
        return OnGpu(inner["held"], device)

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.held = other.held

    def data_ptr(self):
        return self.held.data_ptr()

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self):
        raise TypeError(f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first.")

    def __repr__(self):
        return f"OnGpu({self.held}, {self.device})"


def _mapped(change, value):
    if isinstance(value, torch.Tensor):
        return change(value)
    return type(value)([_mapped(change, part) for part in value]) if type(value) in (list, tuple) else value


def _check(function, args, tensors, device):
    kind = function.overloadpacket
    if kind is aten.copy_:
        return
    takes_scalars = torch.Tag.pointwise in function.tags or kind in _TAKING_SCALARS or "_foreach" in str(kind)
    for tensor in tensors:
        is_index = kind in INDEXING and any(tensor is index for index in args[1])
        is_written = tensor is args[0] and function._schema.is_mutable
        may_stay = is_index or (takes_scalars and tensor.ndim == 0 and not is_written)
        if tensor.device != device and not (tensor.is_cpu and may_stay):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {function} found {device} and {tensor.device}"
            )


def _run(function, args, options):
    tensors = []

    def opened(tensor):
        tensors.append(tensor)
        return tensor.held if isinstance(tensor, OnGpu) else tensor

    inner = _mapped(opened, args), {key: _mapped(opened, value) for key, value in options.items()}
    source = next((tensor.device for tensor in tensors if isinstance(tensor, OnGpu)), None)
    target = options.get("device") or source
    if source is None and (target is None or target.type != GPU.type):
        return function(*args, **options)
    if source:
        _check(function, args, tensors, source)
    if target.type == GPU.type:
        target = torch.device(GPU.type, target.index or 0)
        if options.get("device"):
            inner[1]["device"] = torch.device("cpu")
        if (generator := options.get("generator")) and generator.device != target:
            raise RuntimeError(f"Expected a '{GPU.type}' device type for generator but found 'cpu'")

    def closed(result):
        if function._schema.is_mutable:
            for tensor, held in ((tensor, getattr(tensor, "held", tensor)) for tensor in tensors):
                if held is result:
                    if (tensor.shape, tensor.stride()) != (held.shape, held.stride()):
                        torch.Tensor.data.__set__(tensor, OnGpu(held, tensor.device))
                    return tensor
        return OnGpu(result, target) if target.type == GPU.type else result

    return _mapped(closed, KERNELS.get(function, function)(*inner[0], **inner[1]))


class _Placing(TorchDispatchMode):
    def __torch_dispatch__(self, function, _, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


@contextmanager
def simulated_gpus(flash=(torch.bfloat16, torch.float16)):
    """In it, this thread can use `GPU` and `SECOND_GPU`. They have flash attention in those formats."""

    def has_flash(call):
        return call.query.device.type == GPU.type and call.query.dtype in flash and cuda.flash_sdp_enabled()

    cuda, lifted = torch.backends.cuda, torch._C._only_lift_cpu_tensors()
    torch._C._set_only_lift_cpu_tensors(True)  # or `torch.tensor` would copy its values behind the mode's back
    # Recomputing activations looks for the device's module, and its random state.
    state = SimpleNamespace(_initialized=False)
    try:
        with (
            temporarily(vars(cuda), can_use_flash_attention=has_flash),
            temporarily(vars(torch), lazy=state),
            _Placing(),
        ):
            yield
    finally:
        torch._C._set_only_lift_cpu_tensors(lifted)
