"""The peer: transformers' `Trainer` in each of its fast ways, on the very batches that the loop has."""

import gc
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import peft
import peft.helpers
import torch
import transformers

from benchmarks.gpu.results import Result, checked
from benchmarks.gpu_bench.workload import STEPS, WARM_UP, Workload, name_of, workload
from benchmarks.speed.training_peers import IGNORED, Batch, as_tokens, shared_arguments
from data_pipeline.core.example import Row
from trainers.modeling.hardware import DTYPES
from trainers.modeling.padding import pad
from trainers.training.resources.usage import peak_bytes

CPU = torch.device("cpu")


def _padded(rows: list[Row]) -> Batch:
    """On the right, where a causal model needs no mask. With none, SDPA can take its flash kernel."""
    fills = {"input_ids": 0, "labels": IGNORED}
    return {key: pad([row[key] for row in rows], fill, CPU)[0] for key, fill in fills.items()}


# FlashAttention's own package is not on the machine. Flex attention has no backward pass on a CPU.
WAYS = {
    "Trainer, padded": ("sdpa", _padded),
    "Trainer, padding-free": ("sdpa", transformers.DataCollatorWithFlattening()),
    "Trainer, padding-free with flex attention": ("flex_attention", transformers.DataCollatorWithFlattening()),
}


def _model(work: Workload, device: torch.device) -> Any:
    """As in the loop, the weights that train have fp32 copies, and the frozen ones have none."""
    settings = work.job.family.settings
    dtype = DTYPES[work.precision if settings.lora_rank else "fp32"]
    model = transformers.AutoModelForCausalLM.from_pretrained(
        settings.name, dtype=dtype, device_map=str(device), use_cache=False, use_kernels=False
    )
    adapter = {"r": settings.lora_rank, "lora_alpha": settings.lora_alpha, "target_modules": "all-linear"}
    return (
        peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", **adapter))
        if settings.lora_rank
        else model
    )


def _steps(work: Workload, model: Any, collate: Any, rows_a_pass: int) -> tuple[float, list[float]]:
    """The seconds of the timed steps, and the loss of each step."""
    device, times, losses = model.device, list[float](), list[torch.Tensor]()

    class Timed(transformers.Trainer):  # type: ignore[misc]
        def training_step(self, *inputs: Any) -> Any:
            losses.append(super().training_step(*inputs))
            return losses[-1]

    class Clock(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, _: Any, state: Any, *__: Any, **___: Any) -> None:
            if state.global_step in (WARM_UP, STEPS):
                torch.get_device_module(device).synchronize()
                times.append(time.perf_counter())

    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch, ExitStack() as stack:
        keys = shared_arguments(scratch, device.type, len(work.batches[0]), rows_a_pass)
        keys |= {"bf16": work.precision == "bf16", "fp16": work.precision == "fp16"}
        keys |= {"train_sampling_strategy": "sequential"}
        keys |= {"logging_nan_inf_filter": False}  # it would wait for the GPU after every pass
        rows = [as_tokens(row) for batch in work.batches for row in batch]
        trainer = Timed(model, transformers.TrainingArguments(**keys), collate, rows, callbacks=[Clock()])
        trainer.remove_callback(transformers.PrinterCallback)
        # peft would copy each layer's input into fp32, for autocast to copy it back.
        stack.enter_context(peft.helpers.disable_input_dtype_casting(model))
        stack.callback(model.zero_grad)
        trainer.train()
    return times[1] - times[0], torch.stack(losses).view(STEPS, -1).sum(1).tolist()


def _timed(work: Workload, model: Any, way: str, sizes: list[int]) -> Result:
    """With the most rows in a pass that fit. Those that do not are taken from `sizes`."""
    attention, collate = WAYS[way]
    model.set_attn_implementation(attention)
    while True:
        gc.collect()
        if model.device.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        try:
            seconds, losses = _steps(work, model, collate, sizes[0])
            return work.result(seconds, losses, peak_bytes(model.device)) | {"rows_a_pass": sizes[0]}
        except torch.OutOfMemoryError:
            if len(sizes) == 1:
                raise
            del sizes[0]


def measure(model: str, folder: Path, device: torch.device, keys: Sequence[str]) -> Iterator[Result | str]:
    name = name_of(model, device)
    yield f"{name}: loading for Trainer"
    work = workload(model, folder, device, keys)
    loaded, batch_size = _model(work, device), len(work.batches[0])
    sizes = [size for size in range(batch_size, 0, -1) if batch_size % size == 0]
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would plan again for every new length
    for way, (attention, _) in WAYS.items():
        if attention == "sdpa" or device.type == "cuda":
            yield f"{name}: {way}"
            yield checked({"model": name, "side": way}, _timed, work, loaded, way, sizes)
