"""A file of formulas as rows: reading them, giving each its verdict, and writing them back as a file."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from data_pipeline.languages.tptp.formulas import Formula, Malformed
from data_pipeline.languages.tptp.parsing import (
    STATEMENT_START,
    Statement,
    parse_formula,
    parse_statement,
    split_statements,
)
from data_pipeline.languages.tptp.prefix import looks_like_prefix, to_prefix
from data_pipeline.languages.tptp.printing import as_name, thf_declarations, to_fof, to_thf
from data_pipeline.mml.notations import Notations
from data_pipeline.mml.pattern_form import pattern_form
from data_pipeline.mml.printing import Unprintable, to_mizar
from data_pipeline.readers.tables import read_text, table_format
from evaluators.checkers.entries import Entry, cleaned, no_answer_message, read_entries
from evaluators.checkers.theories import TheorySource
from evaluators.checkers.tptp import judge, parse_any
from evaluators.results import CheckedRow

ROLES = (
    *("axiom", "hypothesis", "definition", "assumption", "lemma", "theorem", "corollary", "negated_conjecture"),
    *("plain", "interpretation", "fi_domain", "fi_functors", "fi_predicates", "unknown"),
)
"""Those that are kept. Any other, as the paper's `elaborate`, is written as `conjecture`."""
PRINTERS: dict[str, Callable[[Formula], str]] = {"fof": to_fof, "thf": to_thf, "prefix": to_prefix}


class Written(NamedTuple):
    """A row, before it is parsed."""

    text: str
    entry: Entry | None
    """None for a statement of a TPTP file, which has its name."""
    line: int = 1
    column: int = 1


def read_formulas(
    file: Location, column: str, id: str | None, warn: Callable[[str], None], clean: str | None = None
) -> list[Written]:
    """The cells of a table's column, the statements of a TPTP file, or the lines of any other file."""
    if table_format(file.name):
        rows = [Written(entry.text, entry) for entry in read_entries(file, column, id)]
    else:
        rows = list(_statements_or_lines(file, warn))
    if not rows:
        raise InputError(f"{file} holds no formulas.")
    if not clean:
        return rows
    if not rows[0].entry:
        raise InputError(f"--clean takes a table of replies, or a reply on each line. {file} is a TPTP file.")
    answers = [(cleaned(row.entry, clean), row.line) for row in rows if row.entry]
    return [Written(entry.text, entry, line) for entry, line in answers]


def _statements_or_lines(file: Location, warn: Callable[[str], None]) -> Iterator[Written]:
    text = read_text(file)
    lines = {n: line for n, line in enumerate(text.rstrip().split("\n"), 1) if not line.lstrip().startswith("%")}
    filled = [Written(line, Entry(str(number), line), number) for number, line in lines.items() if line.strip()]
    is_tptp = re.search(rf"{STATEMENT_START}|^[ \t]*/\*", text, re.MULTILINE)
    if not filled or (is_tptp and not looks_like_prefix(filled[0].text)):
        return (Written(piece, None, line, column) for piece, line, column in split_statements(text))
    if empty := len(lines) - len(filled):
        warn(f"{empty:,} empty lines are not counted. In a table, an empty cell is a syntax_error.")
    return iter(filled)


def parse_row(row: Written) -> Statement | None:
    """None for the declaration of a type in THF, which is no row."""
    if row.entry is None:
        return parse_statement(row.text, row.line, row.column)
    cause = row.entry.no_answer
    formula = Malformed(no_answer_message(cause)) if cause else parse_any(row.text, row.line)
    return Statement(row.entry.id, "", formula, row.line)


@dataclass(frozen=True)
class Task:
    """What is done to each row."""

    theory: TheorySource | None
    notation: str | None = None
    """How a row that is `ok` gets its `formula` written, if it gets one."""
    closed: bool = False
    notations: Notations | None = None
    hide: bool = False

    def worker(self) -> Callable[[Sequence[Written]], list[CheckedRow]]:
        return lambda rows: [
            (row.entry.label if row.entry else CheckedRow()) | self._result(statement)
            for row in rows
            if (statement := parse_row(row))
        ]

    def _result(self, statement: Statement) -> CheckedRow:
        verdict, message, formula = judge(
            statement.formula, self.theory.load() if self.theory else None, self.closed
        )
        row: CheckedRow = {"id": statement.name, "verdict": verdict, "message": message}
        if formula is None or self.notation is None:
            return row
        if self.notations and self.hide:
            formula = pattern_form(formula, self.notations)
        try:
            in_mizar = self.notations and self.notation == "mizar" and to_mizar(formula, self.notations)
        except Unprintable as error:
            return row | {"verdict": "type_error", "message": str(error)}
        role = statement.role if statement.role in ROLES else "conjecture"
        return row | {"role": role, "formula": in_mizar or PRINTERS[self.notation](formula)}


def as_file(rows: Sequence[CheckedRow], notation: str) -> Iterator[str]:
    if notation == "thf":
        yield from thf_declarations(parse_formula(row["formula"]) for row in rows if "formula" in row)
    for row in rows:
        name = f"{row['id']}_{row['sample']}" if "sample" in row else row["id"]
        if "formula" not in row:
            comment = f"{'::' if notation == 'mizar' else '%'} {name}: {row['verdict']}: {row['message']}"
            yield " ".join(comment.split())
        elif notation in ("fof", "thf"):
            yield f"{notation}({as_name(name)}, {row['role']}, {row['formula']})."
        else:
            yield row["formula"]
