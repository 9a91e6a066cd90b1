"""What can be asked of `score` and `compare`. It stands apart from the metrics, so a recipe is checked at once."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from data_pipeline.core.errors import InputError, suggest

DEFAULT_METRICS = ("bleu", "chrf", "rouge_l", "exact")
OVERLAP_METRICS = ("ref_precision", "ref_recall", "ref_f1")
CORPUS_METRICS = ("ref_hallucinated", "ref_non_gold", "ref_terms")
RANKING_METRICS = ("recall10", "recall100", "full10", "full100")
DIRECTIONS = FORMALIZE, INFORMALIZE = ("formalize", "informalize")
TRANSLATION_METRICS = (
    "overall",
    *(f"{direction}_{name}" for direction in DIRECTIONS for name in ("bleu", "sentence_bleu", "rouge_l")),
    *("lean_parse", "lean_parse_at_k", "reference_parse", "round_trip_parse"),
    *("lean_pass", "lean_pass_at_k", "reference_pass", "round_trip_pass", "readability", "reference_readability"),
)
ELABORATES = "tptp_elaborate"
METRIC_NAMES = (
    *("bleu", "sentence_bleu", "sentence_bleu2", "chrf", "rouge_l", "meteor"),
    *("exact", "edit", "edit_rate", "edit_le1", "edit_le2", "edit_le3"),
    *(*OVERLAP_METRICS, *CORPUS_METRICS, *RANKING_METRICS, "perplexity"),
    *(*TRANSLATION_METRICS, "tptp_parse", ELABORATES, "cut_off", "seconds"),
)
ONE_FOR_A_ROW = (
    *("perplexity", "cut_off", "seconds", "readability", "reference_readability"),
    *(name for name in TRANSLATION_METRICS if re.search("_pass|_parse", name)),
)
"""These do not judge a prediction's text against a reference or a grammar, so they have no best of k."""
CLEANERS = ("lean", "english", "reply", "direction")
TOKENIZERS = ("math", "13a", "whitespace", "alnum")
LEAST_RESAMPLES, MOST_RESAMPLES = 100, 200_000


def plain(name: str) -> str:
    """`bleu`, of `bleu@4`."""
    return name.partition("@")[0]


def plain_names(names: Iterable[str]) -> set[str]:
    return set(map(plain, names))


def k_of(name: str) -> int | None:
    """4, of `bleu@4`."""
    return int(name.partition("@")[2]) if "@" in name else None


class ScoreColumn(NamedTuple):
    """A metric that is the mean of a column of the user's own row scores."""

    name: str
    worst: float = -math.inf
    best: float = math.inf


def score_column(metric: str) -> ScoreColumn | None:
    """From `[column:]NAME[=WORST..BEST]`. None for a built-in metric."""
    if plain(metric) in METRIC_NAMES:
        return None
    name, equals, scale = metric.removeprefix("column:").partition("=")
    try:
        found = ScoreColumn(name, *map(float, scale.split("..")[: 2 * bool(equals)]))
    except ValueError:
        found = None
    if not (found and name and abs(found.best - found.worst) > 0 and scale.count("..") == bool(equals)):
        raise InputError(
            f"--metrics {metric}: after a column's name come its worst and best scores, as in judge=1..5 or "
            "errors=inf..0."
        )
    return found


def with_best_of(names: Sequence[str], k: int) -> list[str]:
    """The metrics, and then the best of k of each that has one."""
    best = [f"{name}@{k}" for name in names if k > 1 and "@" not in name and name not in ONE_FOR_A_ROW]
    return list(dict.fromkeys([*names, *best]))


def check_metrics(names: Sequence[str], option: str) -> None:
    if not names:
        raise InputError(f"{option} names no metric.")
    for name in names:
        metric, at, k = name.partition("@")
        if metric not in METRIC_NAMES:
            raise InputError(f"{option}: there is no metric {metric!r}. {suggest(metric, METRIC_NAMES)}")
        if at and not re.fullmatch("[1-9][0-9]{0,5}", k):
            raise InputError(f"{option}: in {name!r}, k must be a whole number from 1, as in {metric}@4.")
        if at and metric in ONE_FOR_A_ROW:
            other = f" A run gives {metric}_at_k." * (f"{metric}_at_k" in METRIC_NAMES)
            raise InputError(f"{option}: there is no {name}, since {metric} has one value for a row.{other}")


