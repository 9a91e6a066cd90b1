"""Files and folders on any `pyarrow.fs` file system. A file appears whole or not at all."""

import functools
import hashlib
import io
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import platformdirs
import pyarrow as pa
from pyarrow import fs

from data_pipeline.core.documents import json_text
from data_pipeline.core.errors import InputError, StorageError, first_line
from data_pipeline.core.local_copies import link_copy, scratch

PARTIAL, LEASE = ".partial", ".lease"
"""Files with these endings are no part of a folder's content."""
OBJECT_STORES = ("s3", "gcs", "abfs")
"""They need no folders, and show a file only once it is whole."""
READ_AHEAD = 1 << 20
REQUEST_BYTES, PARALLEL_REQUESTS = 16 << 20, 8
"""An object store is fast only in large requests, several at a time. Their product is what a transfer holds."""
IN_A_BUCKET = re.compile(r"((?:s3|gs|gcs)://)([\w.-]+(?:/[^?]*)?)(\?.*)?", re.DOTALL)
HOLDS_A_SECRET = re.compile(
    r"[^/]*://([^/]*:(?!\d+/)[^?]*@|.*[?&][\w-]*(secret|key|token|sig|password)\w*=)", re.I
)


def user_cache(*parts: str) -> Path:
    """For what is built once on each machine, whatever the run."""
    return platformdirs.user_cache_path("proofmill", appauthor=False).joinpath(*parts)


def refuse_secret(address: str) -> None:
    if HOLDS_A_SECRET.match(address):
        raise InputError("An address must not hold a secret, since it is stored. Put it in the environment.")


@functools.cache
def _bucket(prefix: str, name: str, options: str) -> fs.FileSystem:
    try:
        filesystem, _ = fs.FileSystem.from_uri(prefix + name + options)
        found = filesystem.get_file_info(name).type
    except (pa.ArrowException, OSError) as error:
        raise StorageError(
            f"{prefix}{name} cannot be reached. Check the endpoint, region and credentials: {first_line(error)}"
        ) from error
    if found == fs.FileType.NotFound:
        raise InputError(f"{prefix}{name}: there is no such bucket. Create it first.")
    return filesystem


