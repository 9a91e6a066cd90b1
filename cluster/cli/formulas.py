"""`check tptp`, `elaborate` and `convert`, on files of formulas. Each imports its work when it runs."""

import functools
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cluster.cli.arguments import AsJson
from cluster.cli.checking import print_verdicts, require_cleaner, tally
from data_pipeline.core.errors import InputError, printable, some_of
from evaluators.checkers.settings import Level

if TYPE_CHECKING:
    from cluster.runtime.console import Screen
    from evaluators.checkers.formula_rows import Task
    from evaluators.checkers.theories import TheorySource

ROWS_IN_A_TASK = 200

File = Annotated[
    str, typer.Argument(metavar="FILE", help="A TPTP file, a text with a formula on each line, or a table.")
]
Cells = Annotated[str, typer.Option(metavar="COLUMN", help="In a table, the formulas: FOF, THF or prefix.")]
Ids = Annotated[str | None, typer.Option(metavar="COLUMN", help="In a table; by default `id`, or row numbers.")]
Clean = Annotated[
    str | None,
    typer.Option(metavar="reply", help="Take the formula out of a model's reply, in each cell or line."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Ray cluster; `local` starts one.")
]
THEORY = typer.Option(metavar="FILE|FOLDER", help="Typing axioms and patterns in TPTP, or the Mizar library.")


def _open_theory(address: str, screen: "Screen") -> "TheorySource":
    from evaluators.checkers.theories import TheorySource

    source = TheorySource.at(address, "--theory ")
    if source.is_library and not source.cache_file.exists():
        screen.say(f"Building the library's theory, once, into {source.cache_file}")
    with screen.bar("Reading the theory"):
        theory = source.load()
    if theory.unused:
        screen.warn(
            f"{len(theory.unused):,} formulas of the theory are not wholly function types, steps in the type "
            f"hierarchy, redefinitions or patterns, and the rest of them is not used: {some_of(theory.unused)}."
        )
    return source


def _verdicts(
    file: str,
    column: str,
    id: str | None,
    clean: str | None,
    cluster: str | None,
    task: Callable[["Screen"], "Task"],
) -> dict[str, Any]:
    from cluster.runtime.console import Screen
    from cluster.runtime.scoring import cpu_mapper
    from data_pipeline.core.storage import Location
    from evaluators.checkers.entries import reply_warning
    from evaluators.checkers.formula_rows import read_formulas

    require_cleaner(clean, "a formula", ("reply",))
    with Screen() as screen, cpu_mapper(cluster, screen, "Formulas") as mapper:
        written = read_formulas(Location.of(file), column, id, screen.warn, clean)
        parts = [written[start : start + ROWS_IN_A_TASK] for start in range(0, len(written), ROWS_IN_A_TASK)]
        rows = [row for part in mapper(task(screen).worker, parts) for row in part]
        if not clean and any(row.entry for row in written):
            failing = [row.text for row, found in zip(written, rows, strict=True) if found["verdict"] != "ok"]
            if warning := reply_warning(failing, "reply"):
                screen.warn(warning)
    if not rows:
        raise InputError(f"{file} holds declarations of types, and no formula.")
    return tally(rows)


def _print_json(document: dict[str, Any]) -> None:
    json.dump(document, sys.stdout, indent=2)
    print()


def _print_formulas(document: dict[str, Any], notation: str) -> None:
    """Standard output is a file that a prover reads. A row that failed is a comment, in its place."""
    from evaluators.checkers.formula_rows import as_file

    for line in as_file(document["rows"], notation):
        print(printable(line))
    print_verdicts(document, "formulas", sys.stderr)


def tptp(
    file: File,
    column: Cells = "formal_statement",
    level: Annotated[
        Level, typer.Option(help="`typecheck` asks for bound variables and one arity a symbol, and elaborates.")
    ] = "parse",
    theory: Annotated[str | None, THEORY] = None,
    id: Ids = None,
    clean: Clean = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Parse or type-check formulas in FOF, THF or prefix notation. Exits 0 whatever the verdicts."""
    from evaluators.checkers.formula_rows import Task

    if theory and level == "parse":
        raise InputError("--theory has no effect on parsing. Add --level typecheck.")

    def task(screen: "Screen") -> Task:
        return Task(_open_theory(theory, screen) if theory else None, closed=level == "typecheck")

    document = {"level": level} | _verdicts(file, column, id, clean, cluster, task)
    if as_json:
        _print_json(document)
    else:
        print_verdicts(document, f"formulas, at the level {level}")


def elaborate(
    file: File,
    theory: Annotated[str, THEORY],
    column: Cells = "formal_statement",
    id: Ids = None,
    clean: Clean = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Find the hidden arguments of pattern formulas by their soft types, and write FOF."""
    from evaluators.checkers.formula_rows import Task

    document = _verdicts(
        file, column, id, clean, cluster, lambda screen: Task(_open_theory(theory, screen), "fof")
    )
    (_print_json if as_json else functools.partial(_print_formulas, notation="fof"))(document)


def convert(
    file: File,
    to: Annotated[Literal["fof", "thf", "prefix", "mizar"], typer.Option(help="`mizar` takes pattern formulas.")],
    library: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="The Mizar library, for --hide and --to mizar.")
    ] = None,
    hide: Annotated[bool, typer.Option("--hide", help="First put MPTP's formulas into pattern form.")] = False,
    column: Cells = "formal_statement",
    id: Ids = None,
    clean: Clean = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Write formulas in another notation."""
    from data_pipeline.core.storage import Location
    from data_pipeline.mml.library import Library
    from data_pipeline.mml.notations import read_notations
    from evaluators.checkers.formula_rows import Task

    if bool(library) != (hide or to == "mizar"):
        raise InputError("--library FOLDER goes with --hide or --to mizar, and they need it.")

    def task(screen: "Screen") -> Task:
        with screen.bar("Reading the library"):
            notations = read_notations(Library(Location.of(library), "--library ")) if library else None
        return Task(None, to, notations=notations, hide=hide)

    document = _verdicts(file, column, id, clean, cluster, task)
    (_print_json if as_json else functools.partial(_print_formulas, notation=to))(document)
