"""Reading systems' predictions, and lining them up row by row."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from data_pipeline.errors import InputError, some_of
from data_pipeline.run_format import read_run_record
from data_pipeline.settings import PAGES
from data_pipeline.storage import Location
from data_pipeline.tables import Cells, Column, PlacedCells, as_text, object_rows, read_table, table_format
from evaluators import verdicts
from evaluators.columns import Reader
from evaluators.grouping import LINKING_COLUMNS, Groups, link, linking_columns
from evaluators.options import DIRECTIONS, FORMALIZE, Options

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
    run_by: str | list[str] | None = None
    run_corpus: Location | None = None
    run_theory: str | None = None
    predictions: list[Texts] = field(default_factory=list)
    columns: dict[str, list[Any]] = field(default_factory=dict)
    """The other columns that were wanted, with None where a row has no value."""
    present: set[str] = field(default_factory=set)
    """Those of them that some row has."""
    uncleaned: dict[int, Texts] = field(default_factory=dict)
    """The predictions that cleaning changed, by row."""


@dataclass
class Rows:
    """What the systems have in common, in the order of the first."""

    ids: list[str] = field(default_factory=list)
    references: list[Texts] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    by: dict[str, list[str]] = field(default_factory=dict)
    group_column: str | None = None
    groups: list[str] = field(default_factory=list)
    """The values of the one column that the user or the family names, or else the pairs."""
    units: list[str] = field(default_factory=list)
    """For each row, a name for all that is resampled with it: its group, and the rows found to belong."""
    linked_by: list[str] = field(default_factory=list)
    """The columns that make the units."""
    directions: list[str] = field(default_factory=list)
    pairs: list[str] = field(default_factory=list)
    """Empty unless rows also have directions, and the metrics are those of translation."""
    cleaned_references: int = 0

    def strata(self) -> list[list[str]]:
        """For each column, each row's stratum. Of several columns, one that is empty throughout has none."""
        if len(self.by) == 1:
            return [[label or EMPTY_STRATUM for label in labels] for labels in self.by.values()]
        filled = ((name, labels) for name, labels in self.by.items() if any(labels))
        return [[f"{name}={label or EMPTY_STRATUM}" for label in labels] for name, labels in filled]


@dataclass
class Wanted:
    """What is read beside the texts."""

    columns: Mapping[str, Reader]
    sources: bool
    pairs: bool
    directions: bool
    """Whether each must be one of `DIRECTIONS`."""


def locate(name: str, given: Any, split: str) -> tuple[System, Any]:
    """A system, and its file or rows."""
    if not isinstance(given, str | os.PathLike | Location):
        return System(name), given
    place = given if isinstance(given, Location) else Location.of(given)
    if not place.is_folder():
        return System(name), place
    if not (place / "run.json").exists():
        raise InputError(f"{name} is a folder, and not a run's: it has no run.json.")
    read_run_record(place)
    folder = place / "eval" / split
    if not (folder / "predictions.jsonl").exists():
        present = [child.name for child in (place / "eval").children() if (child / "predictions.jsonl").exists()]
        remedy = (
            f"Choose one of {some_of(present, 20)} with --split." if present else "Run `proofmill evaluate` on it."
        )
        raise InputError(f"{name} has no predictions for {split}. {remedy}")
    scored = (folder / "scores.json").read_json() if (folder / "scores.json").exists() else {}
    corpus = next((file for file in (folder / PAGES, place / "model" / PAGES) if file.exists()), None)
    resampling = scored.get("resampling", {})
    group = resampling.get("linked_by", resampling.get("group"))  # 0.1.0 grouped by the family's column alone
    system = System(name, place, verdicts.stored_metrics(scored), group, scored.get("by"), corpus)
    if (settings := folder / "settings.json").exists():
        system.run_theory = settings.read_json()["scoring"].get("theory")
    return system, folder / "predictions.jsonl"


def _label_columns(options: Options, wanted: Wanted, first: bool) -> dict[str, Column]:
    """The columns that say what a row is, whichever system wrote it. A role is what a message calls them."""
    several = len(options.by_columns) > 1
    labels = {f"--by{f' {name}' * several}": Column(name, "--by ", first) for name in options.by_columns}
    if group := options.linked_by if options.group is None else options.group:
        labels["--group"] = Column(group, "--group ", first)
    if wanted.pairs or wanted.directions:
        labels["direction"] = Column("direction", "", first and options.clean == "direction")
    if wanted.pairs:
        labels["pair"] = Column("pair", "", required=False)
    return labels


