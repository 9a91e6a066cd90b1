"""Predictions while they are being made: a folder of parts, each with the rows that a worker finished together.

A part is written once, and named after its rows. So any number of workers can resume another's work.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from cluster.config.settings import EvalSettings
from data_pipeline.core.example import Row
from data_pipeline.core.hashing import digest
from data_pipeline.core.shards import Indices, Shards
from data_pipeline.core.storage import Location
from trainers.contract.family import Family
from trainers.contract.protocols import EngineChoice, Streaming

# Finished rows wait for a tenth of the time so far, within these seconds. A kill then loses little of the work,
# and a long evaluation does not leave a file for each row.
WAIT_SHARE, LEAST_WAIT, MOST_WAIT = 0.1, 0.25, 60.0

Task = list[list[int]]
"""Batches of positions."""


def _stored(parts: Location) -> Iterator[Row]:
    return (row for part in parts.children() for row in part.read_json_lines())


def finished_positions(parts: Location) -> set[int]:
    return {row["position"] for row in _stored(parts)}


class PartWriter:
    """A worker of the pool."""

    def __init__(
        self,
        family: Family,
        model: Location,
        files: list[Location],
        device: str,
        settings: EvalSettings,
        parts: Location,
        engine: EngineChoice,
    ) -> None:
        from trainers.training.predictor import Predictor

        self.predictor = Predictor(family, model, device, settings.precision, settings, engine)
        self.examples, self.parts, self._streams = Shards(files), parts, isinstance(family, Streaming)
        self._started = self._saved = time.monotonic()

    def __call__(self, task: Task) -> int | None:
        """Returns the batch size, if lack of memory has lowered it."""
        unsaved: list[Row] = []
        for batch in task:
            for index, lines in self.predictor.stream(self.examples.rows(batch)):
                unsaved.append({"position": batch[index], "lines": lines})
                if self._streams and self._is_due():
                    self._save(unsaved)
        self._save(unsaved)
        return self.predictor.halved_to

    def close(self) -> None:
        self.predictor.close()

    def _is_due(self) -> bool:
        now = time.monotonic()
        return now - self._saved >= min(max(WAIT_SHARE * (now - self._started), LEAST_WAIT), MOST_WAIT)

    def _save(self, rows: list[Row]) -> None:
        if rows:
            (self.parts / f"{digest([row['position'] for row in rows])[:24]}.jsonl").write_json_lines(rows)
        rows.clear()
        self._saved = time.monotonic()


def in_order(parts: Location, positions: Indices) -> Iterator[Any]:
    """Each position's lines, through a file, so that no text stays in memory. A retried task repeats rows."""
    with tempfile.TemporaryFile() as spool:
        offsets = {}
        for row in _stored(parts):
            offsets[row["position"]] = spool.tell()
            spool.write(json.dumps(row["lines"]).encode() + b"\n")
        if sorted(offsets) != positions.tolist():
            raise RuntimeError(f"{parts} does not hold the examples that were asked for. Remove it and run again.")
        for position in positions.tolist():
            spool.seek(offsets[position])
            yield json.loads(spool.readline())
