"""Content hashes: the keys of the cache and the identity of a run."""

import functools
import hashlib
import json
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # it loads Arrow, which `--help` does without
    from data_pipeline.core.storage import Location


def digest(*parts: Any) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(file: "Location") -> str:
    """SHA-256, as `sha256sum` prints it."""
    state = hashlib.sha256()
    with file.open() as stream:
        while block := stream.read(1 << 22):
            state.update(block)
    return state.hexdigest()


def folder_digest(folder: "Location", suffixes: tuple[str, ...] = ("",)) -> str:
    """A hash of the names and bytes of the files directly in a folder."""
    files = [file for file in folder.children() if file.name.endswith(suffixes) and not file.is_folder()]
    return digest({file.name: file_digest(file) for file in files})


def code_digest(*places: Path) -> str:
    """A hash of Python files and folders of them, so that no cache outlives the code that filled it."""
    files = [file for place in places for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])]
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])


@functools.cache
def package_digest(*names: str) -> str:
    """`code_digest` of whole packages. They are found by name, so a module that moves stays in the key."""
    return code_digest(*(Path(str(resources.files(name))) for name in names))


def fingerprint(*texts: str) -> int:
    """A 64-bit hash of texts that ignores how they are spaced."""
    joined = "\0".join(" ".join(text.split()) for text in texts)
    return int.from_bytes(hashlib.blake2b(joined.encode(), digest_size=8).digest())
