"""Tables as Markdown, LaTeX and CSV. In each, a user's or a model's text stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from data_pipeline.core.errors import printable
from evaluators.reports.tables import UNDEFINED, Cell, Figure, Table, number
from evaluators.scoring.reading.csv_cells import csv_text

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "↓": r"$\downarrow$", UNDEFINED: "--"},
    # After a row's end, LaTeX would read these as the start of an option.
    **{"[": "{[}", "*": "{*}"},
}


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def markdown_text(text: str) -> str:
    # An underscore inside a word starts nothing, and is left readable.
    return re.sub(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def latex_text(text: str) -> str:
    return one_line(text).translate(str.maketrans(_LATEX))


def _cells(row: Sequence[Cell], text: Callable[[str], str], figure: Callable[[Figure], str]) -> list[str]:
    figures = (cell if isinstance(cell, str | Figure) else Figure(number(cell)) for cell in row)
    return [text(cell) if isinstance(cell, str) else figure(cell) for cell in figures]


def _is_numeric(table: Table) -> list[bool]:
    return [not isinstance(cell, str) for cell in table.rows[0]]


def markdown(tables: Sequence[Table]) -> str:
    def figure(cell: Figure) -> str:
        return f"{'**' * cell.bold}{cell.text}{'**' * cell.bold} {cell.interval}".strip()

    blocks = []
    for table in tables:
        rule = ["---:" if numeric else "---" for numeric in _is_numeric(table)]
        rows = [_cells(row, markdown_text, figure) for row in table.lines()]
        blocks += [f"**{markdown_text(table.title)}**"]
        blocks += ["\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))]
        blocks += ["\n".join(f"- {markdown_text(note)}" for note in table.notes)] * bool(table.notes)
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[Table]) -> str:
    def signed(text: str) -> str:
        return text.replace("-", "$-$").replace("<", "$<$").replace(UNDEFINED, "--")

    def figure(cell: Figure) -> str:
        value = rf"\textbf{{{signed(cell.text)}}}" if cell.bold else signed(cell.text)
        return rf"{value} {{\scriptsize {signed(cell.interval)}}}" if cell.interval else value

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        header, *rows = (" & ".join(_cells(row, latex_text, figure)) + r" \\" for row in table.lines())
        columns = "".join("r" if numeric else "l" for numeric in _is_numeric(table))
        lines += [r"\begin{table}", r"\centering\small", rf"\begin{{tabular}}{{{columns}}}"]
        lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        lines += [rf"\caption{{{latex_text(' '.join([f'{table.title}.', *table.notes[:1]]))}}}"]
        lines += [*(f"% {one_line(note)}" for note in table.notes[1:]), r"\end{table}"]
    return "\n".join(lines) + "\n"


def comma_separated(tables: Sequence[Table]) -> str:
    text = io.StringIO()
    for table in tables:
        for row in table.lines():
            csv.writer(text).writerow(csv_text(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()
