"""Tables for many strata and many metrics, which `tables` would make too wide or too long to read."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.reports import tables
from evaluators.reports.tables import Cell, Figure, Table
from evaluators.results import Comparison, Pair

# What fits on a page of a paper.
METRICS_ACROSS, MOST_ROWS = 3, 40
TESTS_NOTE = "Bold: p under 0.05, with Holm's correction over all pairs and metrics within the stratum."


def by_several(document: Comparison) -> bool:
    return isinstance(document["by"], list)


def columns_named(document: Comparison) -> str:
    return " and ".join(by) if isinstance(by := document["by"], list) else str(by)


def _bare(figure: Figure) -> Figure:
    return replace(figure, interval="")


def _difference(pair: Pair) -> Figure:
    return tables.with_interval(pair, pair["metric"], tables.is_significant(pair))


def stratum_heading(document: Comparison) -> str:
    return "stratum" if by_several(document) else str(document["by"])


def metric_table(document: Comparison, metric: str) -> Table:
    """Strata down. One system has its interval; several have a line for each pair, with its difference."""
    short, title = tables.letters(document), f"{tables.label(metric, document)} by {columns_named(document)}"
    tested = any(pair["metric"] == metric for pair in document["pairs"])
    rows: list[list[Cell]] = []
    for value, part in document["strata"].items():
        scores = {name: tables.with_interval(found[metric], metric) for name, found in part["systems"].items()}
        lead: list[Cell] = [value, Figure(f"{tables.first_entry(part, metric).get('n', part['n']):,}")]
        if not tested:
            rows.append([*lead, *(score if len(short) < 3 else _bare(score) for score in scores.values())])
        for pair in (pair for pair in part["pairs"] if pair["metric"] == metric):
            sides = pair["a"], pair["b"]
            named = ["-".join(map(short.__getitem__, sides))] * (len(short) > 2)
            test = [_difference(pair), Figure(tables.p_value(pair["p_adjusted"]))]
            rows.append([*lead, *named, *(_bare(scores[side]) for side in sides), *test])
    across = list(short.values()) if document["pairs"] else ["score"]
    if tested:
        across = [*(["A", "B", "A-B"] if len(short) == 2 else ["pair", "a", "b", "a-b"]), "p (Holm)"]
    return Table(
        title, [stratum_heading(document), "n", *across], rows, [TESTS_NOTE if tested else tables.method(document)]
    )


def grid(document: Comparison, metrics: Sequence[str], with_intervals: bool) -> Table:
    """Strata down and metrics across: the scores of one system, or the differences of several."""
    short, rows = tables.letters(document), []
    for value, part in document["strata"].items():
        lines: dict[str, list[Figure]] = {}
        if document["pairs"]:
            found = {(f"{short[pair['a']]}-{short[pair['b']]}", pair["metric"]): pair for pair in part["pairs"]}
            lines = {name: [_difference(found[name, metric]) for metric in metrics] for name, _ in found}
        else:
            [scores] = part["systems"].values()
            lines[""] = [tables.with_interval(scores[metric], metric) for metric in metrics]
        for name, figures in lines.items():
            row: list[Cell] = [value, Figure(f"{part['n']:,}"), *[name] * (len(short) > 2)]
            rows.append([*row, *(figures if with_intervals else map(_bare, figures))])
    what = "Scores" if not document["pairs"] else "Differences" if len(short) > 2 else "A-B"
    labels = [tables.label(name, document) for name in metrics]
    header = [stratum_heading(document), "rows", *["pair"] * (len(short) > 2), *labels]
    named = f": {', '.join(metrics)}" * with_intervals
    return Table(f"{what} by {columns_named(document)}{named}", header, rows, [tables.method(document)])


def stratum_tables(document: Comparison) -> list[Table]:
    metrics = tables.metrics_of(document)
    if document["pairs"]:
        return [metric_table(document, metric) for metric in metrics]
    starts = range(0, len(metrics), METRICS_ACROSS)
    return [grid(document, metrics[start : start + METRICS_ACROSS], with_intervals=True) for start in starts]


def paper_tables(document: Comparison) -> list[Table]:
    document = tables.renamed(document, tables.names(document))
    found = _paper_tables(document)
    for heading, rest in tables.without_copies(document):
        own = _paper_tables(rest | {"by": []} if by_several(document) else rest)
        found += [replace(table, title=f"{heading}: {table.title[0].lower()}{table.title[1:]}") for table in own]
    return found


def _paper_tables(document: Comparison) -> list[Table]:
    """With several columns: the whole, with metrics down, and then the strata in tables that fit a page."""
    if not by_several(document):
        return tables.paper_tables(document)
    short = tables.letters(document) if document["pairs"] else {}
    legend = "".join(f"{letter}: {name}. " for name, letter in short.items())
    whole = tables.without_strata(document)
    found = [tables.scores_by_metric(whole), *[tables.difference_table(whole)] * bool(whole["pairs"])]
    for table in stratum_tables(document) if document["by"] else ():
        found += [
            replace(table, rows=table.rows[at : at + MOST_ROWS]) for at in range(0, len(table.rows), MOST_ROWS)
        ]
    return [replace(table, notes=[legend + table.notes[0], *table.notes[1:]]) for table in found]
