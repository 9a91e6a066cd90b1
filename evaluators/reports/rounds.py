"""The table of a run that trained in rounds, laid out as Table 9 of Wang et al."""

from collections.abc import Mapping, Sequence
from typing import Any

from evaluators.reports.tables import UNDEFINED, Cell, Figure, Table, label, number
from evaluators.results import Comparison

COUNTS = {
    "steps": ("steps so far", ",d"),
    "candidates": ("candidates", ",d"),
    "parse": ("% that parse", ".1f"),
    "elaborate": ("% that elaborate", ".1f"),
    "added": ("pairs added", ",d"),
}
NOTE = "A round's candidates come from the model of the round before, and its scores from its own."


def round_table(rounds: Sequence[Mapping[str, Any]]) -> Table:
    rows: list[list[Cell]] = [
        [title, *(Figure(format(entry[key], form) if key in entry else UNDEFINED) for entry in rounds)]
        for key, (title, form) in COUNTS.items()
    ]
    last: Comparison = {"systems": {"": rounds[-1]["metrics"]}, "pairs": []}
    for metric in rounds[-1]["metrics"]:
        values = (Figure(number(entry["metrics"][metric]["value"], metric)) for entry in rounds)
        rows.append([label(metric, last), *values])
    return Table("Rounds", ["", *(entry["name"] for entry in rounds)], rows, [NOTE])
