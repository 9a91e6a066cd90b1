"""The `proofmill` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from typing import Annotated

import typer

from cluster.cli import checking, jobs, readiness, runs, scoring
from cluster.extras import naming_the_train_extra
from cluster.runtime import claimed_streams
from data_pipeline.core.errors import (
    InputError,
    RunError,
    is_disk_full,
    is_transient,
    naming_lack_of_memory,
    printable,
)

app = typer.Typer(
    help="Train and evaluate models that write mathematics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for group in (runs, scoring, checking, readiness, jobs):
    app.add_typer(group.commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"proofmill {metadata.version('proofmill')}")
        raise typer.Exit


VERSION = typer.Option("--version", callback=_print_version, help="Print the version.")


@app.callback()
def _options(version: Annotated[bool, VERSION] = False) -> None:
    pass


def _unwind(number: int, _: object) -> None:
    """As Ctrl-C does, so that Ray is shut down and the run's status is written. A scheduler may signal twice."""
    signal.signal(number, lambda *_: None)
    sys.exit(128 + number)


@contextmanager
def as_a_command() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, _unwind)
    try:
        with claimed_streams(), naming_lack_of_memory(), naming_the_train_extra():
            yield
    except (InputError, RunError, OSError) as error:
        if isinstance(error, OSError) and not (is_transient(error) or is_disk_full(error)):
            raise
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def main(arguments: Sequence[str] | None = None) -> None:
    with as_a_command():
        app(arguments, prog_name="proofmill")
