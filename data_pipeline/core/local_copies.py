"""This machine's copies of remote files: each is downloaded once, whatever the number of processes that ask.

A process gets a hard link, in a folder of its own, so a copy can be evicted at any time with no harm to a reader.
"""

import atexit
import functools
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from data_pipeline.core.errors import InputError

UNUSED_SECONDS = 3600
SPARE_BYTES = 1 << 30
SECONDS_BETWEEN_SWEEPS = 60


def _root() -> Path:
    # Not in the home folder, which on a cluster is often a small share of a network disk.
    user = os.getuid() if hasattr(os, "getuid") else 0  # Windows gives each user a temporary folder
    root = Path(tempfile.gettempdir(), f"proofmill-{user}")
    root.mkdir(mode=0o700, exist_ok=True)
    if root.lstat().st_uid != user:
        raise InputError(f"{root} belongs to another user. Name another folder in TMPDIR.")
    return root


@functools.cache
def scratch() -> Path:
    """This process's own folder. If the process is killed, the next one to make a folder removes it."""
    with FileLock((root := _root()) / "lock"):
        for other in root.glob("scratch-*"):
            with suppress(Timeout, FileNotFoundError), FileLock(other / "lock", blocking=False):
                shutil.rmtree(other, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=root))
        (held := FileLock(folder / "lock", thread_local=False)).acquire()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(held.release)
    return folder


def _evict(copies: Path, size: int) -> None:
    """Of the copies that no process holds, the old ones go, and then the others while the disk is short."""

    def is_short() -> bool:
        return shutil.disk_usage(copies).free < size + SPARE_BYTES

    swept = copies / "swept"
    if swept.exists() and time.time() - swept.stat().st_mtime < SECONDS_BETWEEN_SWEEPS and not is_short():
        return
    swept.touch()
    unheld = []
    for file in copies.glob("*/*"):
        with suppress(FileNotFoundError):
            if (status := file.stat()).st_nlink == 1:
                unheld.append((status.st_ctime, file))  # making or removing a link sets this time
    for used, file in sorted(unheld):
        if time.time() - used > UNUSED_SECONDS or is_short():
            file.unlink(missing_ok=True)


def link_copy(key: str, size: int, download: Callable[[Path], None], link: Path) -> None:
    """`key` is a hash of the file's address and version."""
    copies = _root() / "copies"
    (folder := copies / key[:2]).mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        try:
            link.hardlink_to(folder / key)
        except FileNotFoundError:
            _evict(copies, size)
            download(link)
            link.chmod(0o444)
            (folder / key).hardlink_to(link)
