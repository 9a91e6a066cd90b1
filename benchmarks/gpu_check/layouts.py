"""Each model trains a few steps in each layout, with a stop in them, and must follow plain fp32."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.gpu.results import Result, checked
from benchmarks.jobs import run, training_job, with_layout
from benchmarks.speed.paper_sizes import QWEN_TINY, write_model
from cluster.config.loading import load_recipe
from data_pipeline.core.example import Row
from data_pipeline.core.storage import Location
from trainers.modeling.hardware import choose_precision
from trainers.training.group import Group
from trainers.training.job import TrainingJob

STEPS, STOP_AT = 10, 7
# bf16 has 8 bits of precision. On a CPU its gaps reach 0.003.
TOLERANCES = {"fp32": 1e-3, "rounded": 0.01}
SMALL = [
    *("data.synthetic_rows=200", f"train.max_steps={STEPS}", "train.batch_size=4"),
    *("train.warmup_steps=0", "train.learning_rate=1e-3", "train.validate_rows=4"),
]
SENTENCES = ["data.valid_rows=10", "data.test_rows=10"]
NO_LEAN = ["model.weights.validity=0", "model.curriculum.levels=[4]"]
"""The machine may have none."""
MODELS = {
    "lm, pretrained": ["demo/lm", f"train.validate_every={STEPS}", "model.lora_rank=0"],
    "lm, with an adapter": ["demo/lm", f"train.validate_every={STEPS}"],
    "grounded, with denoising": ["demo/grounded", "model.denoise=true"],
    "retriever": ["demo/retriever"],
    "firma": ["demo/firma", *NO_LEAN],
    "nmt": ["demo/nmt", *SENTENCES],
    "unmt": ["demo/unmt", *SENTENCES],
    "xlm": ["demo/xlm", *SENTENCES],
}
PRETRAINED = ("lm, pretrained", "lm, with an adapter")
"""Their weights are read from files, each straight to its place."""
COMPILED = ("grounded, with denoising", "firma")

Layout = dict[str, Any]


def _layouts(model: str, device: torch.device) -> list[Layout]:
    """The device's own precision on ZeRO 3, and then what only a GPU can do, or do quickly."""
    usual = {"precision": choose_precision("auto", device), "zero_stage": 2}
    found = [usual | {"zero_stage": 3}]
    if device.type == "cuda":
        more: list[Layout] = [
            {},
            {"precision": "fp32"},  # whose tolerance is tight enough to show a fault in resuming
            {"precision": "fp16"},
            {"precision": "fp32", "tf32": True},
            {"offload_optimizer": True},
            {"zero_stage": 3, "offload_optimizer": True, "offload_parameters": True},
        ]
        more += [{"zero_stage": 3, "offload_parameters": True}] * (model in PRETRAINED)
        more += [{"compile": True}] * (model in COMPILED)
        found += [usual | change for change in more]
    return found


def variant(job: TrainingJob, **settings: Any) -> TrainingJob:
    output = job.output / "-".join(f"{key}={value}" for key, value in settings.items())
    return dataclasses.replace(with_layout(job, **settings), output=output)


def check_layout(job: TrainingJob, plain: Callable[[], list[Row]], group: Group) -> Result:
    # From a higher loss scale fp16 would skip some updates, and then not follow fp32.
    with patch("trainers.training.zero.FIRST_LOSS_SCALE_POWER", 10):
        run(job, group, STOP_AT)
        history = run(job, group)
    if skipped := sum(line["gradient_norm"] is None for line in history):
        return {"skipped_updates": skipped, "passed": False}
    ratios = [ours["loss"] / theirs["loss"] for ours, theirs in zip(history, plain(), strict=True)]
    ratios.append(history[0]["gradient_norm"] / plain()[0]["gradient_norm"])
    gap = max(abs(ratio - 1) for ratio in ratios)
    is_exact = job.settings.precision == "fp32" and not job.settings.tf32
    return {"largest_gap": gap, "passed": gap <= TOLERANCES["fp32" if is_exact else "rounded"]}


def check_all(model: str, folder: Location, group: Group) -> Iterator[Result]:
    recipe, *overrides = MODELS[model]
    weights = Path(folder.path, "weights")
    if model in PRETRAINED:
        write_model(QWEN_TINY, weights, "cpu")
    overrides.append(f"model.name={weights}" if model in PRETRAINED else "model.width=32")
    job = training_job(load_recipe(recipe, [*SMALL, *overrides]), folder / "run")
    plain = functools.cache(functools.partial(run, variant(job, precision="fp32", zero_stage=0), group))
    for layout in _layouts(model, group.device):
        yield checked({"model": model, **layout}, check_layout, variant(job, **layout), plain, group)
