"""A copy of a run's, search's or study's folder on this machine."""

import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from data_pipeline.errors import InputError, first_line
from data_pipeline.storage import Location
from trainers.job import MODEL

RECORDS = ("run.json", "search.json", "study.json")
ORIGIN = ".fetched-from"


def _files(folder: Location, left_out: Collection[str]) -> Iterator[Location]:
    # A study's variant may be called `model`, so only a run's own folders are left out.
    children = folder.children()
    is_run = any(child.name == RECORDS[0] for child in children)
    for child in children:
        if not child.is_folder():
            yield child
        elif not (is_run and child.name in left_out):
            yield from _files(child, left_out)


def _refuse_changed(copy: Path) -> None:
    fetched = (copy / ORIGIN).stat().st_ctime_ns
    for file in filter(Path.is_file, copy.rglob("*")):
        # `wandb sync` leaves notes of its own.
        if file.stat().st_ctime_ns > fetched and "wandb" not in file.relative_to(copy).parts:
            raise InputError(
                f"{file} was made or changed since the last fetch, and would be lost. Name another folder."
            )


def fetch_results(output: str, folder: Path | None, checkpoints: bool, model: bool) -> dict[str, Any]:
    """An earlier copy of the same output is replaced whole, so that it never mixes two states of the run."""
    source = Location.of(output)
    record = next((source / name for name in RECORDS if (source / name).exists()), None)
    if record is None:
        where = " That is a path on the cluster: fetch from a machine that mounts it." * source.is_local
        raise InputError(f"{output} holds no results.{where}")
    folder = (folder or Path("runs", source.name)).expanduser().resolve()
    is_copy = (folder / ORIGIN).is_file() and (folder / ORIGIN).read_text("utf-8") == str(source)
    if folder.exists() and not is_copy and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and is no earlier copy of {output}. Name another folder.")
    if is_copy:
        _refuse_changed(folder)
    status = record.read_json()["status"]
    files = list(_files(source, ["checkpoints"] * (not checkpoints) + [MODEL] * (not model)))
    shutil.rmtree(draft := folder.with_name(f"{folder.name}.partial"), ignore_errors=True)
    for file in files:
        local = (draft / file.path.removeprefix(f"{source.path}/")).resolve()
        if not local.is_relative_to(draft):
            raise InputError(f"{file} has a name that leads out of its folder.")
        try:
            local.parent.mkdir(parents=True, exist_ok=True)
            file.download(local)
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            advice = "" if file.exists() else " The job has just removed it. Fetch again."
            raise InputError(f"{file} cannot be copied to {folder}: {first_line(error)}.{advice}") from error
    (draft / ORIGIN).write_text(str(source), "utf-8")
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
    return {"folder": str(folder), "output": str(source), "status": status, "files": len(files)}
