"""`make bench`: each piece of work beside its peer, as one table. It exits 1 if a ratio is under its bar."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import evaluating, preparing, starting, training
from benchmarks.rounds import Comparison
from data_pipeline.storage import Location

WORKS: dict[str, Callable[[Location, str, int], list[Comparison]]] = {
    "prepare": preparing.pairs,
    "fid": training.fusion_in_decoder,
    "lora": training.lora,
    "evaluate": evaluating.causal,
    "start": starting.first_step,
}


def table(comparisons: Sequence[Comparison]) -> str:
    """In Markdown. The seconds are medians, ours first."""
    rows = [["Work", "Peer", "Ratio", "Spread", "Bar", "Steady, s", "Start-up, s"], ["---"] * 7]
    for found in comparisons:
        steady, startup = (
            " / ".join(f"{statistics.median(getattr(side, part)):.1f}" for side in (found.ours, found.theirs))
            for part in ("seconds", "startups")
        )
        spread = f"{min(found.ratios):.2f} to {max(found.ratios):.2f}"
        rows.append([found.work, found.peer, f"{found.ratio:.2f}", spread, str(found.bar), steady, startup])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="Of the training and evaluating.")
    parser.add_argument("--output", type=Path, default=Path("build/bench.json"))
    arguments, found = parser.parse_args(), []
    for work in arguments.only:
        with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
            found += WORKS[work](Location.of(scratch), arguments.device, arguments.rounds)
    print(table(found))
    rows = [{"work": row.work, "peer": row.peer, "ratio": round(row.ratio, 3), "bar": row.bar} for row in found]
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(json.dumps(rows, indent=2) + "\n")
    sys.exit(any(row.ratio < row.bar for row in found))


if __name__ == "__main__":
    main()