def _columns(options: Options, wanted: Wanted, first: bool) -> dict[str, Column]:
    columns = {}
    for role, names in (("prediction", options.prediction), ("reference", options.reference)):
        for index, name in enumerate([names] if isinstance(names, str) else names):
            columns[f"{role} {index}"] = Column(name, f"--{role} ")
    columns["id"] = Column(options.id or "id", "--id ", required=options.id is not None)
    if wanted.sources and first:
        columns["source"] = Column("source", "", required=False)
    scored = {column.name for role, column in columns.items() if role.startswith(("prediction", "reference"))}
    for name in linking_columns(scored) if options.group is None else ():
        columns[f"link {name}"] = Column(name, "", required=False)
    others = {f"column {name}": Column(name, "", required=False) for name in wanted.columns}
    return columns | _label_columns(options, wanted, first) | others


def _items(cell: Any, from_csv: bool) -> Sequence[Any]:
    """What a cell holds. In CSV a JSON array of strings is a list; `[[ID]]` and `[0, 1]` are texts."""
    if from_csv and cell.startswith('["'):
        with contextlib.suppress(ValueError, RecursionError):
            if all(isinstance(item, str) for item in json.loads(cell)):
                return list(json.loads(cell))
    return list(cell) if isinstance(cell, list | tuple | np.ndarray) else [cell]


def _texts(cells: Cells, roles: Sequence[str], place: str, what: str, from_csv: bool) -> Texts:
    """The texts of some columns, each of which may hold a list."""
    texts = [as_text(item, place, f"the {what}") for role in roles for item in _items(cells[role], from_csv)]
    if len(texts) > MAX_TEXTS_IN_A_ROW:
        raise InputError(f"{place}: {len(texts):,} {what}s in one row. The limit is {MAX_TEXTS_IN_A_ROW:,}.")
    if texts and (longest := max(map(len, texts))) > MAX_TEXT_CHARACTERS:
        raise InputError(f"{place}: the {what} has {longest:,} characters. The limit is {MAX_TEXT_CHARACTERS:,}.")
    return tuple("" if text.isspace() else text for text in texts) or ("",)


def _without_gaps(references: Texts) -> Texts:
    """An empty reference among several is none. An empty prediction is an answer, and keeps its place."""
    return tuple(filter(None, references)) or ("",)


def _cleaned(texts: Texts, is_lean: bool) -> Texts:
    from evaluators.cleaning import clean_english, clean_lean

    return tuple(clean_lean(text).scored if is_lean else clean_english(text).scored for text in texts)


def _labels(cells: Cells, columns: Mapping[str, Column], place: str, wanted: Wanted) -> dict[str, str]:
    labels = {role: as_text(cells[role], place, role).strip() for role in columns if role in cells}
    for role in ("--group", "pair") if "direction" in labels else ("--group",):
        if labels.get(role) == "":
            raise InputError(f"{place}: the column {columns[role].name!r} is empty, so the row is in no group.")
    if "direction" in labels:
        labels["direction"] = direction = labels["direction"].lower()
        if not direction or (wanted.directions and direction not in DIRECTIONS):
            raise InputError(f"{place}: the direction must be {' or '.join(DIRECTIONS)}, not {direction[:40]!r}.")
    return labels


