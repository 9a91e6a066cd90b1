"""The `data` section of a recipe."""

from dataclasses import dataclass
from typing import Literal

from data_pipeline.core.config_fields import path_settings, setting
from data_pipeline.core.errors import InputError

SPLITS = ("train", "valid", "test")
USUAL_NAMES = {split: split for split in SPLITS} | {"training": "train", "testing": "test"}
USUAL_NAMES |= dict.fromkeys(["validation", "val", "dev"], "valid")
SYNTHETIC = "synthetic"
PAGES = "pages.parquet"
"""The corpus, in a run's `model/`, and in the `eval/` folder of new data."""


@dataclass
class ExtraSource:
    path: str = setting("", "A file, a dataset folder or a hub id.", path="source")
    target_path: str | None = setting(None, "As `data.target_path`.", path="file")
    subset: str | None = setting(None, "The configuration of a hub dataset.")
    revision: str | None = setting(None, "As `data.revision`.")
    columns: dict[str, str | None] = setting({}, "As `data.columns`, which it extends.")


@dataclass
class DataSettings:
    path: str | None = setting(
        None, "A file, a dataset folder, a hub id, or `synthetic` for the generated corpus.", path="source"
    )
    subset: str | None = setting(None, "The configuration of a hub dataset.")
    revision: str | None = setting(None, "The branch, tag or commit of a hub dataset. A run stores the commit.")
    valid_path: str | None = setting(None, "A separate source of validation rows.", path="source")
    test_path: str | None = setting(None, "A separate source of test rows.", path="source")
    valid_revision: str | None = setting(None, "As `data.revision`, for `data.valid_path`.")
    test_revision: str | None = setting(None, "As `data.revision`, for `data.test_path`.")
    target_path: str | None = setting(
        None,
        "Makes `data.path` parallel text, one sentence a line: this file has the translation of each line.",
        path="file",
    )
    valid_target_path: str | None = setting(None, "The same for `data.valid_path`.", path="file")
    test_target_path: str | None = setting(None, "The same for `data.test_path`.", path="file")
    parallel: bool = setting(
        True, "If false, `data.path` and `data.target_path` are unrelated texts, one in each language."
    )
    corpus: Literal["none", "latex-mizar", "proofwiki-mizar", "proofwiki-mizar-topology", "mizar-tptp"] = setting(
        "none", "The corpus to build from the Mizar library, whose folder `data.path` then names."
    )
    proofwiki_path: str | None = setting(
        None, "For ProofWiki–Mizar: the pages, in the NaturalProofs layout.", path="file"
    )
    aligned_path: str | None = setting(
        None, "For ProofWiki–Mizar: a table of statements in both languages.", path="file"
    )
    pages: str | None = setting(
        None,
        "The pages that proofs can cite; by default those of a NaturalProofs file, or all that the rows cite.",
        path="file",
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
    valid_rows: int | None = setting(None, "A number of rows, in place of `data.valid_fraction`.", least=1)
    test_rows: int | None = setting(None, "A number of rows, in place of `data.test_fraction`.", least=1)
    duplicates: Literal["report", "drop"] = setting("report", "Rows of one split with the same source and target.")
    leakage: Literal["report", "drop", "drop_train", "refuse"] = setting(
        "drop_train",
        "Validation and test rows that also occur in training; `drop_train` removes the training rows.",
    )
    near_copy: float | None = setting(
        0.95,
        "Rows whose characters agree to this share are near copies; `null` looks for none.",
        least=0.9,
        below=1,
    )
    synthetic_rows: int = setting(6000, "Size of the generated corpus, over all splits.", least=20)
    seed: int = setting(0, "Seeds the splits, the generated corpus and the sample of `eval.limit`.", least=0)
    version: int = setting(
        2, "How rows are read and split. The runs of release 0.1.0 have 1, and keep it.", least=1, below=3
    )

    def held_out(self, split: str) -> tuple[str, float | None]:
        """The key that says how much of the data a split takes, and its value: a share, or a number of rows."""
        fraction, rows = getattr(self, f"{split}_fraction"), getattr(self, f"{split}_rows")
        if fraction and rows:
            raise InputError(f"data.{split}_fraction={fraction} and data.{split}_rows={rows}: set one to null.")
        return (f"data.{split}_rows", rows) if rows else (f"data.{split}_fraction", fraction)


FILE_KEYS = tuple(key for key, _, _, kind in path_settings(DataSettings()) if kind == "file")
"""The keys of `data` that name a file, and never a hub id."""
