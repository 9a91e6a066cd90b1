"""The model as it was before training, which a run is compared with."""

from cluster.folders.run import RunFolder
from cluster.stages.job import Data, Job
from cluster.stages.train import export_untrained
from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from trainers.contract.family import Family
from trainers.contract.protocols import Evaluated, Preflight, optional
from trainers.training.job import MODEL, TrainingJob

SUFFIX = "-baseline"
"""Ends the name of its folders under `eval/`."""
WITHOUT_IT = "To score the trained model alone, set eval.baseline=false."


def baseline_family(job: Job, family: Family) -> Family | None:
    return optional(family, Evaluated).baseline(job.recipe.eval) if job.with_baseline else None


def baseline_model(job: Job, data: Data, family: Family, scratch: Location) -> Location:
    """That of `model.init_from`, or else one that is saved in `scratch`."""
    try:
        if address := job.recipe.model.init_from:
            start = RunFolder.trained(address, "model.init_from=")
            job.folder.check_hashes({"model.init_from": start.training()["digest"]}, "")
            optional(family, Preflight).check(job.recipe.eval, start.checked_model(family))
            return start.model
        optional(family, Preflight).check(job.recipe.eval, None)
    except InputError as error:
        raise InputError(f"The baseline: {error} {WITHOUT_IT}") from error
    export_untrained(TrainingJob(family, job.recipe.train, job.recipe.seed, data.tokenizer, [], [], scratch))
    return scratch / MODEL