@dataclass(frozen=True)
class Location:
    """An absolute address, which means the same in every process."""

    opened: fs.FileSystem | None
    """None for a bucket. Each process opens that at first use, with its own credentials."""
    path: str
    prefix: str = ""
    options: str = ""
    """What a URI has before and after its path, such as `s3://` and `?endpoint_override=...`."""

    @classmethod
    def of(cls, address: str | os.PathLike[str]) -> "Location":
        refuse_secret(text := os.fspath(address))
        if parts := IN_A_BUCKET.fullmatch(text):
            return cls(None, re.sub("/+", "/", parts[2]).rstrip("/"), parts[1], parts[3] or "")
        try:
            if "://" not in text:
                return cls(fs.LocalFileSystem(), Path(text).expanduser().resolve().as_posix())
            filesystem, path = fs.FileSystem.from_uri(text)
        except (pa.ArrowException, OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{text}: {first_line(error)}") from error
        if isinstance(filesystem, fs.LocalFileSystem):
            return cls.of(path)
        base, mark, query = text.partition("?")
        path = path.rstrip("/")
        return cls(filesystem, path, unquote(base).rstrip("/").removesuffix(path), mark + query)

    @property
    def filesystem(self) -> fs.FileSystem:
        return self.opened or _bucket(self.prefix, self.path.partition("/")[0], self.options)

    def __str__(self) -> str:
        return self.prefix + self.path + self.options

    def __truediv__(self, name: str) -> "Location":
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        """That of a bucket is the bucket."""
        return replace(self, path=self.path.rpartition("/")[0] or ("/" if self.opened else self.path))

    @property
    def is_local(self) -> bool:
        return not self.prefix

    def exists(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type == fs.FileType.Directory)

    def listing(self) -> list[fs.FileInfo]:
        return list(self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True)))

    def children(self) -> list["Location"]:
        # SeaweedFS goes on listing a removed folder, which is otherwise nowhere to be found.
        names = sorted(
            info.base_name for info in self.listing() if info.is_file or (self / info.base_name).exists()
        )
        return [self / name for name in names if not name.endswith((PARTIAL, LEASE))]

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

    def json_lines(self) -> Iterator[Any]:
        """The whole lines: a kill can leave the last one without its end."""
        try:
            with io.BufferedReader(self.open(), READ_AHEAD) as file:
                yield from (json.loads(line) for line in file if line.endswith(b"\n"))
        except ValueError as error:
            raise InputError(f"{self} is damaged: {error}") from error

    def read_json_lines(self) -> list[Any]:
        return list(self.json_lines())

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A local path to write to. It becomes this file if the block ends without an error."""
        if self.is_local:
            self.parent.make_folder()
        draft = (Path(self.parent.path) if self.is_local else scratch()) / f"{uuid.uuid4().hex}{PARTIAL}"
        try:
            yield draft
            if self.is_local:
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())
                self.filesystem.move(str(draft), self.path)
            else:
                self._send(draft)
        finally:
            draft.unlink(missing_ok=True)

    def _send(self, local: Path) -> None:
        if self.filesystem.type_name == "s3" and local.stat().st_size > REQUEST_BYTES * PARALLEL_REQUESTS:
            # In a thread, since Ctrl-C would close the stream, and so publish a part of the file.
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(self._send_paced, local).result()
        target = self.path
        if self.filesystem.type_name not in OBJECT_STORES:
            self.parent.make_folder()
            target = (self.parent / f"{uuid.uuid4().hex}{PARTIAL}").path
        fs.copy_files(str(local), target, fs.LocalFileSystem(), self.filesystem)
        if target != self.path:
            self.filesystem.move(target, self.path)

    def _send_paced(self, local: Path) -> None:
        """Arrow queues all that it has yet to send, so `copy_files` would hold the file in memory."""
        with local.open("rb") as source, self.filesystem.open_output_stream(self.path, compression=None) as sink:
            for count, block in enumerate(iter(lambda: source.read(REQUEST_BYTES), b""), 1):
                sink.write(block)
                if count % PARALLEL_REQUESTS == 0:
                    sink.flush()

    def write_bytes(self, content: bytes) -> None:
        with self.writing() as draft:
            draft.write_bytes(content)

    def write_text(self, text: str) -> None:
        self.write_bytes(text.encode())

    def write_json(self, document: object) -> None:
        self.write_text(json_text(document))

    def write_json_lines(self, lines: Iterable[Any]) -> None:
        with self.writing() as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)

    def upload(self, local: Path) -> None:
        """Copy a local file or folder here."""
        if local.is_dir():
            for child in sorted(local.iterdir()):
                (self / child.name).upload(child)
        elif self.is_local:
            with self.writing() as draft:
                shutil.copyfile(local, draft)
        else:
            self._send(local)

    def download(self, local: Path) -> None:
        """Copy this file to a local path."""
        with self.open() as source, ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            size = source.size()

            def copy(offset: int) -> None:
                with local.open("r+b") as file:
                    file.seek(offset)
                    file.write(source.read_at(min(REQUEST_BYTES, size - offset), offset))

            local.write_bytes(b"")
            list(threads.map(copy, range(0, size, REQUEST_BYTES)))

    def fetch(self) -> Path:
        """This file or folder on the local disk: itself, or a read-only copy that lasts as long as the process."""
        if self.is_local:
            return Path(self.path)
        self._link(copy := Path(tempfile.mkdtemp(dir=scratch()), self.name))
        return copy

    def _link(self, local: Path) -> None:
        info = self.filesystem.get_file_info(self.path)
        if info.type == fs.FileType.Directory:
            local.mkdir()
            for child in self.children():
                child._link(local / child.name)
            return
        with self.open() as file:
            # An object store's times are in whole seconds. Its metadata has a tag of the content.
            version = str(self), info.size, info.mtime_ns, sorted(file.metadata().items())
        link_copy(hashlib.sha256(repr(version).encode()).hexdigest(), info.size, self.download, local)
