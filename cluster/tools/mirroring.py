"""`proofmill fetch`: all that a recipe would download, put where nodes with no internet can read it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from cluster.config.recipes import retriever_recipe
from cluster.config.settings import Recipe
from cluster.folders.revisions import Repository, Revisions, repositories
from cluster.runtime.console import Screen
from cluster.tools.resolving import Resolved
from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.mirror import MODELS, copy_in, entry, marker, mirrored_commit
from data_pipeline.core.outputs import Output
from data_pipeline.core.storage import Location
from data_pipeline.readers.sources import load_dataset
from trainers.modeling.names import is_hub_model
from trainers.modeling.pretrained import copy_model


class Mirrored(TypedDict):
    mirror: str
    entries: list[dict[str, object]]


def _needs_of(recipe: Recipe) -> Iterator[Repository]:
    yield from (repository for repository, _, _ in repositories(recipe))
    if recipe.retriever.is_own():
        yield from _needs_of(retriever_recipe(recipe))


def needs(resolved: Resolved) -> list[Repository]:
    """For a run, search or study that has begun, the commits that it keeps."""
    record = Location.of(resolved.recipes[0].output) / f"{resolved.command}.json"
    revisions = Revisions(record.read_json() if record.exists() else None)
    found = [need for recipe in resolved.recipes for need in _needs_of(revisions.pin(recipe, look_up=False))]
    for key, dimension in resolved.document.get("search", {}).get("space", {}).items():
        if key.endswith("model.name"):
            for name in filter(is_hub_model, dimension.get("choice", [])):
                kept = (revisions.commits or {}).get(f"{MODELS}/{name}@main")
                found.append(Repository(MODELS, key, name, kept))
    return list({(need.kind, need.name, need.revision, need.subset): need for need in found}.values())


def _copy(need: Repository, commit: str | None, folder: Path) -> None:
    if need.kind == MODELS:
        copy_model(need.name, folder, commit)
    else:
        load_dataset(need.key, need.name, need.name, need.subset, commit).save_to_disk(folder)


def fill_mirror(resolved: Resolved, mirror: Location) -> Mirrored:
    try:
        mirror.make_folder()
    except OSError as error:
        raise InputError(f"The mirror {mirror} cannot be made: {first_line(error)}") from error
    held: list[dict[str, object]] = []
    with Screen() as screen:
        for need in needs(resolved):
            place = mirror, need.kind, need.name, need.subset, need.revision
            folder = copy_in(*place) or entry(*place)
            if is_new := not marker(folder).exists():
                (output := Output(folder, "fetch")).check(is_folder=True)
                with screen.bar(f"Fetching {need.name}"), output.writing() as draft:
                    draft.make_folder()
                    _copy(need, commit := need.commit(), Path(draft.path))
                marker(folder).write_text(commit or "")
            about = {"kind": need.kind, "name": need.name, "subset": need.subset}
            held.append({**about, "commit": mirrored_commit(folder), "folder": str(folder), "new": is_new})
    return {"mirror": str(mirror), "entries": held}
