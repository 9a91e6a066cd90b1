"""A study's results in a terminal, as tables for a paper, and as a page that needs no network."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.text import Text

from data_pipeline.core.errors import printable
from data_pipeline.core.storage import Location
from evaluators.reports import formats, strata, tables
from evaluators.reports.page import interval_plots, template
from evaluators.reports.study import variants
from evaluators.reports.study.document import RESULTS, RUNS, StudyDocument
from evaluators.reports.study.variants import Column, Layout, Section
from evaluators.reports.tables import Cell, Figure, Table
from evaluators.reports.terminal import rich_table

PAPER_WIDTH, PAGE_WIDTH = 105, 150
FILE_WIDTH, MOST_STRATA_PRINTED = 100, 8
LONGEST_HEADING, LONGEST_PLOT_LABEL = 12, 17
STRATA_NOTE = "The report has every stratum, with intervals and tests."


def study_tables(document: StudyDocument, width: float = math.inf, most_rows: int | None = None) -> list[Table]:
    """Scores beside the published ones, differences, each seed and the strata; then those of the sample."""
    layouts = (layout for section in variants.sections(document) for layout in section.layouts().values())
    first, *others = (table for layout in layouts for table in layout.cut(width, most_rows))
    notes = [*first.notes, *variants.warnings(document), *tables.signatures(document)]
    return [replace(first, notes=notes), *others]


def _narrow(column: Column, with_intervals: bool) -> Column:
    """A long heading on two lines, and each figure in one cell with its interval."""
    heading, cells = column
    figures = [cell for cell in cells if isinstance(cell, Figure)]
    width = max((len(figure.interval) for figure in figures), default=0) * with_intervals
    joined: list[Cell] = [
        Figure(f"{figure.text} {figure.interval:>{width}}" if width else figure.text, bold=figure.bold)
        for figure in figures
    ]
    return heading.replace("_", "_\n", len(heading) > LONGEST_HEADING), joined or cells


def _for_terminal(layout: Layout, with_intervals: bool = True) -> Layout:
    groups = [[_narrow(column, with_intervals) for column in group] for group in layout.groups]
    return replace(layout, groups=groups)


def _printed(document: StudyDocument) -> Iterator[Layout]:
    """The strata are those that were published, or else those of the first column, without their intervals."""
    of_paper = document["published"]["strata"] if document["published"] else {}
    first = f"{by[0]}=" if (by := document["by"]) and strata.by_several(document) else ""
    for section in variants.sections(document):
        layouts, keys = section.layouts(), list(section.results.get("strata", {}))
        wanted = ("scores", "differences", "seeds") if section.results is document else ("scores",)
        yield from (_for_terminal(layouts[name]) for name in wanted if name in layouts)
        shown = [key for key in keys if key in of_paper] or [key for key in keys if key.startswith(first)]
        if shown := shown[:MOST_STRATA_PRINTED]:
            layout = _for_terminal(section.scores(shown), with_intervals=False)
            some = f" ({len(shown)} of {len(keys)} strata)" * (shown != keys)
            yield replace(layout, title=layout.title + some, notes=[STRATA_NOTE])


def print_study(console: Console, document: StudyDocument) -> None:
    """The main tables, the document's notes, and where the files are."""
    if not console.is_terminal:  # rich would take a file for 80 columns
        console.width = max(console.width, FILE_WIDTH)
    for layout in _printed(document):
        console.print(Text(printable(layout.title), "bold"))
        for table in layout.cut(console.width):
            console.print(rich_table(table.header, table.rows), "")
        console.print(Text(printable(f"{layout.notes[0]}\n"), "dim"))
    for note in variants.warnings(document):
        console.print(Text(printable(note), "yellow"))
    files = "  ".join([*RESULTS, "study.json", RUNS])
    console.print(Text(printable(f"\nStudy folder: {document['output']}\n  {files}")), soft_wrap=True)


def _page_section(section: Section) -> list[dict[str, Any]]:
    names = {name: name for name in section.results["systems"]}
    drawn = interval_plots(section.results, names if max(map(len, names)) <= LONGEST_PLOT_LABEL else None)
    return [
        {"kind": kind, "title": layout.title, "tables": list(layout.cut(PAGE_WIDTH)), "plots": drawn.get(kind)}
        for kind, layout in section.layouts().items()
    ]


def write_study(folder: Location, document: StudyDocument) -> None:
    page = template("study.html").render(
        document=document,
        letters=tables.letters(document),
        warnings=variants.warnings(document),
        has_dots=tables.counts_seeds(document),
        sections=list(map(_page_section, variants.sections(document))),
        signatures=tables.signatures(document),
    )
    texts = {
        "report.html": page,
        "table.md": formats.markdown(study_tables(document)),
        "table.tex": formats.latex(study_tables(document, PAPER_WIDTH, strata.MOST_ROWS)),
        "table.csv": formats.comma_separated([variants.tidy_table(document)]),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode(errors="replace"))
