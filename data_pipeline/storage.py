"""Files and folders on any `pyarrow.fs` file system. A file appears whole or not at all."""

import atexit
import functools
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from data_pipeline.errors import InputError, first_line

PARTIAL = ".partial"


def user_cache(*parts: str) -> Path:
    """For what is built once on each machine, whatever the run."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "proofmill", *parts)


@functools.cache
def _scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="proofmill-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@dataclass(frozen=True)
class Location:
    """An absolute address, which means the same in every process."""

    filesystem: fs.FileSystem
    path: str
    prefix: str = ""
    options: str = ""
    """What a URI has before and after its path, such as `s3://` and `?endpoint_override=...`."""

    @classmethod
    def of(cls, address: str | os.PathLike[str]) -> "Location":
        text = os.fspath(address)
        if re.match(r"[^/]*://[^/]*:[^/]*@", text):
            raise InputError("An address must not hold a secret, since it is stored. Put it in the environment.")
        try:
            if "://" not in text:
                return cls(fs.LocalFileSystem(), str(Path(text).expanduser().resolve()))
            filesystem, path = fs.FileSystem.from_uri(text)
        except (pa.ArrowException, OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{text}: {first_line(error)}") from error
        if isinstance(filesystem, fs.LocalFileSystem):
            return cls.of(path)
        base, mark, query = text.partition("?")
        path = path.rstrip("/")
        return cls(filesystem, path, unquote(base).rstrip("/").removesuffix(path), mark + query)

    def __str__(self) -> str:
        return self.prefix + self.path + self.options

    def __truediv__(self, name: str) -> "Location":
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return replace(self, path=self.path.rpartition("/")[0] or "/")

    @property
    def is_local(self) -> bool:
        return not self.prefix

    def exists(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type == fs.FileType.Directory)

    def children(self) -> list["Location"]:
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / name for name in sorted(info.base_name for info in found) if not name.endswith(PARTIAL)]

    def make_folder(self) -> None:
        self.filesystem.create_dir(self.path)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            (self.filesystem.delete_dir if self.is_folder() else self.filesystem.delete_file)(self.path)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return bytes(file.read())

    def read_json(self) -> Any:
        try:
            return json.loads(self.read_bytes())
        except ValueError as error:
            raise InputError(f"{self} is damaged: {error}") from error

    def read_json_lines(self) -> list[Any]:
        """The whole lines: a kill can leave the last one without its end."""
        try:
            return list(map(json.loads, self.read_bytes().split(b"\n")[:-1]))
        except ValueError as error:
            raise InputError(f"{self} is damaged: {error}") from error

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A local path to write to. It becomes this file if the block ends without an error."""
        self.parent.make_folder()
        draft = (Path(self.parent.path) if self.is_local else _scratch()) / f"{uuid.uuid4().hex}{PARTIAL}"
        try:
            yield draft
            if self.is_local:
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                self.filesystem.move(str(draft), self.path)
            else:
                fs.copy_files(str(draft), self.path, destination_filesystem=self.filesystem)
        finally:
            draft.unlink(missing_ok=True)

    def write_bytes(self, content: bytes) -> None:
        with self.writing() as draft:
            draft.write_bytes(content)

    def write_text(self, text: str) -> None:
        self.write_bytes(text.encode())

    def write_json(self, document: Any) -> None:
        self.write_text(json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n")

    def write_json_lines(self, lines: Iterable[Any]) -> None:
        with self.writing() as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)

    def upload(self, local: Path) -> None:
        """Copy a local file or folder here."""
        if local.is_dir():
            for child in sorted(local.iterdir()):
                (self / child.name).upload(child)
        else:
            with self.writing() as draft:
                shutil.copyfile(local, draft)

    def fetch(self) -> Path:
        """This file or folder on the local disk: itself, or a copy that lasts as long as the process."""
        if self.is_local:
            return Path(self.path)
        copy = Path(tempfile.mkdtemp(dir=_scratch())) / self.name
        if self.is_folder():
            copy.mkdir()
        fs.copy_files(self.path, str(copy), source_filesystem=self.filesystem)
        return copy
