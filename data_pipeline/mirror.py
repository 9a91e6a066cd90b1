"""A folder of models, hub datasets and WordNet, which nodes with no internet read in place of the originals."""

import os

from data_pipeline.storage import Location

VARIABLE = "PROOFMILL_MIRROR"
MODELS, DATASETS, WORDNET = "models", "datasets", "wordnet"


def entry(mirror: Location, kind: str, name: str, subset: str | None = None) -> Location:
    return mirror / kind / "--".join([*name.split("/"), *filter(None, [subset])])


def marker(folder: Location) -> Location:
    """Written last."""
    return folder.parent / f"{folder.name}.complete"


def mirrored(kind: str, name: str, subset: str | None = None) -> Location | None:
    """The mirror's copy of what a hub id names, if there is a mirror and it has one."""
    if not (address := os.environ.get(VARIABLE)) or "://" in name or name.startswith("/"):
        return None
    folder = entry(Location.of(address), kind, name, subset)
    return folder if marker(folder).exists() else None
