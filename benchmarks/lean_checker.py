"""Statements checked in a second: one long-lived worker, against a `lean` process for each statement.

`parse` takes miniF2F from PROOFMILL_CORPORA. `typecheck` takes generated statements that need no Mathlib, so that
the peer, plain `lean`, can check them too. No verdict comes from a cache.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from cluster.checking import read_rows
from evaluators.checkers.lean import LeanChecker, require_lean
from evaluators.checkers.settings import LeanSettings, Level
from evaluators.checkers.toolchain import Toolchain


def ours(level: Level, statements: Sequence[str], headers: Sequence[str] | None, repeats: int) -> float:
    starts, rates = [], []
    for _ in range(repeats):
        with LeanChecker(LeanSettings(level=level)) as checker:
            started = time.perf_counter()
            checker.check(["example : True"])
            ready = time.perf_counter()
            results = checker.check(statements, headers)
            rates.append(len(statements) / (time.perf_counter() - ready))
            starts.append(ready - started)
    good = sum(result.verdict == "ok" and result.level == level for result in results)
    print(
        f"{level}: {good} of {len(statements)} ok; {statistics.median(rates):.0f} a second ({min(rates):.0f} to "
        f"{max(rates):.0f}), after a start-up of {statistics.median(starts):.1f} s"
    )
    return statistics.median(rates)


def peer(statements: Sequence[str]) -> float:
    command = [str(Toolchain.of(LeanSettings()).lean), "-DautoImplicit=false", "--stdin"]
    started = time.perf_counter()
    for statement in statements:
        subprocess.run(command, input=statement.encode(), check=True, capture_output=True)
    return len(statements) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-rows", type=int, default=10)
    arguments = parser.parse_args()
    print(require_lean(LeanSettings(), "Lean"))
    rows = read_rows(
        str(Path(os.environ["PROOFMILL_CORPORA"], "lean/minif2f.jsonl")), "formal_statement", None, None
    )
    parsed = ours("parse", [row.statement for row in rows], [row.header for row in rows], arguments.repeats)
    generated = [f"theorem t (a b : Int) (h : a + {n} = b) : a * b ≤ b ^ 2 := sorry" for n in range(200)]
    checked = ours("typecheck", generated, None, arguments.repeats)
    alone = peer(generated[: arguments.peer_rows])
    print(
        f"A process for each statement: {alone:.1f} a second. The worker is {checked / alone:.0f} times as fast."
    )
    if parsed < 100:
        sys.exit("Parsing is slower than 100 statements a second.")


if __name__ == "__main__":
    main()
