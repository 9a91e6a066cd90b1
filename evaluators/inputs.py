"""Reading systems' predictions, and lining them up row by row."""

import contextlib
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from data_pipeline.errors import InputError, some_of
from data_pipeline.settings import PAGES
from data_pipeline.storage import Location
from data_pipeline.tables import Cells, Column, PlacedCells, as_text, object_rows, read_table, table_format
from evaluators.options import Options

MAX_TEXT_CHARACTERS = 200_000
MAX_TEXTS_IN_A_ROW = 1024
MAX_STRATA = 200
EMPTY_STRATUM = "(empty)"

Texts = tuple[str, ...]


@dataclass
class System:
    name: str
    run: Location | None = None
    run_metrics: list[str] = field(default_factory=list)
    """What a run folder was scored with."""
    run_group: str | None = None
    run_corpus: Location | None = None
    predictions: list[Texts] = field(default_factory=list)
    losses: list[tuple[float, float]] = field(default_factory=list)
    """Each row's negative log-likelihood and token count, if perplexity is wanted."""


@dataclass
class Rows:
    """What the systems have in common, in the order of the first."""

    ids: list[str] = field(default_factory=list)
    references: list[Texts] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    labels: dict[str, list[str]] = field(default_factory=lambda: {"by": [], "group": []})


def locate(name: str, given: Any, split: str) -> tuple[System, Any]:
    """A system, and its file or rows."""
    if not isinstance(given, str | os.PathLike | Location):
        return System(name), given
    place = given if isinstance(given, Location) else Location.of(given)
    if not place.is_folder():
        return System(name), place
    if not (place / "run.json").exists():
        raise InputError(f"{name} is a folder, and not a run's: it has no run.json.")
    folder = place / "eval" / split
    if not (folder / "predictions.jsonl").exists():
        present = [child.name for child in (place / "eval").children() if (child / "predictions.jsonl").exists()]
        remedy = (
            f"Choose one of {some_of(present, 20)} with --split." if present else "Run `proofmill evaluate` on it."
        )
        raise InputError(f"{name} has no predictions for {split}. {remedy}")
    scored = (folder / "scores.json").read_json() if (folder / "scores.json").exists() else {}
    corpus = next((file for file in (folder / PAGES, place / "model" / PAGES) if file.exists()), None)
    group = scored.get("resampling", {}).get("group")
    return System(name, place, list(scored.get("metrics", [])), group, corpus), folder / "predictions.jsonl"


def _columns(options: Options, first: bool, with_losses: bool, with_sources: bool) -> dict[str, Column]:
    columns = {}
    for role, names in (("prediction", options.prediction), ("reference", options.reference)):
        for index, name in enumerate([names] if isinstance(names, str) else names):
            columns[f"{role} {index}"] = Column(name, f"--{role} ")
    columns["id"] = Column(options.id or "id", "--id ", required=options.id is not None)
    for role, name_of_label in (("by", options.by), ("group", options.group)):
        if name_of_label:
            columns[role] = Column(name_of_label, f"--{role} ", required=first)
    if with_sources and first:
        columns["source"] = Column("source", "", required=False)
    if with_losses:
        columns |= {name: Column(name, "", required=False) for name in ("nll", "target_tokens")}
    return columns


def _items(cell: Any, from_csv: bool) -> Sequence[Any]:
    """What a cell holds. In CSV a JSON array of strings is a list; `[[ID]]` and `[0, 1]` are texts."""
    if from_csv and cell.startswith('["'):
        with contextlib.suppress(ValueError, RecursionError):
            if all(isinstance(item, str) for item in json.loads(cell)):
                return list(json.loads(cell))
    return list(cell) if isinstance(cell, list | tuple | np.ndarray) else [cell]


def _texts(cells: Cells, roles: Sequence[str], place: str, what: str, from_csv: bool) -> Texts:
    """The texts of some columns, each of which may hold a list. Of several, the empty ones are gaps."""
    texts = [as_text(item, place, f"the {what}") for role in roles for item in _items(cells[role], from_csv)]
    if len(texts) > MAX_TEXTS_IN_A_ROW:
        raise InputError(f"{place}: {len(texts):,} {what}s in one row. The limit is {MAX_TEXTS_IN_A_ROW:,}.")
    if texts and (longest := max(map(len, texts))) > MAX_TEXT_CHARACTERS:
        raise InputError(f"{place}: the {what} has {longest:,} characters. The limit is {MAX_TEXT_CHARACTERS:,}.")
    return tuple(text for text in texts if text and not text.isspace()) or ("",)


