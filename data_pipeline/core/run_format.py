"""The format version of a folder's record, which all that opens one checks."""

from typing import Any

from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location

RUN_FORMAT = 2


def read_record(file: Location, latest: int) -> dict[str, Any]:
    """One of a later release, or of another program, is refused."""
    record = file.read_json()
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise InputError(f"{file} was not written by proofmill, so its folder is left as it is.")
    if record["format_version"] > latest:
        raise InputError(f"{file.parent} was written by a later proofmill. Upgrade to open it.")
    return record


def read_run_record(folder: Location) -> dict[str, Any]:
    return read_record(folder / "run.json", RUN_FORMAT)
