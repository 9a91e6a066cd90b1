"""A folder of models and hub datasets, which nodes with no internet read in place of the originals."""

import os
from urllib.parse import quote

from data_pipeline.core.storage import Location

VARIABLE = "PROOFMILL_MIRROR"
MODELS, DATASETS = "models", "datasets"
COMPLETE = ".complete"


def entry(
    mirror: Location, kind: str, name: str, subset: str | None = None, revision: str | None = None
) -> Location:
    ending = f"@{quote(revision, safe='')}" if revision and revision != "main" else ""
    return mirror / kind / ("--".join([*name.split("/"), *filter(None, [subset])]) + ending)


def marker(folder: Location) -> Location:
    """Written last. It holds the commit that was copied."""
    return folder.parent / f"{folder.name}{COMPLETE}"


def mirrored_commit(folder: Location) -> str | None:
    return marker(folder).read_bytes().decode().strip() or None


def mirrored(kind: str, name: str, subset: str | None = None, revision: str | None = None) -> Location | None:
    """The mirror's copy of what a hub id names, if there is a mirror and it has one of that revision."""
    if not (address := os.environ.get(VARIABLE)) or "://" in name or name.startswith("/"):
        return None
    return copy_in(Location.of(address), kind, name, subset, revision)


def copy_in(mirror: Location, kind: str, name: str, subset: str | None, revision: str | None) -> Location | None:
    if marker(folder := entry(mirror, kind, name, subset, revision)).exists():
        return folder
    # A commit may have been fetched by the name of its branch.
    stem = entry(mirror, kind, name, subset).name
    names = (file.name.removesuffix(COMPLETE) for file in folder.parent.children() if file.name.endswith(COMPLETE))
    copies = (folder.parent / name for name in names if name.partition("@")[0] == stem)
    return next((copy for copy in copies if revision and mirrored_commit(copy) == revision), None)
