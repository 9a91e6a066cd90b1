"""A file's text, gzipped or not: whole, or a line at a time."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from data_pipeline.charsets import decoded
from data_pipeline.errors import InputError, first_line
from data_pipeline.formats import table_format
from data_pipeline.storage import Location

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


def _texts(file: Location) -> Iterator[str]:
    lines = 0
    with open_bytes(file, lambda: f" after line {lines}" if lines else "") as stream:
        for text in decoded(stream, str(file)):
            yield text
            lines += text.count("\n")


def _with_line_feeds(texts: Iterator[str]) -> Iterator[str]:
    translator = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(translator.decode, texts)
    yield translator.decode("", final=True)


def _lines(file: Location, newline: str | None) -> Iterator[str]:
    begun: list[str] = []
    number = length = 0
    for text in _with_line_feeds(_texts(file)) if newline is None else _texts(file):
        *ended, rest = text.split("\n")
        if (length := length + len(ended[0] if ended else rest)) > MAX_ROW_CHARACTERS:
            raise InputError(f"{file}, line {number + 1}: longer than {MAX_ROW_CHARACTERS:,} characters.")
        if ended:
            ended[0], begun, length = "".join([*begun, ended[0]]), [], len(rest)
            number += len(ended)
            yield from [line + "\n" for line in ended]
        begun.append(rest)
    if last := "".join(begun):
        yield last


def read_lines(file: Location, newline: str | None = None, later_boms: bool = False) -> Iterator[str]:
    """`newline` is None or a line feed, as in `open`. `later_boms` keeps those of files that `cat` joined."""
    for number, line in enumerate(_lines(file, newline)):
        if line := line if later_boms and number else line.removeprefix(BOM):
            yield line


def read_text(file: Location) -> str:
    texts, length = [], 0
    for text in _with_line_feeds(_texts(file)):
        texts.append(text.removeprefix(BOM) if not length else text)
        if (length := length + len(text)) > MAX_DOCUMENT_CHARACTERS:
            remedy = "Use .jsonl" if table_format(file.name) else "Split it"
            raise InputError(
                f"{file}: a file read whole holds {MAX_DOCUMENT_CHARACTERS:,} characters at most. {remedy}."
            )
    return "".join(texts).replace(f"\n{BOM}", "\n")
