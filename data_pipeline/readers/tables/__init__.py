"""Users' files: rows from a table of any format, and the text and lines of any other."""

from data_pipeline.readers.formats import table_format, table_stem
from data_pipeline.readers.tables.cells import as_text, as_texts
from data_pipeline.readers.tables.columns import Cells, Column, PlacedCells, object_rows
from data_pipeline.readers.tables.json_tables import document_rows, read_document
from data_pipeline.readers.tables.reading import read_table
from data_pipeline.readers.tables.text import read_lines, read_text

__all__ = [
    "Cells",
    "Column",
    "PlacedCells",
    "as_text",
    "as_texts",
    "document_rows",
    "object_rows",
    "read_document",
    "read_lines",
    "read_table",
    "read_text",
    "table_format",
    "table_stem",
]