def _cells(name: str, content: Any, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    if isinstance(content, Location):
        return read_table(content, columns)
    rows: Iterable[Any] = content.to_dict("records") if hasattr(content, "iterrows") else content  # from pandas
    return object_rows(name, ((f"{name}, row {number}", row) for number, row in enumerate(rows, start=1)), columns)


def _same_but_for_spacing(ours: Texts, theirs: Texts) -> bool:
    return ours == theirs or sorted(map(str.split, ours)) == sorted(map(str.split, theirs))


def read_systems(located: Sequence[tuple[System, Any]], options: Options, wanted: Wanted) -> Rows:
    """Fill in each system's predictions. Systems that differ in their ids, references or labels are refused."""
    rows, first, groups = Rows(), located[0][0], Groups()
    position_of: dict[str, int] = {}
    label_columns = _label_columns(options, wanted, True)
    labelled: dict[str, list[str]] = {role: [] for role in label_columns}
    for system, content in located:
        columns = _columns(options, wanted, system is first)
        roles = {what: [role for role in columns if role.startswith(what)] for what in ("prediction", "reference")}
        from_csv = isinstance(content, Location) and table_format(content.name) in ("csv", "tsv")
        found: dict[str, tuple[str, Texts, list[Any]]] = {}
        linking = [name for name in LINKING_COLUMNS if f"link {name}" in columns]
        links: dict[str, list[int | None]] = {}
        differing: dict[str, list[str]] = {"references": [], **{role: [] for role in labelled}}
        for number, (place, cells) in enumerate(_cells(system.name, content, columns), start=1):
            key = as_text(cells.get("id", number), place, "the id").strip()
            if not key:
                raise InputError(f"{place}: the id is empty.")
            if key in found:
                raise InputError(f"{place}: the id {key!r} is also that of {found[key][0].rpartition(', ')[2]}.")
            predictions = _texts(cells, roles["prediction"], place, "prediction", from_csv)
            references = _without_gaps(_texts(cells, roles["reference"], place, "reference", from_csv))
            labels = _labels(cells, label_columns, place, wanted)
            if system is first:
                position_of[key] = len(rows.ids)
                for role, held in labelled.items():
                    held += [labels[role]] if role in labels else []
                    if len(held) not in (0, number):
                        raise InputError(f"{place}: some rows have a {role} and others do not.")
            if (position := position_of.get(key)) is None:
                found[key] = place, predictions, []
                continue
            if options.clean:
                is_lean = options.clean == "lean" or (
                    options.clean == "direction" and labelled["direction"][position] == FORMALIZE
                )
                written, predictions = predictions, _cleaned(predictions, is_lean)
                if not _same_but_for_spacing(written, predictions):
                    system.uncleaned[position] = written
                written, references = (
                    references,
                    _without_gaps(_cleaned(references, True)) if is_lean else references,
                )
                rows.cleaned_references += system is first and not _same_but_for_spacing(written, references)
            values = [read(cells.get(f"column {name}"), place, name) for name, read in wanted.columns.items()]
            system.present.update(name for name in wanted.columns if f"column {name}" in cells)
            found[key] = place, predictions, values
            # With no direction, a `pair` may as well be one of languages.
            is_one_way = link(cells.get("column direction")) is None
            links[key] = [
                None if name == "pair" and is_one_way else link(cells.get(f"link {name}")) for name in linking
            ]
            if system is first:
                rows.ids.append(key)
                rows.references.append(references)
                source = cells.get("source")
                rows.sources.append(as_text(source, place, "the source") if isinstance(source, str) else "")
            else:
                if not _same_but_for_spacing(references, rows.references[position]):
                    differing["references"].append(key)
                for role, label in labels.items():
                    differing[role] += [key] * (bool(labelled[role]) and label != labelled[role][position])
        if not found:
            raise InputError(f"{system.name} holds no rows.")
        _refuse_differences(first, system, position_of, found, differing)
        system.predictions = [found[key][1] for key in rows.ids]
        system.columns = {name: [found[key][2][n] for key in rows.ids] for n, name in enumerate(wanted.columns)}
        verdicts.settle(system.columns, system.present)
        groups.join_system(links, linking, bool(system.run))
    _keep_labels(rows, labelled, label_columns)
    _keep_units(rows, groups)
    return rows


def _keep_units(rows: Rows, groups: Groups) -> None:
    if rows.pairs and len(set(zip(rows.pairs, rows.groups, strict=True))) > len(set(rows.pairs)):
        raise InputError(
            f"--group {rows.group_column}: it parts the rows of a pair, which must be resampled together."
        )
    named = [rows.group_column] if rows.group_column else []
    found = [column for column in LINKING_COLUMNS if column in groups.columns and column not in named]
    rows.linked_by, rows.units = [*named, *found], rows.groups or rows.ids
    if found:
        for column in named:
            groups.join(column, rows.ids, rows.groups)
        rows.units = groups.names(rows.ids)


def _keep_labels(rows: Rows, labelled: Mapping[str, list[str]], columns: Mapping[str, Column]) -> None:
    rows.by = {column.name: labelled[role] for role, column in columns.items() if role.startswith("--by")}
    rows.groups, rows.directions = labelled.get("--group", []), labelled.get("direction", [])
    rows.pairs = labelled.get("pair", []) if rows.directions else []
    if rows.groups or rows.pairs:
        rows.group_column, rows.groups = (
            columns["--group" if rows.groups else "pair"].name,
            rows.groups or rows.pairs,
        )
    if (count := sum(len(set(labels)) for labels in rows.strata())) > MAX_STRATA:
        subject = "the columns have" if len(rows.by) > 1 else "the column has"
        raise InputError(f"--by {', '.join(rows.by)}: {subject} {count:,} values. The limit is {MAX_STRATA}.")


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
            subject = what if what == "references" else f"values of {what}"
            raise InputError(
                f"{first.name} and {other.name} have different {subject} in {len(ids):,} rows, "
                f"with the ids {some_of(ids, 10)}."
            )
