"""A copy of a run's, search's or study's folder on this machine."""

from collections.abc import Collection, Iterator
from pathlib import Path

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.outputs import Output
from data_pipeline.core.storage import Location
from trainers.training.job import MODEL

RECORDS = ("run.json", "search.json", "study.json")


def _files(folder: Location, left_out: Collection[str]) -> Iterator[Location]:
    # A study's variant may be called `model`, so only a run's own folders are left out.
    children = folder.children()
    is_run = any(child.name == RECORDS[0] for child in children)
    for child in children:
        if not child.is_folder():
            yield child
        elif not (is_run and child.name in left_out):
            yield from _files(child, left_out)


def fetch_results(output: str, folder: Path | None, checkpoints: bool, model: bool) -> dict[str, str | int]:
    """An earlier copy of the same output is replaced whole, so that it never mixes two states of the run."""
    source = Location.of(output)
    record = next((source / name for name in RECORDS if (source / name).exists()), None)
    if record is None:
        where = " That is a path on the cluster: fetch from a machine that mounts it." * source.is_local
        raise InputError(f"{output} holds no results.{where}")
    folder = (folder or Path("runs", source.name)).expanduser().resolve()
    # `wandb sync` leaves notes of its own.
    (copy := Output(Location.of(folder), f"jobs fetch {source}", disposable="wandb")).check(is_folder=True)
    status = record.read_json()["status"]
    files = list(_files(source, ["checkpoints"] * (not checkpoints) + [MODEL] * (not model)))
    with copy.writing() as draft:
        for file in files:
            local = Path(draft.path, file.path.removeprefix(f"{source.path}/")).resolve()
            if not local.is_relative_to(draft.path):
                raise InputError(f"{file} has a name that leads out of its folder.")
            try:
                local.parent.mkdir(parents=True, exist_ok=True)
                file.download(local)
            except OSError as error:
                advice = "" if file.exists() else " The job has just removed it. Fetch again."
                raise InputError(f"{file} cannot be copied to {folder}: {first_line(error)}.{advice}") from error
    return {"folder": str(folder), "output": str(source), "status": status, "files": len(files)}
