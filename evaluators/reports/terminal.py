"""Results as terminal tables: metrics down, so that they fit in 80 columns."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from data_pipeline.errors import printable
from evaluators.reports import tables
from evaluators.reports.tables import Cell, Figure
from evaluators.scoring import Document

FILE_WIDTH = 120


def _table(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Table:
    """A figure with an interval takes two columns."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    wide = [
        any(isinstance(cell, Figure) and cell.interval for cell in column) for column in zip(*rows, strict=True)
    ]
    for name, first, is_wide in zip(header, rows[0], wide, strict=True):
        table.add_column(Text(name), justify="right" if isinstance(first, Figure) else "left", overflow="fold")
        if is_wide:
            table.add_column("95% interval", style="dim", overflow="fold")
    for row in rows:
        cells = []
        for cell, is_wide in zip(row, wide, strict=True):
            figure = cell if isinstance(cell, Figure) else Figure(str(cell))
            cells += [Text(figure.text, "bold" * figure.bold), *[Text(figure.interval)] * is_wide]
        table.add_row(*cells)
    return table


def _part(title: str, part: Document) -> Iterator[RenderableType]:
    short, several = tables.letters(part), bool(part["pairs"])
    yield Text(printable(f"{title}{tables.size(part)}"), "bold")
    scores: list[list[Cell]] = [
        [
            tables.label(metric) * (index == 0),
            *[short[name]] * several,
            tables.with_interval(found[metric], metric, tables.is_best(part, name, metric)),
        ]
        for metric in tables.metrics_of(part)
        for index, (name, found) in enumerate(part["systems"].items())
    ]
    yield from (_table(["metric", *["system"] * several, "score"], scores), "")
    if several:
        order = tables.metrics_of(part)
        differences: list[list[Cell]] = [
            [pair["metric"], f"{short[pair['a']]}-{short[pair['b']]}", *cells[:2], *cells[3:]]
            for pair in sorted(part["pairs"], key=lambda pair: order.index(pair["metric"]))
            for cells in [tables.difference_cells(pair)]
        ]
        yield from (_table(["metric", "pair", "diff", "p (Holm)", "detectable", "rows needed"], differences), "")


def print_results(console: Console, document: Document, name: str, brief: bool = False) -> None:
    """`name` is that of the one system, for a document of `score`."""
    if not console.is_terminal:  # rich would take a file for 80 columns, and fold long names and intervals
        console.width = FILE_WIDTH
    document = tables.as_comparison(document, name)
    legend = [f"{letter}: {system}" for system, letter in tables.letters(document).items()] * bool(
        document["pairs"]
    )
    for line in legend:
        console.print(Text(printable(line)), soft_wrap=True)
    titles = [
        "\n" if legend else f"{name}: ",
        *(f"{document['by']} = {value}: " for value in document.get("strata", {})),
    ]
    for title, (_, part) in zip(titles, tables.parts(document), strict=True):
        for piece in _part(title, part):
            console.print(piece)
    if not brief:
        console.print(
            Text(" ".join([tables.method(document), *[tables.difference_note(document)] * bool(legend)]), "dim")
        )
        console.print(Text("\n".join(tables.signatures(document)), "dim"), soft_wrap=True)
