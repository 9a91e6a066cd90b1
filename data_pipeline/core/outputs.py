"""Writing where the user points: a command replaces only what that command wrote.

A hidden receipt beside the file or folder holds the command and a hash of each file that it left.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.hashing import file_digest
from data_pipeline.core.storage import PARTIAL, Location


def _files(place: Location) -> dict[str, fs.FileInfo]:
    """By their paths inside it. That of a lone file is empty."""
    found = [place.filesystem.get_file_info(place.path)]
    if place.is_folder():
        found = place.filesystem.get_file_info(fs.FileSelector(place.path, recursive=True))
    absent = (fs.FileType.Directory, fs.FileType.NotFound)
    return {info.path.removeprefix(place.path).lstrip("/"): info for info in found if info.type not in absent}


def _inside(place: Location, name: str) -> Location:
    return place / name if name else place


@dataclass(frozen=True)
class Output:
    place: Location
    command: str
    """As the user knows it, such as `score --rows`."""
    disposable: str | None = None
    """The name of the folders in which other programs leave notes."""

    @property
    def _receipt(self) -> Location:
        return self.place.parent / f".{self.place.name}.proofmill"

    def _written(self) -> dict[str, list[str]]:
        with suppress(OSError, InputError, LookupError, TypeError, ValueError):  # then nothing is known to be ours
            if (receipt := self._receipt.read_json())["command"] == self.command:
                return dict(receipt["files"])
        return {}

    def _own_files(self) -> dict[str, str]:
        """The hash of each file that is there. Raises InputError if replacing one would lose anything."""
        written, own = self._written(), {}
        for name, info in _files(self.place).items():
            if (info.is_file and not info.size) or self.disposable in name.split("/")[:-1]:
                continue
            file = _inside(self.place, name)
            if not (info.is_file and name in written):
                raise InputError(f"{file} exists, and `{self.command}` did not write it. {self._remedy(name)}")
            own[name] = file_digest(file)
            if own[name] not in written[name]:
                raise InputError(f"{file} has changed since `{self.command}` wrote it. {self._remedy(name)}")
        return own

    def _remedy(self, name: str) -> str:
        return f"Move it away, or name another {'folder' if name else 'file'}."

    def check(self, is_folder: bool = False) -> None:
        """Before the work is done, and not after."""
        if self.place.exists() and self.place.is_folder() != is_folder:
            raise InputError(f"{self.place} is {'not ' * is_folder}a folder, so `{self.command}` cannot write it.")
        try:
            self._own_files()
            (probe := self.place.parent / f"{self._receipt.name}{os.getpid()}{PARTIAL}").write_bytes(b"")
            probe.remove()
        except OSError as error:
            raise InputError(f"{self.place} cannot be written: {first_line(error)}") from error

    @contextmanager
    def writing(self) -> Iterator[Location]:
        """A local place for the new file or folder, which is put in place if the block ends without an error."""
        place = self.place
        with tempfile.TemporaryDirectory(PARTIAL, ".", place.parent.path if place.is_local else None) as scratch:
            yield (draft := Location.of(scratch) / place.name)
            files = {name: [file_digest(_inside(draft, name))] for name in _files(draft)}
            # The earlier files stay on the receipt, since a kill may leave some of them.
            for name, earlier in self._own_files().items():
                files.setdefault(name, []).append(earlier)
            self._receipt.write_json({"command": self.command, "files": files})
            if place.is_folder():
                place.remove()
            if place.is_local:
                shutil.move(draft.path, place.path)
            else:
                place.upload(Path(draft.path))
