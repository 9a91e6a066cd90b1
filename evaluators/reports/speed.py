"""The table of where the time of training went, from the runs' histories."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from evaluators.reports.tables import UNDEFINED, Cell, Figure, Table

HEADER = ["run", "phase", "steps", "seconds", "tokens a second", "utilisation", "waiting for data", "peak memory"]
NOTE = (
    "Over the training steps, without validation and checkpoints. Utilisation is the model's FLOPs a second as a "
    "share of the GPUs' peak. There is none on a CPU, or for a card or model that is not known. "
    "Memory is that of the fullest worker."
)


def _figures(lines: Sequence[Mapping[str, Any]]) -> list[Cell]:
    """Shares are of the time, so a slow step counts for more."""

    def share(key: str) -> str:
        if not (known := [line for line in lines if line.get(key) is not None]):
            return UNDEFINED
        return f"{sum(line[key] * line['seconds'] for line in known) / sum(line['seconds'] for line in known):.1%}"

    # Histories of 0.1.0 have only the tokens and their rate.
    seconds = sum(line.get("seconds") or line["tokens"] / line["tokens_per_second"] for line in lines)
    peak = max(line.get("peak_memory_gib", 0) for line in lines)
    texts = f"{len(lines):,}", f"{seconds:,.1f}", f"{sum(line['tokens'] for line in lines) / seconds:,.0f}"
    others = share("mfu"), share("data_wait_share"), f"{peak:,.2f} GiB" if peak else UNDEFINED
    return [Figure(text) for text in (*texts, *others)]


def speed_table(histories: Mapping[str, Sequence[Mapping[str, Any]]]) -> Table | None:
    rows: list[list[Cell]] = []
    for name, history in histories.items():
        timed = (line for line in history if line.get("tokens_per_second"))
        for phase, lines in itertools.groupby(timed, lambda line: str(line.get("phase", ""))):
            rows.append([name, phase, *_figures(list(lines))])
    return Table("Speed of training", HEADER, rows, [NOTE]) if rows else None
