"""`proofmill check`: formal checkers on a table of statements. What is slow to import waits until it runs."""

import collections
import dataclasses
import functools
import json
import sys
from collections.abc import Callable, Sequence
from typing import IO, TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from data_pipeline.config_fields import check_bounds
from data_pipeline.errors import InputError, printable
from evaluators.checkers.settings import VERDICTS, LeanSettings, Level

if TYPE_CHECKING:
    from data_pipeline.storage import Location
    from evaluators.checkers.lean import LeanChecker, Result

ROWS_IN_A_TASK = 100
SHOWN_FAILURES, SHOWN_CHARACTERS = 20, 400
DEFAULTS = LeanSettings()

check = typer.Typer(help="Check statements with a formal checker.", no_args_is_help=True, rich_markup_mode=None)


class Row(NamedTuple):
    id: str
    statement: str
    header: str


def read_rows(file: str, column: str, id: str | None, header: str | None) -> list[Row]:
    from data_pipeline.storage import Location
    from data_pipeline.tables import Column, as_text, read_table

    columns = {
        "statement": Column(column, "--column "),
        "id": Column(id or "id", "--id ", required=id is not None),
        "header": Column(header or "header", "--header ", required=bool(header)),
    }
    if header == "":
        del columns["header"]
    rows = [
        Row(
            as_text(cells.get("id", number), place, "the id").strip(),
            as_text(cells["statement"], place, "the statement"),
            as_text(cells.get("header"), place, "the header"),
        )
        for number, (place, cells) in enumerate(read_table(Location.of(file), columns), start=1)
    ]
    if not rows:
        raise InputError(f"{file} holds no rows.")
    return rows


def _lean_worker(checker: "LeanChecker") -> Callable[[Sequence[Row]], list["Result"]]:
    return lambda rows: checker.check([row.statement for row in rows], [row.header for row in rows])


def check_lean(
    rows: Sequence[Row], settings: LeanSettings, cache: "Location | None", cluster: str | None
) -> dict[str, Any]:
    from cluster.console import Screen
    from cluster.scoring import cpu_mapper
    from evaluators.checkers.lean import LeanChecker

    tasks = [rows[start : start + ROWS_IN_A_TASK] for start in range(0, len(rows), ROWS_IN_A_TASK)]
    with (
        Screen() as screen,
        LeanChecker(settings, cache) as checker,
        cpu_mapper(cluster, screen, "Checking") as mapper,
    ):
        with screen.bar("Starting Lean"):
            checker.require()
        results = [result for part in mapper(functools.partial(_lean_worker, checker), tasks) for result in part]
        counts = collections.Counter(result.verdict for result in results)
        if counts["unchecked"]:
            screen.warn(
                f"{counts['unchecked']:,} of {len(rows):,} rows are unchecked: they parse, and need what "
                f"{checker.environment} lacks. For Mathlib, give --project."
            )
        return {
            "n": len(rows),
            "level": settings.level,
            "environment": checker.environment,
            "counts": {verdict: counts[verdict] for verdict in VERDICTS},
            "only_parsed": counts["unchecked"],
            "rows": [
                {"id": row.id, **dataclasses.asdict(found)} for row, found in zip(rows, results, strict=True)
            ],
        }


def print_verdicts(document: dict[str, Any], heading: str, stream: IO[str] | None = None) -> None:
    failures = [row for row in document["rows"] if row["verdict"] != "ok"]
    failures.sort(key=lambda row: row["verdict"] == "unchecked")
    for row in failures[:SHOWN_FAILURES]:
        print(
            printable(" ".join(f"{row['id']}: {row['verdict']}: {row['message']}".split())[:SHOWN_CHARACTERS]),
            file=stream,
        )
    if len(failures) > SHOWN_FAILURES:
        print(f"... and {len(failures) - SHOWN_FAILURES:,} more. --json lists every row.", file=stream)
    print(printable(f"{document['n']:,} {heading}"), file=stream)
    for label, count in document["counts"].items():
        if count or label == "ok":
            print(f"  {label:12} {count:9,} {count / document['n']:7.1%}", file=stream)


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


@check.command()
def lean(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="JSON Lines, JSON, CSV, TSV or Parquet, gzipped or not.")
    ],
    column: Annotated[str, _column("The statements.")] = "formal_statement",
    level: Annotated[Level, typer.Option(help="`typecheck` elaborates each statement.")] = DEFAULTS.level,
    id: Annotated[str | None, _column("Ids, which may repeat; by default `id`, or else row numbers.")] = None,
    header: Annotated[
        str | None, _column("Each row's imports and `open` lines; by default `header`, and '' for none.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="A built Lake project; by default core Lean.")
    ] = None,
    imports: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="MODULE", help="Load this, in place of the project's libraries."),
    ] = None,
    timeout_seconds: Annotated[float, typer.Option(help="For one statement.")] = DEFAULTS.timeout_seconds,
    memory_mb: Annotated[int, typer.Option(help="For one Lean process.")] = DEFAULTS.memory_mb,
    cache: Annotated[str | None, typer.Option(metavar="FOLDER", help="Keep verdicts here, for next time.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Check on this Ray cluster; `local` starts one.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Parse or type-check Lean 4 statements. Proofs are not checked. Exits 0 whatever the verdicts."""
    from data_pipeline.storage import Location

    folder = project and str(Location.of(project))
    settings = LeanSettings(level, folder, imports or [], timeout_seconds, memory_mb)
    check_bounds(settings)
    document = check_lean(
        read_rows(file, column, id, header), settings, Location.of(cache) if cache else None, cluster
    )
    if as_json:
        json.dump(document, sys.stdout, indent=2)
        print()
    else:
        print_verdicts(document, f"statements, at the level {level}, in {document['environment']}")
