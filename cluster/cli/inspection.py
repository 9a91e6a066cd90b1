"""What `inspect` prints."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cluster.tools.inspection import Inspection, Shown
from data_pipeline.core.errors import printable, some_of

OPEN, CLOSE = "▶", "◀"


def print_inspection(console: Console, found: Inspection) -> None:
    for row in found["rows"]:
        sizes = f"{row['source_tokens']:,} source and {row['target_tokens']:,} target tokens"
        console.print(Text(printable(f"\n{found['split']} row {row['id']}: {sizes}"), "bold"), soft_wrap=True)
        for name, text in _parts(row):
            console.print(Text.assemble((f"{name}:\n" if name else "", "dim"), text), soft_wrap=True)
    if any("sequences" in row for row in found["rows"]):
        console.print(f"\nThe loss falls on the tokens between {OPEN} and {CLOSE}.")
    table = Table("Tokens", "Examples", "Side", "Mean", "Median", "95%", "Longest", box=None, pad_edge=False)
    for split, report in found["data"]["splits"].items():
        for side, lengths in report["tokens"].items():
            first = (split, f"{report['examples']:,}") if side == "source" else ("", "")
            table.add_row(*first, side, *(f"{length:,.0f}" for length in lengths.values()))
    console.print("", table, "")
    for drops in found["dropped"]:
        rows = f" ({some_of(drops['first'], total=drops['rows'])})" if drops["first"] else ""
        console.print(Text(printable(f"Dropped {drops['rows']:,}: {drops['reason']}{rows}.")), soft_wrap=True)
    if not found["dropped"]:
        console.print("No row is dropped.")


def _parts(row: Shown) -> list[tuple[str, Text]]:
    if "sequences" not in row:
        return [("source", Text(printable(row["source"]))), ("target", Text(printable(row["reference"])))]
    parts = []
    for sequence in row["sequences"]:
        text = Text()
        for piece in sequence["pieces"]:
            own = printable(piece["text"])
            text.append(*((f"{OPEN}{own}{CLOSE}", "green") if piece["scored"] else (own,)))
        parts.append((sequence["name"], text))
    return parts
