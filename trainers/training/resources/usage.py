"""What a worker's device holds, and whether it is at work. Nothing here waits for it."""

import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

# The rest is for gaps between the allocator's blocks, and for what NCCL takes later.
USABLE_SHARE = 0.9
# On a CPU the kernel kills a process that takes too much, and larger passes are no faster. The limit is fixed, so
# that dropout's draws do not depend on the machine.
CPU_PASS_BYTES = 2 << 30


@dataclass
class PassMemory:
    bytes: int = 0


@contextmanager
def measuring_a_pass(device: torch.device) -> Iterator[PassMemory]:
    """On a GPU, how far the allocator rises. A CPU has none to ask, so there it is what autograd keeps."""
    used = PassMemory()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        yield used
        used.bytes = torch.cuda.max_memory_allocated(device) - before
        return
    kept: dict[int, int] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        is_weight = isinstance(tensor, torch.nn.Parameter) or isinstance(tensor._base, torch.nn.Parameter)
        if not is_weight and tensor.layout is torch.strided:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor if tensor.is_leaf else tensor.detach()  # or an output would keep its own graph alive

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        yield used
    used.bytes = sum(kept.values())


def room_for_a_pass(device: torch.device) -> float:
    """In bytes, beside what is allocated now."""
    if device.type != "cuda":
        return CPU_PASS_BYTES
    ours = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    return USABLE_SHARE * ours - torch.cuda.memory_allocated(device)


def peak_bytes(device: torch.device) -> int:
    """Of a GPU's tensors, or of this process on a CPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def is_busy(device: torch.device) -> bool:
    """Whether work that was queued is still under way."""
    return device.type == "cuda" and not torch.cuda.current_stream(device).query()
