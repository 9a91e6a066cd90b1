"""What `search.json` holds."""

from typing import Any, Literal, NotRequired, Required, TypedDict

from data_pipeline.core.documents import Tree
from evaluators.results import Comparison

Params = Tree
"""Values by recipe key."""
Status = Literal["running", "finished", "interrupted", "failed"]
Verdict = Literal["better", "worse", "no_better", "same_recipe"]


class Parameter(TypedDict, total=False):
    """A searched key. A choice has `choices`, the others their ends, and a simplex's part its `group` too."""

    kind: Required[Literal["range", "log", "choice", "simplex"]]
    group: str
    low: float
    high: float
    choices: list[Any]


class Point(TypedDict):
    rung: int
    steps: int
    objective: float


class Trial(TypedDict):
    id: str
    params: Params
    status: Literal["running", "finished", "stopped", "failed"]
    objective: float | None
    steps: int
    seconds: float
    reason: str | None
    curve: list[Point]


class ObjectiveInfo(TypedDict):
    name: str
    lower_is_better: bool
    rows: int
    code: NotRequired[str | None]
    """A hash, if it is a user's function."""


class Budget(TypedDict):
    trials: int | None
    minutes: float | None


class Confirmation(TypedDict):
    verdict: Verdict
    message: str
    metric: str
    seeds: list[int]
    comparison: Comparison | None


class UseOfTestSplit(TypedDict):
    trial: str
    metric: str
    seeds: int
    eval: str


class SearchDocument(TypedDict):
    format_version: int
    output: str
    status: Status
    synthetic: bool
    objective: ObjectiveInfo
    sampler: str
    rungs: list[int]
    budget: Budget
    seconds: float
    parameters: dict[str, Parameter]
    trials: list[Trial]
    best: Trial | None
    importance: dict[str, float] | None
    confirmation: Confirmation | None
    tested: list[UseOfTestSplit]
    notes: list[str]
    revisions: dict[str, str] | None
    recipe: Tree
