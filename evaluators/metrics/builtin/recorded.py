"""Metrics of what was recorded beside each prediction: its loss, its time, and whether it was cut off."""

from dataclasses import replace

import numpy as np

from evaluators.metrics.base import Metric, column_mean, ratio

METRICS = {
    "perplexity": Metric(
        lambda batch: np.column_stack([batch.columns["nll"], batch.columns["target_tokens"]]),
        "per:model-token|end-token:scored",
        lambda sums: np.exp(np.minimum(ratio(sums), 700)),
        lower_is_better=True,
        bounds=(1, np.inf),
        columns=("nll", "target_tokens"),
        conditions={
            "target_tokens": "the systems cut the references into different tokens, "
            "so their perplexities are not comparable"
        },
    ),
    "cut_off": replace(
        column_mean("cut_off", "share", "column:cut_off", "cut_off is empty"), lower_is_better=True, tested=False
    ),
    "seconds": replace(
        column_mean("seconds", "mean", "column:seconds", "seconds is empty"),
        lower_is_better=True,
        bounds=(0, np.inf),
        tested=False,
    ),
}
