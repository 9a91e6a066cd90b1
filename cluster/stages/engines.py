"""Which engine generates: one for a trained model and its baseline alike."""

import dataclasses
from typing import Any

from cluster.folders.evaluation import PREDICTIONS, EvaluationFolder
from cluster.folders.run import RunFolder
from cluster.stages.job import Job
from data_pipeline.core.errors import InputError
from data_pipeline.core.example import Row
from data_pipeline.core.storage import Location
from trainers.contract.family import Family
from trainers.contract.protocols import EngineChoice, Engines, Site, optional


def choose_engine(job: Job, run: RunFolder | None, row: Row | None = None) -> EngineChoice:
    """Raises InputError if `eval.engine` cannot work. `run` has the model, or the one it starts from."""
    if not hasattr(job.family, Engines.choose_engine.__name__):
        return EngineChoice()
    return optional(job.family, Engines).choose_engine(
        job.recipe.eval, run.model if run else None, row, job.workers.site()
    )


def check_engine(job: Job, run: RunFolder | None) -> None:
    """Before any work."""
    if job.until == "evaluate" and job.recipe.eval.names_an_engine():
        choose_engine(job, run)


def without_a_server(family: Family, settings: Any, model: Location, site: Site) -> EngineChoice:
    """The built-in engine, for work that is too short to wait a minute for a server."""
    if hasattr(settings, "engine"):
        settings = dataclasses.replace(settings, engine=EngineChoice.name)
    return optional(family, Engines).choose_engine(settings, model, None, site)


def like(trained: EvaluationFolder, engine: EngineChoice) -> EngineChoice:
    """For a baseline. The trained model's predictions may be from an earlier launch, on another machine."""
    folder = trained.with_predictions()
    used = next(iter((folder / PREDICTIONS).json_lines())).get("engine", engine.name) if folder else engine.name
    if used not in (engine.name, EngineChoice.name):
        raise InputError(
            f"{folder} was generated with {used}, and its baseline would be with {engine.name}. "
            "Name that vLLM in eval.vllm.command, or set eval.engine=transformers to generate both again."
        )
    return engine if used == engine.name else EngineChoice(workers=engine.workers)
