"""python -m tests.support.release: store what this version writes, for every later one to open."""

import json
import shutil
import tarfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import torch

from cluster import load_recipe, run_search, run_study
from cluster.runtime.workers import Workers, open_workers
from cluster.stages.job import Job
from cluster.stages.pipeline import run_job
from tests.support.commands import ROOT
from tests.support.data.tiny_mizar import write_library
from tests.support.jobs import of_use, run_here
from tests.support.services.servers import tiny_chat_model
from trainers.training.group import joined

RELEASES = ROOT / "tests/releases"
FOLDER = Path("/tmp/release")  # a run's files hold its address
INPUTS = FOLDER / "inputs"
SHAPE = ["model.width=8", "model.heads=2", "model.layers=1"]
STEPS = ["train.max_steps=6", "train.batch_size=4", "train.warmup_steps=0", "train.checkpoint_every=2"]
TINY = [*SHAPE, *STEPS, "train.keep_checkpoints=1", "data.synthetic_rows=80", "eval.max_new_tokens=6"]
BYTES = "model.vocabulary=280"
RUNS = {
    "grounded": ["demo/retrieved", *TINY, BYTES, *(f"retriever.{key}" for key in (*SHAPE, *STEPS, BYTES))],
    "firma": ["demo/firma", *TINY, BYTES, "eval.samples=0"],
    "translation": ["demo/xlm", *TINY, "data.valid_rows=8", "data.test_rows=8"],
    "adapter": ["demo/firma", *TINY, f"model.name={INPUTS}/base", "model.lora_rank=2", "eval.samples=0"],
    "feedback": [
        "nmt/feedback-small",
        *TINY,
        f"data.path={INPUTS}/library",
        "data.valid_rows=4",
        "data.test_rows=2",
    ],
}
RUNS = {name: [recipe, *of_use(recipe, keys)] for name, (recipe, *keys) in RUNS.items()}
RATES = "search.space.train.learning_rate={log: [1.0e-3, 1.0e-1]}"
SEARCH = ["demo/closed-book", *TINY, BYTES, RATES, "search.trials=2", "search.confirm_seeds=2", "search.keep=1"]
STUDY = ["demo/study", *TINY, BYTES, "study.seeds=[0]", "study.only=closed-book,gold-references"]


class _Interrupted(Workers):
    def train(self, job, on_event):
        def hear(event):
            if event["event"] == "step" and event["line"]["step"] == 5 and job.output.name != "retriever":
                raise KeyboardInterrupt
            return on_event(event)

        super().train(job, hear)


def _write(group):
    def keys(command, name):
        return command[0], [*command[1:], f"output={FOLDER / name}", "wandb.mode=disabled"]

    tiny_chat_model(INPUTS / "base")
    write_library(INPUTS / "library")
    for name, command in RUNS.items():
        run_here(command[0], FOLDER / name, group, *command[1:])
        recipe = load_recipe(*keys(command, f"{name}-interrupted"))
        with suppress(KeyboardInterrupt), open_workers(recipe) as workers:
            run_job(Job.of(recipe, _Interrupted(workers.session, workers.screen)))
    run_search(*keys([*SEARCH, "search.parallel=1"], "search"))
    run_study(*keys([*STUDY, "study.parallel=1"], "study"))
    (FOLDER / "commands.json").write_text(json.dumps(RUNS | {"search": SEARCH, "study": STUDY}))


def _kept(member):
    """A log names the machine's files, and the cache is made again."""
    return None if member.name.endswith((".log", ".proofmill-cache")) else member


def main():
    FOLDER.mkdir()
    INPUTS.mkdir()
    try:
        with joined(torch.device("cpu")) as group:
            _write(group)
        with tarfile.open(RELEASES / f"{metadata.version('proofmill')}.tar.xz", "x:xz") as archive:
            archive.add(FOLDER, ".", filter=_kept)
    finally:
        shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
