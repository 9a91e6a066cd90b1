"""Prepare, train, evaluate and report. `pipeline.py` runs them in that order."""

from typing import Literal, NotRequired, TypedDict

from evaluators.results import Comparison, Scores

Stage = Literal["prepare", "train", "evaluate"]


class Result(TypedDict):
    """What `run --json` prints."""

    output: str
    status: str
    scores: dict[str, Scores]
    folders: NotRequired[dict[str, str]]
    """Under `eval/`, where a sample's scores are not in the folder of their name."""
    comparisons: NotRequired[dict[str, Comparison]]
    """For each split, as `compare` gives it: the trained model, the untrained one, and copying the source."""
