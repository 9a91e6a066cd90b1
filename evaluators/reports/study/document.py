"""What `study.json` holds, and the names of the files beside it."""

from typing import TypedDict

from evaluators.results import Comparison

RUNS = "runs"
RESULTS = ("report.html", "table.md", "table.tex", "table.csv")
Figures = dict[str, dict[str, float]]
"""By variant, and then by metric."""


class PublishedFigures(TypedDict):
    source: str
    note: str | None
    systems: Figures
    strata: dict[str, Figures]


class StudyHeading(TypedDict):
    """All that there is until the study has finished, beside the `error` of one that failed."""

    format_version: int
    output: str
    status: str
    title: str
    seeds: list[int]
    runs: dict[str, list[str]]
    revisions: dict[str, str] | None


class StudyDocument(StudyHeading, Comparison):
    split: str
    synthetic: bool
    published: PublishedFigures | None
