"""`make gpu-check`: the demo through the real loop on one device, with no Ray, network or outside data.

Usage: python -m trainers.gpu_check RECIPE.yaml [--device cuda|cpu]
"""

import argparse
import dataclasses
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import yaml

from data_pipeline.corpus import prepare_corpus
from data_pipeline.encoding import prepare_examples
from data_pipeline.languages.wiki import cited_titles
from data_pipeline.records import open_inputs, prepare_records
from data_pipeline.settings import SPLITS, DataSettings
from data_pipeline.shards import Shards, map_in_process
from data_pipeline.storage import Location
from trainers.grounded import Grounded
from trainers.group import Group, joined
from trainers.history import read_history
from trainers.job import MODEL, TrainingJob
from trainers.predictor import Predictor
from trainers.settings import Decoding, TrainSettings

STOP_AT, COMPARED_STEPS, GENERATED_ROWS = 10, 20, 100
# GPU kernels add in no fixed order, and bf16 has 8 bits of precision.
RESUME_TOLERANCE = 0.02
LEAST_SHARE_CITED_RIGHT = 0.9


def prepare(recipe: dict[str, Any], folder: Location) -> tuple[TrainingJob, Shards]:
    family, data = Grounded(Grounded.Settings(**recipe["model"])), DataSettings(**recipe["data"])
    records = prepare_records(open_inputs(data, family.fields), data, family.fields, folder)
    family.corpus, _ = prepare_corpus(records, data, folder)
    tokenizer = folder / "tokenizer"
    tokenizer.make_folder()
    family.write_tokenizer(tokenizer.fetch(), records.training_texts())
    files = {
        split: prepared.files
        for split, prepared in prepare_examples(records, SPLITS, family, tokenizer, folder, map_in_process).items()
    }
    job = TrainingJob(
        family, TrainSettings(**recipe["train"]), 0, tokenizer, files["train"], files["valid"], folder
    )
    return job, Shards(files["test"])


def check(job: TrainingJob, test: Shards, group: Group, **layout: Any) -> dict[str, Any]:
    from trainers.loop import train

    def run(name: str, until: int | None) -> list[dict[str, Any]]:
        output = job.output / "-".join([name, *map(str, layout.values())])
        variant = dataclasses.replace(job, settings=dataclasses.replace(job.settings, **layout), output=output)
        train(variant, group, lambda event: event["event"] == "step" and event["line"]["step"] == until)
        return read_history(output)

    unbroken = run("unbroken", COMPARED_STEPS)
    run("resumed", STOP_AT)
    resumed = run("resumed", None)
    drift = max(abs(b["loss"] / a["loss"] - 1) for a, b in zip(unbroken, resumed[:COMPARED_STEPS], strict=True))
    model = job.output / "-".join(["resumed", *map(str, layout.values())]) / MODEL
    predictor = Predictor(job.family, model, str(group.device), layout["precision"], Decoding(4, 64))
    rows = test.rows(range(GENERATED_ROWS))
    right = sum(
        set(cited_titles(text)) == set(cited_titles(row["reference"]))
        for row, text in zip(rows, predictor.generate(rows), strict=True)
    )
    return {
        **layout,
        "last_loss": round(resumed[-1]["loss"], 4),
        "drift_after_resuming": drift,
        "share_cited_right": right / len(rows),
        "passed": drift <= RESUME_TOLERANCE and right / len(rows) >= LEAST_SHARE_CITED_RIGHT,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("there is no GPU here. The CPU form is `make gpu-check DEVICE=cpu`.")
    layouts: list[dict[str, Any]] = [{"precision": "bf16", "zero_stage": stage} for stage in (2, 3)]
    if on_gpu:
        layouts += [
            {"precision": "fp16", "zero_stage": 2},
            {"precision": "bf16", "zero_stage": 2, "offload_optimizer": True},
        ]
    device = torch.device("cuda", 0) if on_gpu else torch.device("cpu")
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch, joined(device) as group:
        job, test = prepare(yaml.safe_load(arguments.recipe.read_bytes()), Location.of(scratch))
        results = [check(job, test, group, **layout) for layout in layouts]
    print(f"Device: {torch.cuda.get_device_name(device) if on_gpu else 'CPU'}, torch {torch.__version__}")
    print(*map(json.dumps, results), sep="\n")
    sys.exit(0 if all(result["passed"] for result in results) else 1)


if __name__ == "__main__":
    main()
