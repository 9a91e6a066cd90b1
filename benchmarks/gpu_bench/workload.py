"""A model with random weights and its batches of random text, which are the same for every side."""

import random
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks.gpu.results import Result
from benchmarks.jobs import training_job
from benchmarks.speed.paper_sizes import QWEN_7B, QWEN_TINY, Size, qwen, write_model
from benchmarks.speed.training_peers import RATE
from cluster.config.loading import load_recipe
from cluster.tools.planning import meta_model_of
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from trainers.lm.losses import row_lengths
from trainers.modeling.hardware import choose_precision
from trainers.training.batches import BatchOrder, load_of
from trainers.training.job import TrainingJob
from trainers.training.resources.flops import ModelFlops, device_peak

WARM_UP, STEPS = 2, 10
MODELS = {
    "lora": Size("Qwen2.5-7B, LoRA", "lm/lora", [], QWEN_7B),
    "full": Size("Qwen2.5-1.5B, in full", "lm/full", [], qwen("qwen2", 1536, 8960, 28, 12, 2, 151936, tied=True)),
}
# Rows in a batch, and the fewest and most bytes in a row. A byte is a token here.
SHAPES = {"cuda": (32, 256, 1280), "cpu": (4, 16, 80)}


@dataclass(frozen=True)
class Workload:
    job: TrainingJob
    precision: str
    batches: list[list[Row]]
    """As the loop takes them. The first few warm up, and are not timed."""
    flops: int
    """Of the timed batches."""
    peak_flops: float | None

    def result(self, seconds: float, losses: Sequence[float], peak_bytes: int) -> Result:
        tokens = sum(map(load_of, self.batches[WARM_UP:]))
        return {
            "precision": self.precision,
            "tokens_per_second": round(tokens / seconds),
            "model_tflops": round(self.flops / seconds / 1e12, 4),
            "utilisation": self.peak_flops and round(self.flops / seconds / self.peak_flops, 3),
            "peak_mib": peak_bytes >> 20,
            "losses": [round(loss, 5) for loss in losses],
            "passed": True,
        }


def name_of(model: str, device: torch.device) -> str:
    return MODELS[model].name + ", shrunk" * (device.type == "cpu")


def _rows(count: int, fewest: int, most: int) -> Iterator[Row]:
    """A quarter of each is the prompt."""
    rng = random.Random(0)
    for _ in range(count):
        text = "".join(rng.choices(string.ascii_letters, k=rng.randint(fewest, most)))
        yield {"source": text[: len(text) // 4], "target": text[len(text) // 4 :]}


def workload(model: str, folder: Path, device: torch.device, keys: Sequence[str]) -> Workload:
    """The rate is too small to move a weight, and there is no dropout, so the losses depend on the rows alone."""
    size, (batch_size, *lengths) = MODELS[model], SHAPES[device.type]
    if not (weights := folder / "model").exists():
        write_model(size.config if device.type == "cuda" else QWEN_TINY, weights, device.type)
    # Whole batches remain after the split, and the last step, which validates, is never reached.
    Location.of(folder / "rows.jsonl").write_json_lines(_rows((STEPS + 1) * batch_size + 2, *lengths))
    own = [f"model.name={weights}", f"data.path={folder}/rows.jsonl", "data.valid_rows=1", "data.test_rows=1"]
    own += [f"train.batch_size={batch_size}", f"train.learning_rate={RATE}", "train.epochs=1"]
    own += [f"train.validate_every={STEPS + 1}", "train.activation_checkpointing=false"]
    recipe = load_recipe(size.recipe, [*own, *keys])
    job = training_job(recipe, Location.of(folder / "run"))
    examples, shapes = Shards(job.train), meta_model_of(recipe).model
    order, count = (
        BatchOrder(examples.lengths(), job.settings.batch_size, (job.seed, 0)),
        ModelFlops.within(shapes),
    )
    batches = [examples.rows(order.batch(number)) for number in range(STEPS)]
    assert count
    flops = sum(count(row_lengths(shapes, batch)) for batch in batches[WARM_UP:])
    precision = choose_precision(job.settings.precision, device)
    return Workload(job, precision, batches, flops, device_peak(device, precision))
