"""What a search remembers of a trial."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Point:
    rung: int
    steps: int
    objective: float


@dataclass(frozen=True)
class Measurement:
    """What a trial reports at a rung, or at its end if that comes first."""

    steps: int
    objective: float
    finished: bool
    seconds: float = 0.0
    """Since its last report."""


@dataclass
class Trial:
    id: str
    params: dict[str, Any]
    status: Literal["running", "finished", "stopped", "failed"] = "running"
    objective: float | None = None
    steps: int = 0
    seconds: float = 0.0
    reason: str | None = None
    curve: list[Point] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Trial":
        return cls(**{**stored, "curve": [Point(**point) for point in stored["curve"]]})
