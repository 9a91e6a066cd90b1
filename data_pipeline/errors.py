"""The errors that a user sees, and wording that their messages share."""

import difflib
import errno
import os
import re
from collections.abc import Iterable, Sequence


class InputError(Exception):
    """A mistake that the user can put right. The message names the file, row or key."""


class StorageError(InputError):
    """Remote storage does not answer, or refuses. In the middle of a job that may pass."""


class RunError(Exception):
    """A job cannot go on, through no mistake in its input. The message gives the reason."""


def is_passing(error: BaseException) -> bool:
    """Whether the network, the storage or a device failed, so that another try may do better."""
    if isinstance(error, InputError | RunError):
        return isinstance(error, StorageError)
    # gloo and Arrow raise plain RuntimeError and OSError.
    signs = r"gloo|NCCL|Dist(Network|Store|Backend)Error|ECC error|AWS Error|google::cloud|Azure Error"
    return bool(re.search(signs, f"{type(error).__name__} {first_line(error)}"))


def is_disk_full(error: BaseException) -> bool:
    # Arrow and safetensors give the system's reason as text alone.
    return any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the known word nearest to `word`."""
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=0)
    return f"Did you mean {nearest[0]}?" if nearest else ""


def some_of(items: Sequence[str], most: int = 5, total: int | None = None) -> str:
    """`total` is their number, where `items` are only the first."""
    shown, more = ", ".join(items[:most]), (total or len(items)) - most
    return shown if more <= 0 else f"{shown} and {more:,} more"


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def reason_of(error: Exception) -> str:
    """Our own errors are whole messages. Another's becomes a sentence that begins with its type."""
    if isinstance(error, InputError | RunError):
        return str(error)
    return ": ".join(dict.fromkeys([type(error).__name__, first_line(error)])).rstrip(".") + "."


def printable(text: str) -> str:
    """Without the control characters that would steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)
