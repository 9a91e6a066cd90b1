"""What a step does beside computing: it waits, runs short of memory, is saved, and is traced."""

import functools
import gc
import gzip
import json
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.gpu.results import Result, checked
from benchmarks.jobs import run, training_job, with_layout
from cluster.config.loading import load_recipe
from data_pipeline.core.storage import Location
from trainers.training.checkpoints import store
from trainers.training.events import Event
from trainers.training.group import Group
from trainers.training.history import HistoryLine, read_history
from trainers.training.job import TrainingJob
from trainers.training.resources import usage
from trainers.training.resources.flops import device_peak
from trainers.training.resources.trace import TRACE

STEPS, TOLERANCE = 6, 1e-3
KEYS = [f"train.max_steps={STEPS}", f"train.validate_every={STEPS}", "train.validate_rows=4"]
KEYS += ["train.precision=fp32", "train.learning_rate=1e-3"]
SIZES = {
    # A batch takes a few GiB, which is several times the model, its optimizer and DeepSpeed's buckets.
    "cuda": ["model.width=512", "model.layers=8", "train.batch_size=256", "data.synthetic_rows=3000"],
    "cpu": ["model.width=32", "train.batch_size=4", "data.synthetic_rows=200"],
}

# Whether the host has room for a copy, and the layout.
CHECKPOINTS: list[tuple[bool, dict[str, Any]]] = [
    (True, {"zero_stage": 2}),
    (False, {"zero_stage": 2}),
    (True, {"zero_stage": 3}),
    (True, {"zero_stage": 3, "offload_optimizer": True}),
]


class _Killed(Exception):
    pass


def _trained(job: TrainingJob, group: Group, on_step: Callable[[int], None] = lambda _: None) -> list[Event]:
    from trainers.training.loop import train

    def hear(event: Event) -> None:
        events.append(event)
        if event["event"] == "step":
            on_step(event["line"]["step"])

    events: list[Event] = []
    train(job, group, hear)
    return events


def _following(job: TrainingJob, history: list[HistoryLine], has_happened: bool) -> Result:
    pairs = zip(read_history(job.output)[: len(history)], history, strict=True)
    gap = max(abs(ours["loss"] / theirs["loss"] - 1) for ours, theirs in pairs)
    return {"largest_gap": gap, "passed": gap <= TOLERANCE and has_happened}


@contextmanager
def _cramped(device: torch.device, needed: int, openly: bool) -> Iterator[None]:
    """With half of the memory that is `needed`. The rest is taken, or else refused when it is asked for."""
    if device.type == "cpu":
        with patch.object(usage, "CPU_PASS_BYTES", 200_000):
            yield
        return
    gc.collect()
    torch.cuda.empty_cache()
    with ExitStack() as stack:
        if openly:
            taken = [
                torch.empty(int(usage.room_for_a_pass(device)) - needed // 2, dtype=torch.uint8, device=device)
            ]
            stack.callback(torch.cuda.empty_cache)
            stack.callback(taken.clear)
        else:
            stack.callback(torch.cuda.set_per_process_memory_fraction, 1.0, device)
            torch.cuda.set_per_process_memory_fraction(needed / 2 / torch.cuda.mem_get_info(device)[1], device)
        yield


def check_memory(job: TrainingJob, group: Group, plain: Callable[[], list[HistoryLine]], openly: bool) -> Result:
    with _cramped(group.device, int(max(line["peak_memory_gib"] for line in plain()) * 2**30), openly):
        cuts = [event for event in _trained(job, group) if event["event"] == "micro_batch"]
    found = {"micro_batch_tokens": [cut["tokens"] for cut in cuts]}
    return found | _following(job, plain(), {cut["ran_out"] for cut in cuts} == {not openly})


def check_checkpoint(job: TrainingJob, group: Group, copied: bool, layout: dict[str, Any]) -> Result:
    """It is written while the next steps change the weights. Resumed from it, those steps must come out alike."""

    def kill(step: int) -> None:
        if step == STEPS - 1:
            raise _Killed

    job = with_layout(job, checkpoint_every=STEPS // 2, precision="auto", **layout)
    with patch.object(store, "room_for_a_copy", lambda _: copied << 40), suppress(_Killed):
        _trained(job, group, kill)
    unbroken = read_history(job.output)
    [start] = [event["step"] for event in _trained(job, group) if event["event"] == "start"]
    return {"resumed_from": start} | _following(job, unbroken, start == STEPS // 2)


def check_waits(job: TrainingJob, group: Group) -> Result:
    """In steps 2 to 4, by the innermost line that is not torch's. DeepSpeed's own are counted, and not judged."""
    on_gpu, lines = group.device.type == "cuda", Counter[str]()
    set_mode = torch.cuda.set_sync_debug_mode if on_gpu else lambda _: None
    passed_over = (str(Path(torch.__file__).parent), warnings.__file__, __file__)

    def note(message: Any, *_: Any, **__: Any) -> None:
        if "called a synchronizing CUDA operation" in str(message):
            frame = next(f for f in reversed(traceback.extract_stack()) if not f.filename.startswith(passed_over))
            lines[f"{'/'.join(Path(frame.filename).parts[-4:])}:{frame.lineno}"] += 1

    with warnings.catch_warnings(action="always"), ExitStack() as stack:
        warnings.showwarning = note
        stack.callback(set_mode, "default")
        job = with_layout(job, precision="auto")
        _trained(job, group, lambda step: set_mode("warn" if step < 4 else "default"))
    ours = sum(count for line, count in lines.items() if "deepspeed/" not in line)
    return {"waits_in_a_step": {line: n / 3 for line, n in lines.items()}, "passed": ours == 3 * on_gpu}


def check_trace(job: TrainingJob, group: Group) -> Result:
    _trained(with_layout(job, profile=True), group)
    events = json.loads(gzip.decompress((job.output / TRACE).read_bytes()))["traceEvents"]
    kernels = sum(event.get("cat") == ("kernel" if group.device.type == "cuda" else "cpu_op") for event in events)
    share = read_history(job.output)[-1]["mfu"]
    is_sound = 0 < (share or 0) < 1 if device_peak(group.device, "fp32") else share is None
    return {"kernels": kernels, "utilisation": share, "passed": bool(kernels) and is_sound}


def check_all(folder: Location, group: Group) -> Iterator[Result]:
    job = training_job(load_recipe("demo/lm", [*KEYS, *SIZES[group.device.type]]), folder / "plain")
    plain, on_gpu = functools.cache(functools.partial(run, job, group)), group.device.type == "cuda"
    checks: list[tuple[Any, ...]] = [({"check": "waits"}, check_waits)]
    for copied, layout in CHECKPOINTS[: None if on_gpu else 1]:
        checks.append(({"check": "a checkpoint", "copied": copied, **layout}, check_checkpoint, copied, layout))
    checks.append(({"check": "the micro-batch that fits"}, check_memory, plain, True))
    if on_gpu:  # a CPU has no allocator that refuses
        checks.append(({"check": "running out of memory"}, check_memory, plain, False))
    checks.append(({"check": "a trace"}, check_trace))  # last, since the profiler stays attached
    for number, (label, check, *inputs) in enumerate(checks):
        yield checked(label, check, replace(job, output=folder / str(number)), group, *inputs)
