"""Finding a damaged file of weights before a model is loaded from it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.hashing import file_digest
from data_pipeline.core.storage import Location

TRAINED = "training.json"
"""The last file written into `model/`."""
WEIGHTS = ".safetensors"
RESTORE = (
    "Restore it from a copy. Or, if the run has its checkpoints, remove this folder and run its recipe again."
)


def check_layout(file: Path, shown: object, remedy: str) -> None:
    """It reads the header alone, which gives the length of the file."""
    try:
        with safe_open(file, "np"):
            pass
    except (SafetensorError, OSError) as error:
        raise InputError(f"{shown} is damaged ({first_line(error)}). {remedy}") from error


def _digests(folder: Path) -> Mapping[str, str]:
    with suppress(OSError, ValueError, KeyError):
        return dict(json.loads((folder / TRAINED).read_bytes())["weights"])
    return {}


def fetch_trained(model: Location) -> Path:
    """A run's `model/` on this machine, once its weights are known to be the bytes that training wrote."""
    digests = _digests(folder := model.fetch())
    for name in sorted({*digests, *(file.name for file in folder.glob(f"*{WEIGHTS}"))}):
        if not (folder / name).exists():
            raise InputError(f"{model / name} is missing. {RESTORE}")
        check_layout(folder / name, model / name, RESTORE)
        if name in digests and file_digest(Location.of(folder / name)) != digests[name]:
            raise InputError(f"{model / name} is damaged (its bytes are not those that were saved). {RESTORE}")
    return folder
