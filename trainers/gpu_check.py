"""`make gpu-check`: the demo through the real loop on one device, with no Ray, network or outside data.

Usage: python -m trainers.gpu_check RECIPE.yaml [--device cuda|cpu]
"""

import argparse
import dataclasses
import itertools
import json
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import yaml

from data_pipeline.corpus import prepare_corpus
from data_pipeline.encoding import prepare_examples
from data_pipeline.example import Row
from data_pipeline.languages.wiki import cited_titles
from data_pipeline.records import open_inputs, prepare_records
from data_pipeline.settings import SPLITS, DataSettings
from data_pipeline.shards import Shards, map_in_process
from data_pipeline.storage import Location
from trainers.family import Family
from trainers.firma import Firma
from trainers.firma.settings import Curriculum, Weights
from trainers.grounded import Grounded, Retriever
from trainers.group import Group, joined
from trainers.history import read_history
from trainers.job import MODEL, TrainingJob
from trainers.predictor import Predictor
from trainers.settings import Decoding, TrainSettings

STOP_AT, COMPARED_STEPS, TEST_ROWS = 10, 20, 100
# GPU kernels add in no fixed order, and bf16 has 8 bits of precision.
RESUME_TOLERANCE = 0.02
LEAST_SHARE_RIGHT = 0.9
RETRIEVER_STEPS, DENOISED_STEPS = 60, 10
FIRMA_STEPS = 30
# Without the validity loss, since the machine may have no Lean.
FIRMA = {"weights": Weights(validity=0), "curriculum": Curriculum([4]), "decode_every": 10}

Result = dict[str, Any]


def prepare(
    kind: type[Family], recipe: dict[str, Any], folder: Location, **model: Any
) -> tuple[TrainingJob, list[Row]]:
    family, data = kind(kind.Settings(**recipe["model"] | model)), DataSettings(**recipe["data"])
    records = prepare_records(open_inputs(data, family.fields, family.reader()), data, family.fields, folder)
    if family.cites_pages:
        family.corpus, _ = prepare_corpus(records, data, folder)
    tokenizer = folder / "tokenizer"
    tokenizer.make_folder()
    family.write_tokenizer(tokenizer.fetch(), records.training_texts())
    train, valid, test = (
        split.files
        for split in prepare_examples(records, SPLITS, family, tokenizer, folder, map_in_process).values()
    )
    job = TrainingJob(family, TrainSettings(**recipe["train"]), 0, tokenizer, train, valid, folder, TEST_ROWS)
    return job, Shards(test).rows(range(TEST_ROWS))


def variant(job: TrainingJob, **settings: Any) -> TrainingJob:
    output = job.output / "-".join(map(str, settings.values()))
    return dataclasses.replace(job, settings=dataclasses.replace(job.settings, **settings), output=output)


def run(job: TrainingJob, group: Group, until: int | None = None) -> list[Row]:
    from trainers.loop import train

    train(job, group, lambda event: event["event"] == "step" and event["line"]["step"] == until)
    return read_history(job.output)


def loaded(job: TrainingJob, group: Group, decoding: Decoding) -> Predictor:
    job.family.before_generating(job.output / MODEL, str(group.device), map_in_process)
    return Predictor(job.family, job.output / MODEL, str(group.device), job.settings.precision, decoding)


