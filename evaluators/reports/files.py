"""Writing results to files, in the format that each one's name asks for."""

from collections.abc import Sequence

from data_pipeline.core.documents import json_text
from data_pipeline.core.errors import InputError
from data_pipeline.core.outputs import Output
from data_pipeline.core.storage import Location
from evaluators.reports import formats, strata, tables
from evaluators.reports.rows import scored_rows
from evaluators.results import Comparison, Scores
from evaluators.scoring.reading.csv_cells import UNESCAPED, as_cell, unescaped_cell
from evaluators.scoring.summary import Measurements

FORMATS = {"md": "markdown", "tex": "latex", "csv": "csv", "json": "json", "html": "html", "jsonl": "jsonl"}
RESULT_SUFFIXES = ("html", "md", "tex", "csv", "json")
ROW_SUFFIXES = ("csv", "jsonl", "md", "tex")
RUN_FILES = ("run.json", "data.json", "history.jsonl", "predictions.jsonl", "scores.json", "settings.json")
_WRITERS = {"markdown": formats.markdown, "latex": formats.latex, "csv": formats.comma_separated}


def result_file(command: str, option: str, path: str, suffixes: Sequence[str], inputs: Sequence[str]) -> Output:
    """Refuses a file that cannot be written, or must not be."""
    file = Location.of(path)
    if _suffix(file) not in suffixes:
        raise InputError(f"{option} {path}: the name must end in .{', .'.join(suffixes)}.")
    for used in map(Location.of, inputs):
        if file.path == used.path:
            raise InputError(f"{option} {path}: that file is also read or written by this command.")
        if file.path.startswith(f"{used.path}/") and file.name in RUN_FILES:
            raise InputError(f"{option} {path}: that is one of the run's own files.")
    (output := Output(file, f"{command} {option}")).check()
    return output


def _suffix(file: Location) -> str:
    return file.name.lower().rpartition(".")[2]


def format_of(file: Location) -> str:
    return FORMATS[_suffix(file)]


def results_text(document: Scores | Comparison, name: str, kind: str) -> str:
    if kind == "json":
        return json_text(document)
    document = tables.as_comparison(document, name)
    return _WRITERS[kind]([tables.tidy_table(document)] if kind == "csv" else strata.paper_tables(document))


def write_results(file: Location, measured: Measurements, document: Scores | Comparison) -> None:
    if (kind := format_of(file)) == "html":
        from evaluators.reports.page import write_page

        write_page(file, measured, document)
    else:
        file.write_text(results_text(document, measured.systems[0].name, kind))


def write_rows(file: Location, measured: Measurements) -> None:
    kind = format_of(file)
    rows = scored_rows(measured, to_read_back=kind in ("csv", "jsonl"))
    if kind == "jsonl":
        file.write_json_lines(rows)
        return
    lines = list(rows)
    if kind == "csv" and any(unescaped := list(map(unescaped_cell, lines))):
        lines = [line | {UNESCAPED: cell} for line, cell in zip(lines, unescaped, strict=True)]
    cells = [list(map(as_cell, line.values())) for line in lines]
    file.write_text(_WRITERS[kind]([tables.Table("Scores of each row", list(lines[0]), cells)]))
