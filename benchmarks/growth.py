"""What ten times the rows cost `prepare` and `evaluate`, in time and in the driver's memory.

The rows are those of `benchmarks.speed.preparing`. Evaluation is of the copy baseline, so that all its time is
proofmill's own: a model's grows in step with the rows, and would hide the rest. Starting Ray is not counted.
"""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

from benchmarks.rounds import Timing, apart, markdown
from benchmarks.speed import preparing

MOST_TIME, MOST_MEMORY = 12, 2


def _prepare(folder: Path) -> Timing:
    return preparing.on_ray("prepare", "grounded/closed-book", folder, f"data.path={folder}/pairs.jsonl")


def _evaluate(folder: Path) -> Timing:
    data = ["data.path=synthetic", "data.synthetic_rows=100", f"data.test_path={folder}/pairs.jsonl"]
    return preparing.on_ray("evaluate", "corpus/parallel", folder, *data, "eval.direction=forward")


def _measured(stage: str, rows: int) -> tuple[float, int]:
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        preparing.write_pairs(Path(scratch, "pairs.jsonl"), rows)
        timing = apart(functools.partial(_prepare if stage == "prepare" else _evaluate, Path(scratch)))
    return timing.seconds, timing.memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--prepare", type=int, default=500_000, metavar="ROWS", help="The larger size; 0 for none."
    )
    parser.add_argument("--evaluate", type=int, default=100_000, metavar="ROWS", help="The same.")
    lines, within = [], True
    for stage, rows in vars(parser.parse_args()).items():
        if rows:
            (short, small), (long, large) = (_measured(stage, count) for count in (rows // 10, rows))
            costs = (
                f"{short:.1f} / {long:.1f}",
                f"{long / short:.1f}",
                f"{small >> 20} / {large >> 20}",
                f"{large / small:.2f}",
            )
            lines.append([stage, f"{rows // 10:,} / {rows:,}", *costs])
            within &= long <= MOST_TIME * short and large <= MOST_MEMORY * small
    print(markdown(["Stage", "Rows", "Seconds", "Times", "Driver's peak, MiB", "Times"], lines))
    sys.exit(not within)


if __name__ == "__main__":
    main()
