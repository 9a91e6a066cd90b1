"""What a pair takes from its cell of Lean text and its header columns."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from data_pipeline.languages.lean.commands import DECLARATIONS, NOTATIONS, THEOREMS, split_commands
from data_pipeline.languages.lean.declarations import Declaration, read_declaration
from data_pipeline.languages.lean.files import VARIABLES, Entry
from data_pipeline.languages.lean.text import read_statement, without_comments


@dataclass(frozen=True)
class Cell:
    declaration: Declaration
    target: str
    doc: str
    header: str
    leaves_out_definitions: bool
    has_several_theorems: bool


def read_cell(lean: str, given: str) -> Cell | None:
    """The target has the helpers that the cell defines for it, since a model is scored on them too."""
    if not (statement := read_statement(lean, given)):
        return None
    header, defines = _read_header(given, tuple(_setting(statement.entries)))
    claims = [read_declaration(command) for command in statement.commands if command.keyword in THEOREMS]
    theorems = sum(claim.says_something for claim in claims if claim)
    return Cell(statement.declaration, statement.text, statement.doc, header, defines, theorems > 1)


def _setting(entries: Sequence[Entry]) -> Iterator[str]:
    """The imports, `open` lines and namespaces around a statement, which its target lacks."""
    *before, last = entries
    # Inside a namespace, the full names that a target gives its helpers would mean something else.
    keyword = "open" if any(entry.name and not entry.is_claim for entry in before) else "namespace"
    lines = [one for one in before if one.command.keyword in ("import", "open") and "renaming" not in one.words]
    depth = 0
    for entry in [*(line for line in lines if line.holds_for(last)), last]:
        namespace = entry.name[:-1] if entry.name else entry.namespace
        if entered := namespace[depth:]:
            yield f"{keyword} {'.'.join(entered)}"
            depth = len(namespace)
        if entry is not last:
            yield entry.command.keyword + entry.command.rest


@functools.lru_cache(maxsize=256)
def _read_header(given: str, own: tuple[str, ...]) -> tuple[str, bool]:
    """Its `import` lines and then the others, each once, and whether it also defines something."""
    commands, lines = split_commands(given), [" ".join(line.split()) for line in own]
    keywords = {command.keyword for command in commands}
    defines = bool(keywords & ((DECLARATIONS - THEOREMS) | NOTATIONS | VARIABLES))
    if defines or keywords & {*THEOREMS, "namespace", "universe"}:
        # Whole, so that the checker does not blame a model for using its names.
        return "\n".join([without_comments(given).strip(), *lines]), defines
    lines[:0] = [" ".join(command.code.split()) for command in commands if command.keyword in ("import", "open")]
    return "\n".join(sorted(dict.fromkeys(lines), key=lambda line: not line.startswith("import"))), False
