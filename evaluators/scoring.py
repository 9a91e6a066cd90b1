"""Scores with intervals, and paired comparisons."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from data_pipeline.errors import InputError, some_of
from data_pipeline.storage import Location
from evaluators.metrics import METRICS, Line, Matrix
from evaluators.names import check_metrics

RESAMPLES = 10_000
BLOCK_CELLS = 1 << 22


def _matrix(lines: Sequence[Line], metric: str) -> Matrix:
    return np.array([METRICS[metric].statistics(line) for line in lines], np.float64)


def _blocks(rows: int) -> list[int]:
    size = max(1, BLOCK_CELLS // rows)
    return [min(size, RESAMPLES - start) for start in range(0, RESAMPLES, size)]


def _bootstrap(matrix: Matrix, metric: str) -> Matrix:
    rng, rows = np.random.default_rng(0), len(matrix)
    sums = [matrix[rng.integers(rows, size=(size, rows))].sum(axis=1) for size in _blocks(rows)]
    return METRICS[metric].score(np.concatenate(sums))


def _interval(resampled: Matrix) -> dict[str, float]:
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return {"low": low, "high": high}


def _estimate(matrix: Matrix, metric: str) -> dict[str, Any]:
    value = float(METRICS[metric].score(matrix.sum(axis=0)))
    return {"value": value, **_interval(_bootstrap(matrix, metric)), "signature": METRICS[metric].signature}


def score_lines(lines: Sequence[Line], metrics: Sequence[str]) -> dict[str, Any]:
    return {"n": len(lines), "metrics": {name: _estimate(_matrix(lines, name), name) for name in metrics}}


def _randomization(a: Matrix, b: Matrix, metric: str) -> float:
    rng, score = np.random.default_rng(1), METRICS[metric].score
    moved = np.concatenate([rng.integers(2, size=(size, len(a))) @ (b - a) for size in _blocks(len(a))])
    observed = abs(score(a.sum(axis=0)) - score(b.sum(axis=0)))
    shuffled = abs(score(a.sum(axis=0) + moved) - score(b.sum(axis=0) - moved))
    return (int((shuffled >= observed * (1 - 1e-9)).sum()) + 1) / (RESAMPLES + 1)


def compare(runs: Sequence[str], split: str = "test", metrics: Sequence[str] | None = None) -> dict[str, Any]:
    lines = {}
    for run in runs:
        folder = Location.of(run) / "eval" / split
        if not (folder / "scores.json").exists():
            raise InputError(f"{run} is not a run folder with scores for {split}.")
        metrics = metrics or list((folder / "scores.json").read_json()["metrics"])
        found = map(json.loads, (folder / "predictions.jsonl").read_bytes().splitlines())
        lines[run] = {row["id"]: row for row in found}
    check_metrics(metrics or [], "--metrics")
    first = lines[runs[0]]
    for run, rows in lines.items():
        if odd := [
            key
            for key in first | rows
            if first.get(key, {}).get("reference") != rows.get(key, {}).get("reference")
        ]:
            raise InputError(f"{runs[0]} and {run} differ in their rows or references: {some_of(odd)}.")
    matrices = {
        run: {m: _matrix([rows[key] for key in first], m) for m in metrics or []} for run, rows in lines.items()
    }
    systems = {run: {m: _estimate(matrix, m) for m, matrix in found.items()} for run, found in matrices.items()}
    pairs: list[dict[str, Any]] = [
        {
            "a": a,
            "b": b,
            "metric": m,
            "difference": systems[a][m]["value"] - systems[b][m]["value"],
            **_interval(_bootstrap(matrices[a][m], m) - _bootstrap(matrices[b][m], m)),
            "p": {"randomization": _randomization(matrices[a][m], matrices[b][m], m)},
        }
        for a, b in itertools.combinations(runs, 2)
        for m in metrics or []
    ]
    highest = 0.0
    for rank, pair in enumerate(sorted(pairs, key=lambda pair: pair["p"]["randomization"])):
        highest = pair["p_adjusted"] = min(1.0, max(highest, (len(pairs) - rank) * pair["p"]["randomization"]))
    return {"n": len(first), "systems": systems, "pairs": pairs}
