"""Which keys a job reads, as opposed to those that it only checks, copies, stores or hashes."""

import dataclasses
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.commands import ROOT

WORKING_CODE = tuple(f"{ROOT}/{package}/" for package in ("cluster", "trainers", "evaluators", "data_pipeline"))
BOOKKEEPING_FILES = {
    "recipes",
    "key_check",
    "checks",
    "unused",
    "unused_keys",
    "config_fields",
    "run_folder",
    "paths",
}
BOOKKEEPING_FUNCTIONS = ("check", "_check", "example_key")
SIZING_BATCHES = ("eval.beams", "eval.max_new_tokens")
"""Every family's batches are sized by these, whether or not it decodes."""


def _is_work(key, frame):
    if key in SIZING_BATCHES and frame.f_code.co_name == "generation_batches":
        return False
    if not frame.f_code.co_filename.startswith(WORKING_CODE):
        return False
    if frame.f_code.co_name.startswith(BOOKKEEPING_FUNCTIONS):
        return False
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(WORKING_CODE) and Path(file).stem in BOOKKEEPING_FILES:
            return False
        frame = frame.f_back
    return True


def _sections(section, prefix=""):
    yield prefix, section
    for name, value in vars(section).items():
        if dataclasses.is_dataclass(value):
            yield from _sections(value, f"{prefix}{name}.")


@contextmanager
def keys_read(recipe):
    """Gives a set that grows by each key of the recipe that the code of a stage looks at."""
    read, sections = set(), dict(_sections(recipe))
    # One class can serve two sections, and a job copies its recipe. So a section is known by how it was reached.
    reached = {}

    def listener(usual_prefix, names):
        def look_up(section, name):
            value = object.__getattribute__(section, name)
            if name in names:
                key = reached.get(id(section), (usual_prefix,))[0] + name
                if dataclasses.is_dataclass(value):
                    reached[id(value)] = f"{key}.", value
                elif key not in read and _is_work(key, sys._getframe(1)):
                    read.add(key)
            return value

        return look_up

    with pytest.MonkeyPatch.context() as patch:
        for prefix, section in sections.items():
            patch.setattr(type(section), "__getattribute__", listener(prefix, set(vars(section))), raising=False)
        yield read
