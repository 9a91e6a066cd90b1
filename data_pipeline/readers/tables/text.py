"""A file's text, gzipped or not: whole, or a line at a time."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.storage import Location
from data_pipeline.readers.charsets import decoded
from data_pipeline.readers.formats import table_format

MAX_ROW_CHARACTERS = 16 << 20
MAX_DOCUMENT_CHARACTERS = 2 << 30
BOM = "\ufeff"


@contextmanager
def open_bytes(file: Location, reached: Callable[[], str] = str) -> Iterator[Any]:
    if not file.exists():
        raise InputError(f"{file}: no such file.")
    try:
        with file.open() as stream:
            yield gzip.GzipFile(fileobj=stream) if file.name.lower().endswith(".gz") else stream
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"{file} is cut short or unreadable{reached()}: {first_line(error)}") from error


def _texts(file: Location, newline: str | None = None, reached: Callable[[], str] = str) -> Iterator[str]:
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    with open_bytes(file, reached) as stream:
        texts = decoded(stream, str(file))
        yield from texts if newline else map(line_ends.decode, texts)
    yield line_ends.decode("", final=True)


def read_lines(file: Location, newline: str | None = None, later_boms: bool = False) -> Iterator[str]:
    """`newline` is None or a line feed, as in `open`. `later_boms` keeps those of files that `cat` joined."""
    begun: list[str] = []
    number = length = 0

    def without_boms(lines: list[str]) -> list[str]:
        stripped = (0 if number else 1) if later_boms else len(lines)
        return [line.removeprefix(BOM) for line in lines[:stripped]] + lines[stripped:]

    texts = _texts(file, newline, lambda: f" after line {number}" if number else "")
    for text in texts:
        *ended, rest = text.split("\n")
        if (length := length + len(ended[0] if ended else rest)) > MAX_ROW_CHARACTERS:
            raise InputError(f"{file}, line {number + 1}: longer than {MAX_ROW_CHARACTERS:,} characters.")
        if ended:
            ended[0], begun, length = "".join([*begun, ended[0]]), [], len(rest)
            yield from [line + "\n" for line in without_boms(ended)]
            number += len(ended)
        begun.append(rest)
    yield from filter(None, without_boms(["".join(begun)]))


def read_text(file: Location) -> str:
    texts, length = [], 0
    for text in _texts(file):
        texts.append(text.removeprefix(BOM) if not length else text)
        if (length := length + len(text)) > MAX_DOCUMENT_CHARACTERS:
            remedy = "Use .jsonl" if table_format(file.name) else "Split it"
            raise InputError(
                f"{file}: a file read whole holds {MAX_DOCUMENT_CHARACTERS:,} characters at most. {remedy}."
            )
    return "".join(texts).replace(f"\n{BOM}", "\n")
