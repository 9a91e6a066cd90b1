"""`proofmill check`: formal checkers on a table of statements. What is slow to import waits until it runs."""

import collections
import dataclasses
import functools
import json
import sys
from collections.abc import Callable, Sequence
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from data_pipeline.core.config_fields import check_bounds
from data_pipeline.core.errors import InputError, printable
from data_pipeline.readers.formats import TABLE_HELP
from evaluators.checkers.settings import VERDICTS, LeanSettings, Level

if TYPE_CHECKING:
    from data_pipeline.core.storage import Location
    from evaluators.checkers.entries import Entry
    from evaluators.checkers.lean import LeanChecker

ROWS_IN_A_TASK = 100
SHOWN_FAILURES, SHOWN_CHARACTERS = 20, 400
DEFAULTS = LeanSettings()

check = typer.Typer(help="Check statements with a formal checker.", no_args_is_help=True, rich_markup_mode=None)


def require_cleaner(clean: str | None, language: str, choices: Sequence[str]) -> None:
    if clean is not None and clean not in choices:
        raise InputError(f"--clean {clean} does not take {language} out of a reply. Use {' or '.join(choices)}.")


def read_rows(file: str, column: str, id: str | None, header: str | None) -> list["Entry"]:
    from data_pipeline.core.storage import Location
    from evaluators.checkers.entries import read_entries

    if not (rows := list(read_entries(Location.of(file), column, id, header))):
        raise InputError(f"{file} holds no rows.")
    return rows


def tally(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """What the documents of all checkers share."""
    from evaluators.checkers.entries import count_unanswered

    counts = collections.Counter(row["verdict"] for row in rows)
    return {
        "n": len(rows),
        "counts": {verdict: counts[verdict] for verdict in VERDICTS},
        "no_answer": count_unanswered(rows),
        "rows": rows,
    }


def _lean_worker(checker: "LeanChecker", clean: str | None) -> Callable[[Sequence["Entry"]], list[dict[str, Any]]]:
    from evaluators.checkers.entries import cleaned, no_answer_message
    from evaluators.checkers.lean import Result

    def row(entry: "Entry") -> dict[str, Any]:
        if entry.no_answer:
            message = no_answer_message(entry.no_answer)
            result = Result("syntax_error", message, checker.settings.level, checker.environment)
        else:
            (result,) = checker.check([entry.text], [entry.header])
        return entry.label | dataclasses.asdict(result)

    return lambda entries: [row(cleaned(entry, clean)) for entry in entries]


def check_lean(
    entries: Sequence["Entry"],
    settings: LeanSettings,
    cache: "Location | None",
    cluster: str | None,
    clean: str | None,
) -> dict[str, Any]:
    from cluster.runtime.console import Screen
    from cluster.runtime.scoring import cpu_mapper
    from evaluators.checkers.entries import reply_warning
    from evaluators.checkers.lean import LeanChecker

    tasks = [entries[start : start + ROWS_IN_A_TASK] for start in range(0, len(entries), ROWS_IN_A_TASK)]
    with (
        Screen() as screen,
        LeanChecker(settings, cache) as checker,
        cpu_mapper(cluster, screen, "Checking") as mapper,
    ):
        with screen.bar("Starting Lean"):
            checker.require()
        rows = [row for part in mapper(functools.partial(_lean_worker, checker, clean), tasks) for row in part]
        document = tally(rows)
        if unchecked := document["counts"]["unchecked"]:
            screen.warn(
                f"{unchecked:,} of {len(rows):,} rows are unchecked: they parse, and need what "
                f"{checker.environment} lacks. For Mathlib, give --project."
            )
        both = zip(entries, rows, strict=True)
        failing = [entry.text for entry, row in both if row["verdict"] not in ("ok", "unchecked")]
        if not clean and (warning := reply_warning(failing, "lean")):
            screen.warn(warning)
        return {"level": settings.level, "environment": checker.environment, "only_parsed": unchecked} | document


def print_verdicts(document: dict[str, Any], heading: str, stream: IO[str] | None = None) -> None:
    from evaluators.cleaning import CAUSES

    failures = [row for row in document["rows"] if row["verdict"] != "ok"]
    failures.sort(key=lambda row: row["verdict"] == "unchecked")
    for row in failures[:SHOWN_FAILURES]:
        name = f"{row['id']}, sample {row['sample']}" if "sample" in row else row["id"]
        line = " ".join(f"{name}: {row['verdict']}: {row['message']}".split())
        print(printable(line[:SHOWN_CHARACTERS]), file=stream)
    if len(failures) > SHOWN_FAILURES:
        print(f"... and {len(failures) - SHOWN_FAILURES:,} more. --json lists every row.", file=stream)
    print(printable(f"{document['n']:,} {heading}"), file=stream)
    for label, count in document["counts"].items():
        if count or label == "ok":
            print(f"  {label:12} {count:9,} {count / document['n']:7.1%}", file=stream)
    if unanswered := document["no_answer"]:
        causes = ", ".join(f"{count:,} {CAUSES[cause]}" for cause, count in unanswered.items())
        print(f"No answer in {sum(unanswered.values()):,}, counted as syntax_error: {causes}", file=stream)


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


@check.command()
def lean(
    file: Annotated[str, typer.Argument(metavar="FILE", help=f"{TABLE_HELP}.")],
    column: Annotated[str, _column("The statements. Each sample in a list is a row.")] = "formal_statement",
    clean: Annotated[
        str | None,
        typer.Option(
            metavar="lean|reply",
            help="Take the answer out of a model's reply: its statement, or all of its last fenced block.",
        ),
    ] = None,
    level: Annotated[Level, typer.Option(help="`typecheck` elaborates each statement.")] = DEFAULTS.level,
    id: Annotated[str | None, _column("Ids, which may repeat; by default `id`, or else row numbers.")] = None,
    header: Annotated[
        str | None, _column("The commands before each statement; by default `header`, and '' for none.")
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
    from data_pipeline.core.storage import Location

    require_cleaner(clean, "Lean", ("lean", "reply"))
    folder = project and str(Location.of(project))
    settings = LeanSettings(level, folder, imports or [], timeout_seconds, memory_mb)
    check_bounds(settings)
    document = check_lean(
        read_rows(file, column, id, header), settings, Location.of(cache) if cache else None, cluster, clean
    )
    if as_json:
        json.dump(document, sys.stdout, indent=2)
        print()
    else:
        print_verdicts(document, f"statements, at the level {level}, in {document['environment']}")
