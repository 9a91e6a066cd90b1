"""The `data` section of a recipe."""

from dataclasses import dataclass
from typing import Literal

from data_pipeline.config_fields import setting

SPLITS = ("train", "valid", "test")
SYNTHETIC = "synthetic"
PAGES = "pages.parquet"
"""The corpus, in a run's `model/`, and in the `eval/` folder of new data."""


@dataclass
class ExtraSource:
    path: str = setting("", "A file, a dataset folder or a hub id.")
    subset: str | None = setting(None, "The configuration of a hub dataset.")
    columns: dict[str, str | None] = setting({}, "As `data.columns`, which it extends.")


@dataclass
class DataSettings:
    path: str | None = setting(
        None, "A file, a dataset folder, a hub id, or `synthetic` for the generated corpus."
    )
    subset: str | None = setting(None, "The configuration of a hub dataset.")
    valid_path: str | None = setting(None, "A separate source of validation rows.")
    test_path: str | None = setting(None, "A separate source of test rows.")
    pages: str | None = setting(
        None,
        "The pages that proofs can cite; by default those of a NaturalProofs file, or all that the rows cite.",
    )
    extra_train: list[ExtraSource] = setting([], "More training sources, each with `path`, `subset`, `columns`.")
    columns: dict[str, str | None] = setting(
        {}, "The table's column for `source`, `target`, `id`, `split` and the family's fields; `null` ignores one."
    )
    split_names: dict[str, str] = setting({}, "Maps a source's own split names to `train`, `valid` or `test`.")
    valid_fraction: float | None = setting(
        None, "Share of training rows held out for validation; 0.1 if the data has no splits.", above=0, below=1
    )
    test_fraction: float | None = setting(
        None, "Share of training rows held out for testing; 0.1 if the data has no splits.", above=0, below=1
    )
    duplicates: Literal["report", "drop"] = setting("report", "Rows of one split with the same source and target.")
    leakage: Literal["report", "drop", "drop_train", "refuse"] = setting(
        "report", "Validation and test rows that also occur in training; `drop_train` removes the training rows."
    )
    synthetic_rows: int = setting(6000, "Size of the generated corpus, over all splits.", least=20)
    seed: int = setting(0, "Seeds the splits, the generated corpus and the sample of `eval.limit`.", least=0)
