"""The `search` section of a recipe."""

from dataclasses import dataclass
from typing import Literal

from data_pipeline import setting
from data_pipeline.core.documents import Tree

VALID_LOSS = "valid_loss"
DEFAULT_TRIALS, MOST_TRIALS = 20, 5000


@dataclass
class SearchSettings:
    space: Tree = setting({}, "For each searched key, a `range`, `log`, `choice` or `simplex`.")
    objective: str = setting(VALID_LOSS, "The unweighted main loss on validation rows, or a metric on them.")
    rows: int | None = setting(None, "The most examples in the objective; by default `eval.limit`.", least=1)
    sampler: Literal["tpe", "random", "grid"] = setting("tpe", "How the next trial's values are chosen.")
    seed: int = setting(0, "Seeds the sampler. Every trial trains with the recipe's `seed`.", least=0)
    random_trials: int = setting(5, "Trials before TPE starts to use their results.", least=1)
    grid_points: int = setting(3, "Values of a range, or of a simplex's part, in a grid.", least=2, below=101)
    trials: int | None = setting(
        None,
        f"The most trials; with no `search.minutes` either, {DEFAULT_TRIALS} or the whole grid.",
        least=1,
        below=MOST_TRIALS + 1,
    )
    minutes: float | None = setting(None, "No trial starts after this long, counted over all launches.", above=0)
    rungs: int = setting(3, "Times that a trial is measured, its end included; 1 stops none.", least=1, below=21)
    reduction: float = setting(
        3.0, "Each rung is this many times longer than the last, and one in this many goes on.", above=1, below=101
    )
    parallel: int | None = setting(None, "The most trials at once; by default all that fit.", least=1)
    keep: int = setting(1, "How many of the best trials keep their checkpoints and model.", least=0)
    retry_failed: bool = setting(False, "Train the trials that failed in an earlier launch again.")
    confirm_seeds: int = setting(
        3, "Fresh seeds for the test of the best trial against the start; 0 skips it.", least=0, below=11
    )
    confirm_metric: str | None = setting(
        None, "What that test goes by; by default the objective, or for the loss the first of `eval.metrics`."
    )


CHANGEABLE = ("trials", "minutes", "parallel", "keep", "retry_failed", "confirm_seeds")
"""Keys that a later launch of the same search may change."""