def _losses(cells: Cells, place: str) -> tuple[float, float]:
    try:
        loss, tokens = float(cells["nll"]), float(cells["target_tokens"])
    except (KeyError, TypeError, ValueError):
        loss = tokens = math.nan
    if not (math.isfinite(loss) and math.isfinite(tokens) and tokens > 0):
        raise InputError(f"{place}: perplexity needs finite numbers in the columns nll and target_tokens.")
    return loss, tokens


def _cells(name: str, content: Any, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    if isinstance(content, Location):
        return read_table(content, columns)
    rows: Iterable[Any] = content.to_dict("records") if hasattr(content, "iterrows") else content  # from pandas
    return object_rows(name, ((f"{name}, row {number}", row) for number, row in enumerate(rows, start=1)), columns)


def _same_but_for_spacing(ours: Texts, theirs: Texts) -> bool:
    return ours == theirs or sorted(map(str.split, ours)) == sorted(map(str.split, theirs))


def read_systems(
    located: Sequence[tuple[System, Any]], options: Options, with_losses: bool, with_sources: bool
) -> Rows:
    """Fill in each system's predictions. Systems that differ in their ids, references or labels are refused."""
    rows, first = Rows(), located[0][0]
    position_of: dict[str, int] = {}
    for system, content in located:
        columns = _columns(options, system is first, with_losses, with_sources)
        roles = {what: [role for role in columns if role.startswith(what)] for what in ("prediction", "reference")}
        from_csv = isinstance(content, Location) and table_format(content.name) in ("csv", "tsv")
        found: dict[str, tuple[str, Texts, tuple[float, float]]] = {}
        differing: dict[str, list[str]] = {"references": [], "by": [], "group": []}
        for number, (place, cells) in enumerate(_cells(system.name, content, columns), start=1):
            key = as_text(cells.get("id", number), place, "the id").strip()
            if not key:
                raise InputError(f"{place}: the id is empty.")
            if key in found:
                raise InputError(f"{place}: the id {key!r} is also that of {found[key][0].rpartition(', ')[2]}.")
            predictions = _texts(cells, roles["prediction"], place, "prediction", from_csv)
            references = _texts(cells, roles["reference"], place, "reference", from_csv)
            labels = {
                role: as_text(cells[role], place, f"--{role}").strip() for role in rows.labels if role in cells
            }
            if labels.get("group") == "":
                raise InputError(f"{place}: the column {options.group!r} is empty, so the row is in no group.")
            found[key] = place, predictions, _losses(cells, place) if with_losses else (0, 0)
            if system is first:
                position_of[key] = len(rows.ids)
                rows.ids.append(key)
                rows.references.append(references)
                source = cells.get("source")
                rows.sources.append(as_text(source, place, "the source") if isinstance(source, str) else "")
                for role, label in labels.items():
                    rows.labels[role].append(label)
            elif (position := position_of.get(key)) is not None:
                if not _same_but_for_spacing(references, rows.references[position]):
                    differing["references"].append(key)
                for role, label in labels.items():
                    differing[role] += [key] * (label != rows.labels[role][position])
        if not found:
            raise InputError(f"{system.name} holds no rows.")
        _refuse_differences(first, system, position_of, found, differing)
        system.predictions = [found[key][1] for key in rows.ids]
        system.losses = [found[key][2] for key in rows.ids] if with_losses else []
    rows.labels["by"] = [label or EMPTY_STRATUM for label in rows.labels["by"]]
    if (count := len(set(rows.labels["by"]))) > MAX_STRATA:
        raise InputError(f"--by {options.by}: the column has {count:,} values. The limit is {MAX_STRATA}.")
    return rows


def _refuse_differences(
    first: System,
    other: System,
    ours: Mapping[str, Any],
    theirs: Mapping[str, Any],
    differing: Mapping[str, list[str]],
) -> None:
    alone = [
        f"{len(ids):,} only in {system.name} ({some_of(ids, 10)})"
        for system, own, rest in ((first, ours, theirs), (other, theirs, ours))
        if (ids := [key for key in own if key not in rest])
    ]
    if alone:
        raise InputError(f"The systems do not have the same ids: {'; '.join(alone)}.")
    for what, ids in differing.items():
        if ids:
            subject = what if what == "references" else f"values of --{what}"
            raise InputError(
                f"{first.name} and {other.name} have different {subject} in {len(ids):,} rows, "
                f"with the ids {some_of(ids, 10)}."
            )