def require_predictions(names: Sequence[str], option: str, written: int) -> None:
    """Before the work, where it is known how many predictions a row will have."""
    if needy := [name for name in names if (k_of(name) or 1) > written]:
        raise InputError(
            f"{option}: {needy[0]} needs {k_of(needy[0])} predictions for a row, and this run writes {written}. "
            "With eval.task=next_step it writes eval.samples + 1."
        )


def require_corpus(names: Sequence[str], option: str, corpus_option: str) -> None:
    """Call it when there is no corpus."""
    if needy := [name for name in names if plain(name) in CORPUS_METRICS]:
        raise InputError(
            f"{option}: {needy[0]} needs the pages that can be cited. Name them with {corpus_option}."
        )


def require_theory(names: Sequence[str], option: str, theory: str | None, theory_option: str) -> None:
    if ELABORATES in plain_names(names) and not theory:
        raise InputError(
            f"{option}: {ELABORATES} needs a theory. Name a TPTP file or the Mizar library with {theory_option}."
        )


def _several(given: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[str]:
    return [os.fspath(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]


@dataclass
class Options:
    prediction: str | Sequence[str] = "prediction"
    """One column or several. A plain metric scores a row's first prediction, and `METRIC@k` the best of k."""
    reference: str | Sequence[str] = "reference"
    id: str | None = None
    """By default the column `id`, and row numbers if there is none."""
    by: str | Sequence[str] | None = None
    """One column or several; by default, those that a run was scored by."""
    group: str | None = None
    """The one column whose rows are resampled together, or "" for none. By default the groups are found."""
    metrics: str | Sequence[str] | None = None
    tokenizer: str = "math"
    corpus: str | None = None
    wordnet: str | None = None
    split: str = "test"
    resamples: int | None = None
    seed: int = 0
    clean: str | None = None
    theory: str | None = None
    """For `tptp_elaborate`; by default the runs' own."""
    linked_by: str | None = None
    """A family's own column of rows that belong together, beside those that are found; by default the runs'."""
    references: Sequence[str] = ()
    """Files that hold the references of all systems: tables, or a text on each line."""
    as_list: Sequence[str] = ()
    """Columns whose cells spell lists, where that is not evident."""
    as_text: Sequence[str] = ()
    """Columns whose cells are texts, however much they look like lists."""
    common: bool = False
    """Take the ids that all systems have."""
    names: Sequence[str] = ()
    """What tables call the systems."""
    keep_unicode: bool = False
    """Do not compose the texts, as sacrebleu does not."""

    @property
    def predictions(self) -> list[str]:
        return _several(self.prediction)

    @property
    def reference_columns(self) -> list[str]:
        return _several(self.reference)

    @property
    def by_columns(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.by] if isinstance(self.by, str) else self.by or ())))

    def __post_init__(self) -> None:
        if self.metrics is not None:
            names = self.metrics.split(",") if isinstance(self.metrics, str) else self.metrics
            self.metrics = list(dict.fromkeys(name.strip().lower() for name in names if name.strip()))
            built_in = [name for name in self.metrics if not score_column(name)]
            if built_in or not self.metrics:
                check_metrics(built_in, "--metrics")
        self.references, self.as_list, self.as_text = map(_several, (self.references, self.as_list, self.as_text))
        self.names = [
            name.strip() for name in (self.names.split(",") if isinstance(self.names, str) else self.names)
        ]
        if not all(self.names) or len(set(self.names)) < len(self.names):
            raise InputError(f"--names {','.join(self.names)}: each system needs a name of its own.")
        scored = [*self.predictions, *self.reference_columns]
        for flag, names in (("--as-list", self.as_list), ("--as-text", self.as_text)):
            if other := [name for name in names if name not in scored]:
                raise InputError(f"{flag} {other[0]}: the columns that are scored are {', '.join(scored)}.")
        if both := set(self.as_list) & set(self.as_text):
            raise InputError(f"--as-list and --as-text both name {min(both)}.")
        if self.tokenizer not in TOKENIZERS:
            raise InputError(f"--tokenizer {self.tokenizer}: choose one of {', '.join(TOKENIZERS)}.")
        if self.clean not in (None, *CLEANERS):
            raise InputError(f"--clean {self.clean}: choose one of {', '.join(CLEANERS)}.")
        if self.resamples is not None and not LEAST_RESAMPLES <= self.resamples <= MOST_RESAMPLES:
            raise InputError(
                f"--resamples {self.resamples}: must be from {LEAST_RESAMPLES} to {MOST_RESAMPLES:,}."
            )
        if self.seed < 0:
            raise InputError(f"--seed {self.seed}: must be at least 0.")
