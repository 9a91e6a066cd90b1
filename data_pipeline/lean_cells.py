"""What a pair takes from its cell of Lean text and its header columns."""

import functools
from dataclasses import dataclass

from data_pipeline.languages.lean_commands import DECLARATIONS, NOTATIONS, THEOREMS, split_commands
from data_pipeline.languages.lean_declarations import Declaration, read_declaration
from data_pipeline.languages.lean_files import VARIABLES
from data_pipeline.languages.lean_text import read_statement, without_comments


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
    *before, last = statement.entries
    own = [
        entry.command.keyword + entry.command.rest
        for entry in before
        if entry.command.keyword in ("import", "open") and entry.holds_for(last) and "renaming" not in entry.words
    ]
    # A target has no namespace. Inside one, the full names of its helpers would mean something else.
    if namespace := ".".join(last.name[:-1] if last.name else last.namespace):
        if any(entry.name for entry in statement.context.others):
            own.append(f"open {namespace}")
        else:
            own.insert(sum(line.startswith("import") for line in own), f"namespace {namespace}")
    header, defines = _read_header(given, tuple(own))
    claims = [read_declaration(command) for command in statement.commands if command.keyword in THEOREMS]
    theorems = sum(claim.says_something for claim in claims if claim)
    return Cell(statement.declaration, statement.text, statement.doc, header, defines, theorems > 1)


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
