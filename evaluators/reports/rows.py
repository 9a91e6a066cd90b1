"""What `--rows` writes: each system's texts for each row, with the row's own scores."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from evaluators.metrics.own import column_name
from evaluators.scoring.inputs import System
from evaluators.scoring.reading.texts import NoAnswer
from evaluators.scoring.summary import Measurements


def _one_or_all(texts: Sequence[str]) -> str | list[str]:
    return texts[0] if len(texts) == 1 else list(texts)


def _read_beside(measured: Measurements, system: System) -> dict[str, Sequence[Any]]:
    """The columns, beside the texts, without which the rows would give other figures."""
    rows, metrics = measured.rows, measured.metrics.values()
    recorded = [name for metric in metrics for name in (*metric.columns, *metric.conditions)]
    cells = {column_name(name): system.columns[name] for metric in metrics for name in metric.cells}
    causes = [texts[0].cause if isinstance(texts[0], NoAnswer) else None for texts in system.predictions]
    return {
        # A cell may be a date, or a gap that pandas calls NaN.
        **json.loads(json.dumps(cells, default=str), parse_constant=lambda _: None),
        **rows.by,
        "direction": rows.directions or system.columns["direction"],
        "pair": rows.pairs,
        **({rows.group_column: rows.groups} if rows.group_column else {}),
        "copy_group": rows.units if rows.linked_by else [],
        **{column_name(name): system.columns[name] for name in (*recorded, "near_copy")},
        "no_answer": causes,
    }


def scored_rows(measured: Measurements, to_read_back: bool) -> Iterator[dict[str, Any]]:
    scores = measured.row_scores()
    beside = [_read_beside(measured, system) for system in measured.systems]
    kept = [name for name in beside[0] if any(cell is not None for held in beside for cell in held[name])]
    names = measured.options.names or [system.name for system in measured.systems]
    for row, (key, references) in enumerate(zip(measured.rows.ids, measured.rows.references, strict=True)):
        for index, system in enumerate(measured.systems):
            line: dict[str, Any] = {
                "id": key,
                "system": names[index],
                "prediction": _one_or_all(system.predictions[row]),
                "reference": _one_or_all(references),
            }
            values = {name: float(found[index, row]) for name, found in scores.items()}
            line |= {name: value if math.isfinite(value) else None for name, value in values.items()}
            yield line | {name: beside[index][name][row] for name in kept * to_read_back if name not in line}