def check_generator(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    unbroken = run(dataclasses.replace(job, output=job.output / "unbroken"), group, COMPARED_STEPS)
    run(job, group, STOP_AT)
    resumed = run(job, group)
    drift = max(abs(b["loss"] / a["loss"] - 1) for a, b in zip(unbroken, resumed[:COMPARED_STEPS], strict=True))
    written = loaded(job, group, Decoding(4, 64)).generate(rows)
    steps = [
        line
        for lines in loaded(job, group, Decoding(4, 64, task="next_step")).predict(rows[:20])
        for line in lines
    ]
    # The model reads its own references and is allowed its neighbour's, so the constraint has to act.
    swapped = [row | {"given": other["given"]} for row, other in itertools.pairwise(rows)]
    bound = loaded(job, group, Decoding(4, 64, constrain="given")).generate(swapped)
    shares = {
        "cited_right": fmean(
            set(cited_titles(text)) == set(row["given"]) for row, text in zip(rows, written, strict=True)
        ),
        "next_step_right": fmean(line["reference"] in line["prediction"] for line in steps),
    }
    strays = sum(
        not set(cited_titles(text)) <= set(row["given"]) for row, text in zip(swapped, bound, strict=True)
    )
    passed = drift <= RESUME_TOLERANCE and min(shares.values()) >= LEAST_SHARE_RIGHT and not strays
    return {"drift_after_resuming": drift, **shares, "against_the_constraint": strays, "passed": passed}


def check_retriever(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    run(job := variant(job, max_steps=RETRIEVER_STEPS, warmup_steps=5), group)
    ranked = zip(rows, loaded(job, group, Decoding()).generate(rows), strict=True)
    share = fmean(
        title in text.splitlines()[:10] for row, text in ranked for title in row["reference"].splitlines()
    )
    return {"recall10": share, "passed": share >= LEAST_SHARE_RIGHT}


def check_denoising(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    history = run(variant(job, max_steps=2 * DENOISED_STEPS, warmup_steps=0), group)
    before, after = history[0]["initial_valid_loss"], history[DENOISED_STEPS - 1]["valid_loss"]
    return {"loss_before": before, "loss_after": after, "passed": after < before}


def check_firma(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    """From scratch, and then through an adapter on that model: in 4 bits, unless ZeRO 3 forbids it."""
    first = run(job := variant(job, max_steps=FIRMA_STEPS, warmup_steps=0, batch_size=8), group)
    settings = dataclasses.replace(
        job.family.settings,
        name=str(job.output / MODEL),
        quantization="none" if job.settings.zero_stage == 3 else "4bit",
    )
    second = run(
        job := dataclasses.replace(variant(job, max_steps=FIRMA_STEPS // 2), family=Firma(settings)), group
    )
    before, between, after = first[0]["initial_valid_loss"], first[-1]["valid_loss"], second[-1]["valid_loss"]
    share = fmean(text.startswith("theorem thm") for text in loaded(job, group, Decoding(1, 40)).generate(rows))
    passed = after < between < before / 2 and share >= LEAST_SHARE_RIGHT
    return {"losses": [before, between, after], "theorems": share, "passed": passed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("there is no GPU here. The CPU form is `make gpu-check DEVICE=cpu`.")
    # Most CPUs only emulate bf16, tens of times more slowly.
    layouts: list[dict[str, Any]] = [{"precision": "bf16" if on_gpu else "fp32", "zero_stage": n} for n in (2, 3)]
    if on_gpu:
        layouts += [
            {"precision": "fp16", "zero_stage": 2},
            {"precision": "bf16", "zero_stage": 2, "offload_optimizer": True},
        ]
    device = torch.device("cuda", 0) if on_gpu else torch.device("cpu")
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch, joined(device) as group:
        recipe, results = yaml.safe_load(arguments.recipe.read_bytes()), []
        for name, check, kind, model in (
            ("generator", check_generator, Grounded, {}),
            ("retriever", check_retriever, Retriever, {}),
            ("denoising", check_denoising, Grounded, {"denoise": True}),
            ("firma", check_firma, Firma, FIRMA),
        ):
            job, rows = prepare(kind, recipe, Location.of(scratch) / name, **model)
            results += [
                {"part": name, **layout, **check(variant(job, **layout), rows, group)} for layout in layouts
            ]
    print(f"Device: {torch.cuda.get_device_name(device) if on_gpu else 'CPU'}, torch {torch.__version__}")
    print(*map(json.dumps, results), sep="\n")
    sys.exit(0 if all(result["passed"] for result in results) else 1)


if __name__ == "__main__":
    main()
