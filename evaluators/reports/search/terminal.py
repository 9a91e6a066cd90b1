"""A search in the terminal: its trials as they run, and its result."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rich import box
from rich.cells import cell_len
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from data_pipeline.core.errors import printable
from data_pipeline.core.storage import Location
from evaluators.reports import tables
from evaluators.reports.formats import one_line
from evaluators.reports.search import trials
from evaluators.reports.search.document import SearchDocument, Trial
from evaluators.reports.terminal import rich_table

STYLES = {"running": "cyan", "stopped": "dim", "failed": "red"}
NAME_WIDTHS, VALUE_WIDTH, COLUMN_GAP = (24, 12, 8), 24, 2
FRAME_LINES = 7  # the tally, two lines of header and a rule, what is left out, and room for the cursor and a bar
SUMMARY_TRIALS, FILE_WIDTH = 20, 400


def _line(text: str, style: str = "") -> Text:
    return Text(one_line(text), style, no_wrap=True, overflow="ellipsis")


def _texts(row: Sequence[tables.Cell]) -> list[str]:
    return [one_line(cell.text if isinstance(cell, tables.Figure) else str(cell)) for cell in row]


def _on_two_lines(name: str, width: int) -> str:
    """Broken between the words nearest its middle. It keeps its start and its end."""
    breaks = [index for index, character in enumerate(name) if character in "._"]
    at = min(breaks, key=lambda index: abs(2 * index - len(name)), default=len(name))
    first, last = name[:at], name[at + 1 :]
    first = first if len(first) <= width else f"{first[: width - 1]}…"
    last = last if len(last) <= width else f"…{last[1 - width :]}"
    return name if len(name) <= width else f"{first}\n{last}".strip()


def _fitted_header(header: Sequence[str], rows: Sequence[Sequence[str]], width: int, fixed: int) -> list[str]:
    """Names are cut until all fit, but never to the same text. Then the last after the `fixed` are left out."""
    cells = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    names = list(header)
    for most in NAME_WIDTHS:
        cut = [_on_two_lines(name, max(most, cell)) for name, cell in zip(header, cells, strict=True)]
        names = [new if cut.count(new) == 1 else old for old, new in zip(names, cut, strict=True)]
        widths = (max(cell, *map(cell_len, name.split("\n"))) for name, cell in zip(names, cells, strict=True))
        ends = list(itertools.accumulate(widths, lambda end, column: end + COLUMN_GAP + column))
        if ends[-1] <= width:
            break
    return names[: max(fixed, sum(end <= width for end in ends))]


def _trials(document: SearchDocument, shown: Sequence[Trial], width: int, elsewhere: str = "") -> Group:
    """The tally, a table of one line for each trial shown, and what it leaves out."""
    content = trials.trial_table(document, shown, digits=3)
    if not shown:
        return Group(_line(content.title, "bold"))
    rows = [[trials.clipped(text, VALUE_WIDTH) for text in _texts(row)] for row in content.rows]
    header = _fitted_header(_texts(content.header), rows, width, len(content.header) - len(document["parameters"]))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, cell in zip(header, content.rows[0], strict=False):
        table.add_column(Text(name), justify="left" if isinstance(cell, str) else "right", no_wrap=True)
    for trial, row in zip(shown, rows, strict=True):
        style = "bold green" if "best" in trials.roles(document, trial) else STYLES.get(trial["status"])
        table.add_row(*map(Text, row[: len(header)]), style=style)
    hidden = {"trial": len(document["trials"]) - len(shown), "parameter": len(content.header) - len(header)}
    left_out = " and ".join(tables.counted(count, noun) for noun, count in hidden.items() if count)
    footer = [_line(f"Not shown: {left_out}. {elsewhere}", "dim")] * bool(left_out)
    return Group(_line(content.title, "bold"), table, *footer)


def live_table(document: SearchDocument, width: int, height: int) -> Group:
    """Where not all trials fit: the best, the running ones, the recipe's own, and then the latest."""

    def priority(trial: Trial) -> tuple[bool, bool, bool, int]:
        roles = trials.roles(document, trial)
        return "best" not in roles, trial["status"] != "running", "start" not in roles, -int(trial["id"])

    kept = {trial["id"] for trial in sorted(document["trials"], key=priority)[: max(1, height - FRAME_LINES)]}
    return _trials(document, [trial for trial in document["trials"] if trial["id"] in kept], width)


