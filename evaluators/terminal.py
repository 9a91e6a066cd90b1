"""Scores and comparisons as terminal tables."""

from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text


def _table(title: str, header: list[str], rows: list[list[str]]) -> Table:
    table = Table(*header, title=Text(title), title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _span(entry: dict[str, Any]) -> str:
    return f"[{entry['low']:.2f}, {entry['high']:.2f}]"


def score_table(title: str, scores: dict[str, Any]) -> Table:
    rows = [[name, f"{entry['value']:.2f}", _span(entry)] for name, entry in scores["metrics"].items()]
    return _table(f"{title}: {scores['n']:,} rows", ["metric", "score", "95% interval"], rows)


def comparison_tables(result: dict[str, Any]) -> Group:
    rows = [
        [
            pair["metric"],
            f"{pair['a']} - {pair['b']}",
            f"{pair['difference']:+.2f}",
            _span(pair),
            f"{pair['p_adjusted']:.4f}",
        ]
        for pair in result["pairs"]
    ]
    scores = [score_table(name, {"n": result["n"], "metrics": found}) for name, found in result["systems"].items()]
    return Group(
        *scores, _table("Differences", ["metric", "pair", "difference", "95% interval", "p (Holm)"], rows)
    )
