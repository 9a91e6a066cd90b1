"""Rows from a table, by the format that its name gives."""

import gzip
from collections.abc import Iterator, Mapping

import pyarrow as pa

from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from data_pipeline.readers.formats import FORMATS, is_other_workbook, table_format
from data_pipeline.readers.tables.columns import Column, PlacedCells, choose
from data_pipeline.readers.tables.delimited import delimited_rows
from data_pipeline.readers.tables.json_tables import document_rows, json_lines_rows, read_document
from data_pipeline.readers.tables.text import open_bytes


def read_table(file: Location, columns: Mapping[str, Column], one_header: bool = False) -> Iterator[PlacedCells]:
    """The wanted columns of each row, by role. An optional column that is absent has no entry.

    With `one_header`, as under `data.version=1`, only an exact copy of a CSV's header is known for a second one.
    """
    kind = table_format(file.name)
    if kind == "parquet":
        return _parquet_rows(file, columns)
    if kind in ("csv", "tsv"):
        return delimited_rows(file, columns, "\t" if kind == "tsv" else ",", one_header)
    if kind == "xlsx":
        from data_pipeline.readers.tables.workbook import workbook_rows

        return workbook_rows(file, columns)
    if kind == "json":
        return document_rows(file, read_document(file), columns)
    if kind is None and file.exists():
        if is_other_workbook(file.name):
            raise InputError(f"{file}: of spreadsheets, only .xlsx is read. Save it as .xlsx or as CSV.")
        raise InputError(f"{file}: the name must end in .{', .'.join(FORMATS)}, with or without .gz.")
    return json_lines_rows(file, columns)


def _parquet_rows(file: Location, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    from pyarrow import parquet

    with open_bytes(file) as stream:
        table = parquet.ParquetFile(
            pa.BufferReader(stream.read()) if isinstance(stream, gzip.GzipFile) else stream
        )
        names = table.schema_arrow.names
        chosen = {role: names[index] for role, index in choose(str(file), names, columns).items()}
        batches = table.iter_batches(batch_size=1024, columns=sorted(set(chosen.values())))
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
            yield f"{file}, row {number}", {role: row[name] for role, name in chosen.items()}
