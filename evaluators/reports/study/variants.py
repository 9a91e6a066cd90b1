"""The tables of a study: variants down and metrics across, with the published figure beside each of ours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from data_pipeline.core.errors import some_of
from evaluators.reports import strata, tables
from evaluators.reports.study.document import StudyDocument
from evaluators.reports.tables import Cell, Figure, Table
from evaluators.results import Comparison, Estimate, Pair

ROWS_NOTE = "p: approximate randomization over rows, with Holm's correction over the pairs and metrics{within}."

Column = tuple[str, list[Cell]]
"""A heading, and the cells under it."""


def _characters(column: Column) -> int:
    heading, cells = column
    texts = (f"{cell.text} {cell.interval}".rstrip() if isinstance(cell, Figure) else str(cell) for cell in cells)
    return 2 + max(map(cell_len, (*heading.splitlines(), *texts)))


@dataclass
class Layout:
    """A table that can be cut: each piece has the `lead` columns, and whole `groups` of the others."""

    title: str
    lead: list[Column]
    groups: list[list[Column]]
    notes: list[str]

    def cut(self, width: float, most_rows: int | None = None) -> Iterator[Table]:
        pieces: list[list[Column]] = []
        for group in self.groups:
            if pieces and sum(map(_characters, pieces[-1] + group)) <= width:
                pieces[-1] += group
            else:
                pieces.append(self.lead + group)
        title = self.title
        for columns in pieces:
            header, rows = [name for name, _ in columns], list(zip(*(cells for _, cells in columns), strict=True))
            step = most_rows or len(rows)
            for start in range(0, len(rows), step):
                yield Table(title, header, list(map(list, rows[start : start + step])), self.notes)
                title = f"{self.title}, continued"


def published(study: StudyDocument, stratum: str | None, variant: str, metric: str) -> float | None:
    """`stratum` is None for all rows."""
    if not (paper := study["published"]):
        return None
    systems = paper["systems"] if stratum is None else paper["strata"].get(stratum, {})
    return systems.get(variant, {}).get(metric)


def source(study: StudyDocument) -> list[str]:
    if not (paper := study["published"]):
        return []
    named = f"Published: {paper['source'].rstrip('.') or 'no source is named'}."
    return [" ".join(filter(None, (named, paper["note"])))]


def warnings(study: StudyDocument) -> list[str]:
    """What a reader must know before the figures."""
    found = []
    if study["synthetic"]:
        unlike = ", so ours cannot be compared with the published figures" * bool(study["published"])
        found.append(f"The data is synthetic{unlike}.")
    if paper := study["published"]:
        listed = (paper["systems"], *paper["strata"].values())
        metrics = dict.fromkeys(metric for systems in listed for own in systems.values() for metric in own)
        unmatched = [metric for metric in metrics if metric not in tables.metrics_of(study)]
        unmatched += [stratum for stratum in paper["strata"] if stratum not in study.get("strata", {})]
        if unmatched:
            found.append(f"Published, but not measured here, and so not shown: {some_of(unmatched, 10)}.")
    return list(dict.fromkeys([*found, *study["notes"], *(study["sample"]["notes"] if "sample" in study else [])]))


def _runs(estimates: dict[str, Estimate]) -> int:
    return len(next(iter(estimates.values()))["seeds"])


def seed_names(study: StudyDocument) -> list[str]:
    counts = {_runs(found) for found in study["systems"].values()} - {1}
    if counts <= {len(study["seeds"])}:
        return [f"seed {seed}" for seed in study["seeds"]] * bool(counts)
    return [f"run {number}" for number in range(1, max(counts) + 1)]


class Section:
    """The tables of all rows, or those of some: the sample, or the rows with no near copy."""

    def __init__(self, study: StudyDocument, results: Comparison, name: str, rows: str) -> None:
        """`rows` says which they are, in a spreadsheet."""
        self._study, self.results, self.rows = study, results, rows
        self._name = name + " (synthetic data)" * study["synthetic"]

    def _parts(self, of_strata: Sequence[str] | None) -> list[tuple[str | None, Comparison]]:
        if of_strata is None:
            return [(None, self.results)]
        return [(key, self.results["strata"][key]) for key in of_strata]

    def _stratum_column(self, keys: Sequence[str | None]) -> list[Column]:
        return [] if None in keys else [(strata.stratum_heading(self.results), list(keys))]

    def scores(self, of_strata: Sequence[str] | None = None) -> Layout:
        lines = [(key, part, name) for key, part in self._parts(of_strata) for name in part["systems"]]
        lead = self._stratum_column([key for key, _, _ in lines])
        if lead:
            lead.append(("rows", [Figure(f"{part['n']:,}") for _, part, _ in lines]))
        lead.append(("variant", [name for *_, name in lines]))
        if of_strata is None:
            runs = (_runs(part["systems"][name]) for _, part, name in lines)
            lead.append(("runs", [Figure(str(count)) for count in runs]))
        groups = []
        for metric in tables.metrics_of(self.results):
            ours: list[Cell] = [
                tables.with_interval(part["systems"][name][metric], metric, tables.is_best(part, name, metric))
                for _, part, name in lines
            ]
            groups.append([(tables.label(metric, self.results), ours)])
            theirs = [published(self._study, key, name, metric) for key, _, name in lines]
            if set(theirs) != {None}:
                groups[-1].append(("published", [Figure(tables.number(figure, metric)) for figure in theirs]))
        what = tables.size(self.results) if of_strata is None else f"by {strata.columns_named(self.results)}"
        caption = [tables.method(self.results), *["Bold: the best of ours."] * (len(self.results["systems"]) > 1)]
        caption += self._counts() * (of_strata is None) + source(self._study) * any(group[1:] for group in groups)
        return Layout(f"{self._name}: {what}", lead, groups, [" ".join(caption)])

    def _counts(self) -> list[str]:
        sharing: dict[int, list[str]] = {}
        for metric, entry in next(iter(self.results["systems"].values())).items():
            if entry.get("n", self.results["n"]) != self.results["n"]:
                sharing.setdefault(entry["n"], []).append(metric)
        return [f"{count:,} rows count in {', '.join(metrics)}." for count, metrics in sharing.items()]

    def differences(self, of_strata: Sequence[str] | None = None) -> Layout:
        lines: dict[tuple[str | None, str, str], dict[str, Pair]] = {}
        for key, part in self._parts(of_strata):
            for pair in part["pairs"]:
                lines.setdefault((key, pair["a"], pair["b"]), {})[pair["metric"]] = pair
        keys, a, b = map(list, zip(*lines, strict=True))
        control = self.results.get("control")
        lead = self._stratum_column(keys) + ([("a", a), ("b", b)] if control is None else [("variant", a)])
        groups: list[list[Column]] = []
        for metric in next(iter(lines.values())):
            cells = [tables.difference_cells(pairs[metric]) for pairs in lines.values()]
            groups.append(
                [(tables.label(metric, self.results), [c[0] for c in cells]), ("p (Holm)", [c[1] for c in cells])]
            )
        what = "a minus b" if control is None else f"each variant minus {control}"
        by = "" if of_strata is None else f", by {strata.columns_named(self.results)}"
        note = tables.SEEDS_NOTE if tables.counts_seeds(self.results) else ROWS_NOTE
        note = note.format(within=" within a stratum" * bool(by))
        return Layout(f"{self._name}: {what}{by}", lead, groups, [note])

    def seeds(self) -> Layout:
        lines = [
            (metric, name, found[metric])
            for metric in tables.metrics_of(self.results)
            for name, found in self.results["systems"].items()
            if _runs(found) > 1
        ]
        lead: list[Column] = [
            ("metric", [tables.label(metric, self.results) for metric, _, _ in lines]),
            ("variant", [name for _, name, _ in lines]),
            ("sd", [Figure(tables.number(entry["seed_sd"], metric)) for metric, _, entry in lines]),
        ]
        groups: list[list[Column]] = []
        for at, heading in enumerate(seed_names(self._study)):
            scores = (tables.number([*entry["seeds"][at:], None][0], metric) for metric, _, entry in lines)
            groups.append([(heading, list(map(Figure, scores)))])
        note = "sd: the standard deviation between the seeds' scores."
        return Layout(f"{self._name}: each seed", lead, groups, [note])

    def layouts(self) -> dict[str, Layout]:
        """Those that have something to show."""
        keys, tested = list(self.results.get("strata", {})), bool(self.results["pairs"])
        found = {"scores": self.scores()}
        if tested:
            found["differences"] = self.differences()
        if self.results is self._study and tables.counts_seeds(self.results):
            found["seeds"] = self.seeds()
        if keys:
            found["strata"] = self.scores(keys)
        if keys and tested:
            found["differences in strata"] = self.differences(keys)
        return found


def sections(study: StudyDocument) -> list[Section]:
    parts: list[tuple[Comparison, str, str]] = [(study, study["title"], "all")]
    if sample := study.get("sample"):
        per = sample["per_stratum"]
        parts.append((sample, f"Sample of {per['size']:,} per {per['column']}", "sample"))
    found = []
    for results, name, rows in parts:
        found.append(Section(study, results, name, rows))
        for heading, _ in tables.without_copies(results):
            title = f"{name}, {heading[0].lower()}{heading[1:]}"
            found.append(Section(study, results["without_near_copies"], title, f"{rows} {tables.WITHOUT_COPIES}"))
    return found


def tidy_table(study: StudyDocument) -> Table:
    """Every number, unrounded: a line for each score, and one for each difference."""
    seeds = [name.replace(" ", "_") for name in seed_names(study)]
    header = ["rows", *tables.TIDY_LEAD, "published", "runs", "seed_sd", *seeds, "p_seeds", "p_adjusted"]
    header += ["detectable", "synthetic", "source", "signature"]
    rows: list[list[Cell]] = []
    for section in sections(study):
        for line in tables.tidy_lines(section.results):
            line |= {"rows": section.rows, "synthetic": str(study["synthetic"]).lower()}
            if "minus" not in line:
                stratum = None if line["stratum"] == tables.ALL_ROWS else line["stratum"]
                figure = published(study, stratum, line["system"], line["metric"])
                line |= dict(zip(seeds, line["seeds"] if line["seeds"][1:] else [], strict=False))
                line |= {"runs": len(line["seeds"]), "published": figure}
                line["source"] = paper["source"] if figure is not None and (paper := study["published"]) else None
            rows.append([line.get(key) for key in header])
    return Table(study["title"], header, rows)