def _events(document: SearchDocument, trial: Trial) -> list[str]:
    """What has happened to a trial so far."""
    name, status = document["objective"]["name"], trial["status"]
    settings = ", ".join(
        f"{short}={trials.value_text(document['parameters'][key], trial['params'].get(key))}"
        for key, short in trials.short_names(document["parameters"]).items()
    )
    # The last measurement of a trial that is over is in the line of its end.
    passed = trial["curve"][:-1] if status in ("finished", "stopped") else trial["curve"]
    events = [f"started: {settings}"]
    events += [
        f"at step {point['steps']:,}: {name} {trials.objective_text(point['objective'])}" for point in passed
    ]
    if status != "running":
        outcome = trial["reason"] if status == "failed" else f"{name} {trials.objective_text(trial['objective'])}"
        events.append(f"{status} at step {trial['steps']:,}" + f": {outcome}" * bool(outcome))
    return events


def _event_printer(console: Console) -> Callable[[SearchDocument], None]:
    said: dict[str, list[str]] = {}
    statuses: dict[str, str] = {}

    def update(document: SearchDocument) -> None:
        for trial in document["trials"]:
            key, is_over = trial["id"], trial["status"] != "running"
            if is_over and statuses.get(key) == trial["status"]:
                continue
            events = _events(document, trial)
            # A trial that is over when first seen is from an earlier launch, or was very quick.
            is_unseen = is_over and key not in said
            news = events[-1:] if is_unseen else [event for event in events if event not in said.get(key, [])]
            said[key], statuses[key] = events, trial["status"]
            for event in news:
                is_best = is_over and event == events[-1] and "best" in trials.roles(document, trial)
                console.print(
                    Text(one_line(f"Trial {key} {event}" + ", the best so far" * is_best)), soft_wrap=True
                )

    return update


@contextmanager
def live_trials(console: Console) -> Iterator[Callable[[SearchDocument], None]]:
    """Gives a function to call with the search's document whenever it may have changed."""
    if not console.is_terminal or console.is_dumb_terminal:
        yield _event_printer(console)
        return

    def update(document: SearchDocument) -> None:
        # Rich measures the standard streams, which a job has sent to the log.
        with suppress(OSError):
            if all(size := os.get_terminal_size(console.file.fileno())):
                console.size = (size.columns, size.lines)
        live.update(live_table(document, *console.size), refresh=True)

    with Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as live:
        yield update


def print_search(console: Console, document: SearchDocument) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(one_line(text), style), soft_wrap=not console.is_terminal)

    if not console.is_terminal:  # rich would take a file for 80 columns
        console.width = FILE_WIDTH
    ranked = enumerate(trials.ranked(document))
    shown = [trial for place, trial in ranked if place < SUMMARY_TRIALS or trials.roles(document, trial)]
    console.print(_trials(document, shown, console.width, "All are in report.html."))
    for line in trials.failure_summary(document):
        say(line, "red")
    if document["best"]:
        values = trials.values_table(document)
        rows: list[list[tables.Cell]] = [
            [key, *map(tables.Figure, rest)] for key, *rest in map(_texts, values.rows)
        ]
        console.print("", rich_table(values.header, rows), sep="\n")
    headline, message = trials.verdict(document)
    console.print()
    say(f"{headline}.", "bold")
    say(message)
    for note in ["The data is synthetic."] * document["synthetic"] + document["notes"]:
        say(note, "yellow")
    console.print()
    for title, name in (("Best recipe", "best.yaml"), ("Report", "report.html")):
        if (file := Location.of(document["output"]) / name).exists():
            console.print(Text(printable(f"{title}: {file}")), soft_wrap=True)
