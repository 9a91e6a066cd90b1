"""Running the sides of a benchmark in turn, each time in a new process."""

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Timing:
    """In seconds of `time.time()`."""

    began: float
    """When start-up ended and the steady work began."""
    ended: float
    output: Any
    """All sides must agree on it."""
    memory: int = 0
    """In bytes, where it is measured."""
    whole_process: bool = False
    """If so, start-up is in the steady time."""
    amount: int = 1
    """Of work, where the sides cannot do the very same: the tokens of their samples."""

    @property
    def seconds(self) -> float:
        return self.ended - self.began


@dataclass(frozen=True)
class Side:
    startups: list[float]
    seconds: list[float]
    mebibytes: list[float]
    speeds: list[float]


@dataclass(frozen=True)
class Comparison:
    work: str
    peer: str
    bar: float
    ours: Side
    theirs: Side

    @property
    def ratios(self) -> list[float]:
        """Of our speed to the peer's, round by round."""
        return [ours / theirs for ours, theirs in zip(self.ours.speeds, self.theirs.speeds, strict=True)]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


def markdown(heading: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    rows = [heading, ["---"] * len(heading), *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def table(comparisons: Sequence[Comparison]) -> str:
    """Seconds and memory are medians, ours first."""
    rows = []
    for found in comparisons:
        costs = (
            " / ".join(
                f"{statistics.median(values):{form}}"
                for side in (found.ours, found.theirs)
                if (values := getattr(side, part))
            )
            for part, form in (("seconds", ".1f"), ("startups", ".1f"), ("mebibytes", ",.0f"))
        )
        spread = f"{min(found.ratios):.2f} to {max(found.ratios):.2f}"
        rows.append([found.work, found.peer, f"{found.ratio:.2f}", spread, str(found.bar), *costs])
    return markdown(["Work", "Peer", "Ratio", "Spread", "Bar", "Steady, s", "Start-up, s", "MiB"], rows)


def corpus(name: str) -> Path:
    if "PROOFMILL_CORPORA" not in os.environ:
        sys.exit("Name the folder of the real corpora in PROOFMILL_CORPORA. docs/architecture.md has its layout.")
    return Path(os.environ["PROOFMILL_CORPORA"], name)


def _on_standard_error() -> None:
    os.dup2(2, 1)  # standard output is for the table


def apart(work: Callable[[], Any], quiet: bool = True) -> Any:
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), _on_standard_error if quiet else None
    ) as process:
        return process.submit(work).result()


def alternate(
    sides: Mapping[str, Callable[[], Timing]], rounds: int, agree: Callable[[Any, Any], bool]
) -> Sequence[Side]:
    """The order turns round in every other round."""
    found, outputs = {name: Side([], [], [], []) for name in sides}, []
    for number in range(rounds):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            launched = time.time()
            timing = apart(sides[name])
            found[name].startups.extend([timing.began - launched] * (not timing.whole_process))
            found[name].seconds.append(timing.seconds)
            found[name].speeds.append(timing.amount / timing.seconds)
            found[name].mebibytes.extend([timing.memory / 2**20] * bool(timing.memory))
            print(f"{name}: {timing.began - launched:.1f} s, then {timing.seconds:.1f} s", file=sys.stderr)
            outputs.append(timing.output)
            if not agree(outputs[0], timing.output):
                sys.exit(
                    f"The output of {name} differs: {str(timing.output)[:300]} against {str(outputs[0])[:300]}"
                )
    return list(found.values())
