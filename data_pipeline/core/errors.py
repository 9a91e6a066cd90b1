"""The errors that a user sees, and wording that their messages share."""

import difflib
import errno
import os
import re
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

OUT_OF_MEMORY = re.compile(
    r"MemoryError|out of memory|(can't|Cannot) allocate memory|std::bad_alloc|STATUS_ALLOC\w*FAILED"
)
GLOO_SOURCE = re.compile(r"\[\S+\.cc:\d+\] ")
CUDA_ECC_ERROR = 214
LESS_IN_TRAINING = (
    "Lower train.micro_batch_size, or set train.activation_checkpointing=true; `proofmill plan` finds a layout "
    "that fits. The run then goes on from its last checkpoint."
)
LESS_IN_GENERATING = "Lower eval.batch_size, eval.beams or eval.max_new_tokens, or set eval.precision=bf16."
LESS_FOR_ONE_ROW = "One row alone needs more. Lower eval.beams or eval.max_new_tokens, or set eval.precision=bf16."
LESS_IN_GENERAL = "Free some memory, or use fewer workers (cluster.workers) or a larger machine."


class InputError(Exception):
    """A mistake that the user can put right. The message names the file, row or key."""


class StorageError(InputError):
    """Remote storage does not answer, or refuses. In the middle of a job that may pass."""


class RunError(Exception):
    """A job cannot go on, through no mistake in its input. The message gives the reason."""


class TransientError(RunError):
    """The network, the storage, a device or a worker failed, and another try may do better."""


class MicroBatchError(RunError):
    """Memory ran out where training cannot go on in place. The next launch finds the lower limit, and takes it."""

    def __init__(self, tokens: int) -> None:
        super().__init__(tokens)
        self.tokens = tokens

    def __str__(self) -> str:
        return f"Memory ran out. Train again, and micro-batches will have at most {self.tokens:,} tokens."


def is_transient(error: BaseException) -> bool:
    """Whether it is transient. gloo and Arrow raise plain types, so theirs also go by where they are raised."""
    if isinstance(error, InputError | RunError):
        return isinstance(error, StorageError | TransientError)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    origin = modules[-1] if modules else ""
    if type(error) is OSError:
        return error.errno is None and origin.startswith("pyarrow")  # a local disk's errors have a number
    if type(error) is RuntimeError:
        return origin.startswith(("torch.distributed", "deepspeed"))
    return type(error).__module__ == "torch.distributed" or getattr(error, "error_code", None) == CUDA_ECC_ERROR


@contextmanager
def marking_transient() -> Iterator[None]:
    """Use it in the process where the error arises: Ray sends an error without its traceback."""
    try:
        yield
    except Exception as error:
        if is_transient(error):
            raise TransientError(GLOO_SOURCE.sub("", reason_of(error))) from error
        raise


def is_disk_full(error: BaseException) -> bool:
    # Arrow and safetensors give the system's reason as text alone.
    return any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, and those that led to it."""
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause and cause not in chain:
        yield cause
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__


def lack_of_memory(error: BaseException, remedy: str = LESS_IN_GENERAL) -> RunError | None:
    """The message, if memory ran out. On a CPU, torch says so in the text of a plain RuntimeError."""
    said = f"{type(error).__name__} {first_line(error)}"
    if isinstance(error, InputError | RunError) or not OUT_OF_MEMORY.search(said):
        return None
    where = "The GPU" if re.search(r"CUDA|CUBLAS|CUDNN|HIP|GPU", said) else "The machine"
    size = re.search(r"(?:allocate|of size) ([\d.]+ \w*(?:B|bytes))", said)
    return RunError(f"{where} ran out of memory{f', asked for {size[1]} more' if size else ''}. {remedy}")


@contextmanager
def naming_lack_of_memory(remedy: str = LESS_IN_GENERAL) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if told := lack_of_memory(error, remedy):
            raise told from error
        raise


def death_of(process: str, error: BaseException, remedy: str) -> str:
    """Why Ray lost a process. The kernel's kill for lack of memory leaves no sign."""
    if any(re.search(r"running low on memory|OutOfMemoryError", str(cause)) for cause in causes(error)):
        return f"{process} was killed by Ray, because its node ran out of memory. {remedy}"
    return (
        f"{process} died, with its node or for lack of memory. If memory ran out: {remedy[0].lower()}{remedy[1:]}"
    )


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
    if told := lack_of_memory(error):
        return str(told)
    return ": ".join(dict.fromkeys([type(error).__name__, first_line(error)])).rstrip(".") + "."


def printable(text: str) -> str:
    """Without the control characters that would steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)
