"""The light install lacks the libraries of `proofmill[train]`. What needs one of them says so."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata

from data_pipeline.core.errors import InputError


@contextmanager
def naming_the_train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        missing = str(error.name).partition(".")[0]
        extra = [line for line in metadata.requires("proofmill") or () if re.search(r"extra == .train.", line)]
        if missing.replace("_", "-") not in [re.split(r"[^\w-]", line)[0] for line in extra]:
            raise
        raise InputError(
            f"This needs the training libraries, and {missing} is missing: pip install 'proofmill[train]'"
        ) from error
