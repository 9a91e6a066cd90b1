"""The process group: joining one, and the few things that workers tell each other."""

import os
import socket
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import psutil
import torch
import torch.distributed as dist

from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from trainers.modeling.process_state import temporarily

LOOPBACK = "127.0.0.1"
TIMEOUT = timedelta(minutes=30)


class _SumOverWorkers(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, tensor: torch.Tensor) -> torch.Tensor:
        dist.all_reduce(total := tensor.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
        return _SumOverWorkers.forward(context, gradient)


@dataclass(frozen=True)
class Group:
    rank: int
    size: int
    device: torch.device
    _hosts: dist.ProcessGroup | None = None
    """The same workers over gloo. Numbers that go this way wait for no GPU, nor behind a gradient."""
    _calls: Counter[str] = field(default_factory=Counter, compare=False)

    @property
    def exchanges(self) -> int:
        """How often this worker has met the others in `gather` or `summed`."""
        return self._calls.total()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, values: Sequence[float]) -> torch.Tensor:
        """Every worker's numbers, a row each, on the CPU."""
        mine = torch.tensor(values, dtype=torch.float64, device="cpu")
        if self.size == 1:
            return mine[None]
        self._calls["gather"] += 1
        everyones = [torch.empty_like(mine) for _ in range(self.size)]
        dist.all_gather(everyones, mine, self._hosts)
        return torch.stack(everyones)

    def summed(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum of every worker's tensor. Each worker's gradient flows back to them all."""
        self._calls["summed"] += self.size > 1
        total: torch.Tensor = tensor if self.size == 1 else _SumOverWorkers.apply(tensor)
        return total

    def from_leader(self, value: int) -> int:
        return int(self.gather([value])[0, 0])

    def barrier(self) -> None:
        self.gather([0])

    def require_shared(self, folder: Location) -> None:
        """Refuse a folder that is another place for some workers, as a node's own disk is."""
        if self.size == 1:
            return
        token = self.from_leader(uuid.uuid4().int >> 80)
        probe = folder / f"probe-{token:x}"
        if self.leads:
            probe.write_text("")
        self.barrier()
        blind = self.gather([not probe.exists()])[:, 0].nonzero().flatten().tolist()
        if self.leads:
            probe.remove()
        if blind:
            raise InputError(
                f"output={folder} is not shared: worker {blind[0]} does not see what worker 0 writes."
            )


def _leave() -> None:
    dist.destroy_process_group()
    if groups := sys.modules.get("deepspeed.utils.groups"):
        groups._release_process_group_references()  # or the next training here would use the dead group


@contextmanager
def joined(
    device: torch.device,
    rank: int = 0,
    size: int = 1,
    host: str = LOOPBACK,
    share: Callable[[Any], Any] = lambda value: value,
    timeout: timedelta = TIMEOUT,
) -> Iterator[Group]:
    """Join a group, alone by default. `share` hands worker 0's value to all. Import DeepSpeed after this."""
    # DeepSpeed reads these, and takes LOCAL_RANK as the index of the GPU.
    environment = {"RANK": str(rank), "WORLD_SIZE": str(size), "LOCAL_RANK": str(device.index or 0)}
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch, ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        store: Any
        if host == LOOPBACK:
            loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
            environment.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
            # A file, since the TCP store asks a name server about its peers, even those on loopback.
            store = dist.FileStore(share(f"{scratch}/store"), size)
        else:
            # gloo would go by the host's name, which often resolves to loopback.
            for name, addresses in psutil.net_if_addrs().items():
                if host in (address.address for address in addresses):
                    environment.setdefault("GLOO_SOCKET_IFNAME", os.environ.get("GLOO_SOCKET_IFNAME", name))
            # Left to itself, the store listens on every interface. Given a socket, it listens there alone.
            listener = socket.create_server((host, 0), backlog=size) if rank == 0 else None
            address, port = share(listener.getsockname() if listener else None)
            descriptor = listener.detach() if listener else None
            store = dist.TCPStore(address, port, size, rank == 0, TIMEOUT, master_listen_fd=descriptor)
        backend = "nccl" if device.type == "cuda" else "gloo"
        stack.enter_context(temporarily(os.environ, **environment, DS_ACCELERATOR=device.type))
        # DeepSpeed makes groups of its own, and names no timeout for them.
        timeouts = dict.fromkeys(("default_pg_timeout", "default_pg_nccl_timeout"), timeout)
        stack.enter_context(temporarily(vars(dist.distributed_c10d), **timeouts))
        with temporarily(vars(sys), excepthook=sys.excepthook):  # torch would put a rank before each traceback
            dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)
        stack.callback(_leave)
        if size > 1:
            # ZeRO 3 may begin with a barrier. Until a group has used a GPU, NCCL's barrier guesses one from the
            # rank, which can hang where nodes have unlike numbers of workers.
            dist.all_reduce(torch.zeros(1, device=device))
        yield Group(rank, size, device, dist.new_group(backend="gloo", timeout=timeout) if size > 1 else None)
