"""This process as a job's one worker. It may be a notebook's, so it is handed back as it was found."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
import torch.distributed as dist

from cluster.runtime.console import Screen
from cluster.runtime.interruption import SAVING, Deferral
from cluster.runtime.session import Session, environment
from data_pipeline.core.errors import marking_transient
from trainers.training.events import Event
from trainers.training.group import Group, joined
from trainers.training.job import TrainingJob

# torch's random state and process group are the whole process's, so the jobs of several threads take turns.
_TORCH = threading.RLock()


def is_like_a_new_worker(device: str) -> bool:
    """False if the caller has set torch or DeepSpeed up in a way that would change the numbers, or fail."""
    accelerator = getattr(sys.modules.get("deepspeed.accelerator.real_accelerator"), "ds_accelerator", None)
    backend = dist.get_default_backend_for_device(device)
    return (
        (torch.get_default_dtype(), torch.get_default_device().type) == (torch.float32, "cpu")
        and torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")  # type: ignore[attr-defined]
        and not (torch.is_autocast_enabled(device) or torch.is_inference_mode_enabled())
        and (accelerator is None or accelerator.device_name() == device)  # it chooses once, when it is imported
        and (not dist.is_initialized() or (dist.get_world_size(), dist.get_backend()) == (1, backend))
    )


@contextmanager
def borrowed_torch(session: Session) -> Iterator[None]:
    """For work on a model. Afterwards torch has its earlier threads and random state."""
    place = session.placement
    gpus = range(torch.cuda.device_count() if place.gpus or torch.cuda.is_initialized() else 0)
    with _TORCH, torch.random.fork_rng(gpus), torch.enable_grad():
        threads = torch.get_num_threads()
        if session.settings.cpus_per_worker:
            torch.set_num_threads(place.threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            if place.gpus:  # the memory goes back to the card, as it does when a worker ends
                gc.collect()
                torch.cuda.empty_cache()


@contextmanager
def _callers_group(device: torch.device) -> Iterator[Group]:
    """A process can have only one. DeepSpeed reads these variables."""
    with environment({"LOCAL_RANK": str(device.index or 0), "DS_ACCELERATOR": device.type}):
        yield Group(0, 1, device)


def launch(job: TrainingJob, session: Session, screen: Screen, on_event: Callable[[Event], object]) -> bool:
    """Train to the end, or to a pause. False if a signal stopped it, and the caller's handler let that pass."""
    deferral, stopped = Deferral(threading.Thread(target=screen.say, args=(SAVING,)).start), False

    def report(event: Event) -> bool:
        nonlocal stopped
        if event["event"] == "step":
            deferral.begin()  # until now there was nothing to save
        on_event(event)
        stopped = stopped or (event["event"] == "step" and deferral.held is not None)
        return stopped

    with ExitStack() as stack:
        stack.push(deferral)  # a held signal has its effect last, once all is put back
        stack.enter_context(borrowed_torch(session))
        device = torch.device(f"cuda:{torch.cuda.current_device()}" if session.placement.gpus else "cpu")
        group = stack.enter_context(_callers_group(device) if dist.is_initialized() else joined(device))
        from trainers.training.loop import train

        with marking_transient():
            train(job, group, report)
    return not stopped
