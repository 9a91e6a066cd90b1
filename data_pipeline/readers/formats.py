"""The formats of a table, known by the file's name. `--help` reads this, so it imports nothing heavy."""

import re

FORMATS = ("jsonl", "ndjson", "json", "csv", "tsv", "parquet", "xlsx")
TEXT_ONLY = ("csv", "tsv", "xlsx")
"""They have no type for a list."""
TABLE_HELP = "JSON Lines, JSON, CSV, TSV, Parquet or Excel (.xlsx), gzipped or not"


def table_format(name: str) -> str | None:
    suffix = name.lower().removesuffix(".gz").rpartition(".")[2]
    return suffix if suffix in FORMATS else None


def is_other_workbook(name: str) -> bool:
    return name.lower().endswith((".xls", ".xlsb", ".xlsm", ".ods", ".numbers"))


def table_stem(name: str) -> str:
    return re.sub(r"(?i)\.gz$", "", name).rpartition(".")[0]
