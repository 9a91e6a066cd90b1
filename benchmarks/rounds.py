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


@dataclass(frozen=True)
class Side:
    startups: list[float]
    seconds: list[float]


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
        return [theirs / ours for ours, theirs in zip(self.ours.seconds, self.theirs.seconds, strict=True)]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


def corpus(name: str) -> Path:
    if "PROOFMILL_CORPORA" not in os.environ:
        sys.exit("Name the folder of the real corpora in PROOFMILL_CORPORA. docs/architecture.md has its layout.")
    return Path(os.environ["PROOFMILL_CORPORA"], name)


def _on_standard_error() -> None:
    os.dup2(2, 1)  # standard output is for the table


def apart(work: Callable[[], Any]) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _on_standard_error) as process:
        return process.submit(work).result()


def alternate(
    sides: Mapping[str, Callable[[], Timing]], rounds: int, agree: Callable[[Any, Any], bool]
) -> Sequence[Side]:
    """The order turns round in every other round."""
    found, outputs = {name: Side([], []) for name in sides}, []
    for number in range(rounds):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            launched = time.time()
            timing = apart(sides[name])
            found[name].startups.append(timing.began - launched)
            found[name].seconds.append(timing.ended - timing.began)
            print(
                f"{name}: {timing.began - launched:.1f} s, then {found[name].seconds[-1]:.1f} s", file=sys.stderr
            )
            outputs.append(timing.output)
            if not agree(outputs[0], timing.output):
                sys.exit(
                    f"The output of {name} differs: {str(timing.output)[:300]} against {str(outputs[0])[:300]}"
                )
    return list(found.values())
