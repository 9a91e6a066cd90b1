"""The names of the metrics, apart from their code, so that a recipe is checked at once."""

from collections.abc import Iterable

from data_pipeline.errors import InputError, suggest

METRIC_NAMES = ("perplexity", "sentence_bleu", "ref_precision", "ref_recall", "ref_f1")


def check_metrics(names: Iterable[str], option: str) -> None:
    for name in names:
        if name not in METRIC_NAMES:
            raise InputError(f"{option}: there is no metric {name!r}. {suggest(name, METRIC_NAMES)}")
