"""Measuring systems once, and the documents that `score` and `compare` make of the measurements."""

import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from data_pipeline.errors import InputError
from data_pipeline.hashing import file_digest
from data_pipeline.languages.wiki import cited_titles
from data_pipeline.pages import Pages, read_pages
from data_pipeline.shards import Mapper, map_in_process
from evaluators.inference import Sample
from evaluators.inputs import Rows, System, locate, read_systems
from evaluators.metrics import METRICS
from evaluators.metrics.base import Indices
from evaluators.metrics.meteor import find_wordnet, wordnet_version
from evaluators.options import (
    CORPUS_METRICS,
    DEFAULT_METRICS,
    MOST_RESAMPLES,
    RANKING_METRICS,
    Options,
    require_corpus,
)
from evaluators.row_statistics import Statistics, row_statistics

DEFAULT_RESAMPLES = 10_000
# The least p-value is 1 / resamples, and Holm multiplies it by the number of tests. This keeps it under 0.005.
RESAMPLES_FOR_EACH_TEST = 200
MAX_SYSTEMS = 32
OVERLAP_METRICS = ("ref_precision", "ref_recall", "ref_f1")
FEW_UNITS = 30

Document = dict[str, Any]
OnProgress = Callable[[int, int], None]


def _ranks(labels: Sequence[str]) -> Indices:
    """Resampling follows these, so the order of a file changes no interval."""
    rank = {label: index for index, label in enumerate(sorted(set(labels)))}
    return np.array([rank[label] for label in labels])


def natural_order(label: str) -> list[tuple[int, str]]:
    """Level 2 before level 10."""
    return [(len(part) * (index % 2), part) for index, part in enumerate(re.split(r"([0-9]+)", label))]


@dataclass
class Measurements:
    options: Options
    rows: Rows
    systems: list[System]
    metrics: list[str]
    statistics: Statistics
    """For `metrics`, and for any that only a report needs."""
    signatures: list[dict[str, str]]
    notes: list[str]
    corpus: Pages | None

    def scores(self, on_progress: OnProgress = lambda done, total: None) -> Document:
        return self._document(lambda sample: {"metrics": self._estimates(sample, 0)}, 0, on_progress)

    def comparison(self, on_progress: OnProgress = lambda done, total: None) -> Document:
        names = [system.name for system in self.systems]
        if len(names) < 2:
            raise InputError("compare needs two or more files or run folders. For one, use score.")

        if len(names) > 2 and (repeated := [name for name in names if names.count(name) > 1]):
            raise InputError(
                f"{repeated[0]} is given twice, which would count its tests twice in Holm's correction."
            )
        written = [system.predictions for system in self.systems]
        twins = {(a, b) for a, b in itertools.combinations(range(len(names)), 2) if written[a] == written[b]}

        def describe(sample: Sample) -> Document:
            estimates = {name: self._estimates(sample, index) for index, name in enumerate(names)}
            return {"systems": estimates, "pairs": sample.pairs(names, twins)}

        return self._document(describe, math.comb(len(names), 2) * len(self.metrics), on_progress)

    def _estimates(self, sample: Sample, system: int) -> Document:
        signatures = self.signatures[system]
        return {name: sample.estimate(name, system) | {"signature": signatures[name]} for name in self.metrics}

    def _document(self, describe: Callable[[Sample], Document], tests: int, on_progress: OnProgress) -> Document:
        options, labels, notes = self.options, self.rows.labels, list(self.notes)
        resamples = options.resamples or min(
            MOST_RESAMPLES, max(DEFAULT_RESAMPLES, RESAMPLES_FOR_EACH_TEST * tests)
        )
        if tests / (resamples + 1) > 0.01:
            notes.append(
                f"With {resamples:,} resamples and {tests} tests, no adjusted p-value can be under "
                f"{min(1, tests / (resamples + 1)):.3f}. Raise --resamples."
            )
        statistics = {name: self.statistics[name] for name in self.metrics}
        units, everything = _ranks(labels["group"] or self.rows.ids), np.arange(len(self.rows.ids))
        work, done = len(everything) * resamples * (1 + bool(tests)) * (1 + bool(labels["by"])), 0

        def part(rows: Indices) -> Document:
            def on_block(drawn: int) -> None:
                nonlocal done
                on_progress(done := done + drawn * len(rows), work)

            sample = Sample(statistics, rows, units, resamples, options.seed, on_block)
            groups = {"groups": sample.units} if options.group else {}
            return {"n": len(rows), **groups, **describe(sample)}

        document = part(everything)
        parts = [document]
        if labels["by"]:
            strata = np.array(labels["by"], object)
            values = sorted(set(labels["by"]), key=natural_order)
            document["strata"] = {value: part(np.flatnonzero(strata == value)) for value in values}
            parts += document["strata"].values()
        if any(found["groups" if options.group else "n"] < FEW_UNITS for found in parts):
            what = "groups" if options.group else "rows"
            notes.append(f"Intervals from fewer than {FEW_UNITS} {what} are rough, and often too narrow.")
        resampling = {"resamples": resamples, "seed": options.seed, "group": options.group}
        return document | {"by": options.by, "resampling": resampling, "notes": notes}


def measure(
    named: Sequence[tuple[str, Any]], options: Options, mapper: Mapper = map_in_process, for_report: bool = False
) -> Measurements:
    """Read each system's file, run folder or rows, and work out every row's statistics."""
    if not 1 <= len(named) <= MAX_SYSTEMS:
        raise InputError(f"{len(named)} systems were given. From 1 to {MAX_SYSTEMS} can be measured together.")
    located = [locate(name, given, options.split) for name, given in named]
    systems = [system for system, _ in located]
    metrics = list(options.metrics or _default_metrics(systems, options))
    of_runs = not options.corpus
    options = replace(options, group=options.group or systems[0].run_group, corpus=_corpus(systems, options))
    if not options.corpus:
        if options.metrics:
            require_corpus(metrics, "--metrics", "--corpus")
        metrics = [name for name in metrics if name not in CORPUS_METRICS]
    corpus, wordnet = check_resources(metrics, options.corpus, options.wordnet, for_report, of_runs)
    rows = read_systems(located, options, with_losses="perplexity" in metrics, with_sources=for_report)
    notes = _notes(rows, systems, metrics)
    if len({tuple(tokens for _, tokens in system.losses) for system in systems}) > 1:
        reason = "the systems cut the references into different tokens, so their perplexities are not comparable"
        if options.metrics:
            raise InputError(f"--metrics: {reason}.")
        metrics.remove("perplexity")
        notes.append(f"Perplexity is left out: {reason}.")
    measured = list(dict.fromkeys([*metrics, *["edit"] * for_report]))
    statistics = row_statistics(rows, systems, measured, options.tokenizer, corpus, wordnet, mapper)
    details = {
        "tok": options.tokenizer,
        "corpus": corpus and corpus.digest,
        "aliases": corpus.digest if corpus and corpus.has_aliases else "none",
        "wordnet": wordnet and wordnet_version(wordnet),
    }
    signatures = [{name: _signature(name, rows, system, details) for name in metrics} for system in systems]
    return Measurements(options, rows, systems, metrics, statistics, signatures, notes, corpus)


def check_resources(
    metrics: Sequence[str],
    corpus: str | None,
    wordnet: str | None,
    for_report: bool = False,
    of_runs: bool = False,
) -> tuple[Pages | None, str | None]:
    """The corpus and the place of WordNet, each if it is needed. A run whose proofs cite nothing has no pages."""
    needed = for_report or set(metrics) & {*CORPUS_METRICS, *OVERLAP_METRICS}
    pages = read_pages(corpus, may_be_empty=of_runs) if corpus and needed else None
    return pages, find_wordnet(wordnet) if "meteor" in metrics else None


def _corpus(systems: Sequence[System], options: Options) -> str | None:
    """The one that is named, or else the runs' own, if they have the same."""
    files = [system.run_corpus for system in systems if system.run_corpus]
    return options.corpus or (str(files[0]) if len(set(map(file_digest, files))) == 1 else None)


def _default_metrics(systems: Sequence[System], options: Options) -> list[str]:
    """The usual four; then what all the runs were scored with, and what a corpus is given for."""
    shared = [name for name in systems[0].run_metrics if all(name in system.run_metrics for system in systems)]
    if shared and set(shared) <= set(RANKING_METRICS):
        return shared  # lists of titles have no BLEU
    grounding = [*OVERLAP_METRICS, *CORPUS_METRICS] if options.corpus else []
    return list(dict.fromkeys([*DEFAULT_METRICS, *shared, *grounding]))


def _count(texts_by_row: Sequence[Sequence[str]]) -> str:
    counts = set(map(len, texts_by_row))
    return str(max(counts)) if len(counts) == 1 else f"{min(counts)}-{max(counts)}"


def _signature(metric: str, rows: Rows, system: System, details: dict[str, Any]) -> str:
    candidates = _count(system.predictions)
    best_of = "" if candidates == "1" else f"|best-of:{candidates}"
    return f"nrefs:{_count(rows.references)}|{METRICS[metric].signature.format(**details)}{best_of}"


def _notes(rows: Rows, systems: Sequence[System], metrics: Sequence[str]) -> list[str]:
    notes = []
    for system in systems:
        if empty := system.predictions.count(("",)):
            notes.append(f"{system.name}: {empty:,} predictions are empty, and are scored as empty texts.")
    if {_count(system.predictions) for system in systems} != {"1"}:
        listed = ", ".join(f"{_count(system.predictions)} for {system.name}" for system in systems)
        notes.append(f"Each metric takes the best of a row's predictions: {listed}.")
    if (count := _count(rows.references)) != "1":
        notes.append(f"Rows have {count} references.")
    if empty := rows.references.count(("",)):
        notes.append(f"{empty:,} references are empty, and are scored as empty texts.")
    columns = {f"predictions of {system.name}": system.predictions for system in systems}
    for what, column in (columns | {"references": rows.references}).items():
        # Composing them would make the scores differ from those of sacrebleu and the other libraries.
        if loose := sum(not unicodedata.is_normalized("NFC", text) for texts in column for text in texts):
            notes.append(
                f"{loose:,} {what} are not in Unicode's form NFC. Texts are scored as they are, so an é or a ≠ "
                "that is written as two characters does not match the single one."
            )
    if set(OVERLAP_METRICS) & set(metrics) and (
        bare := sum(not any(map(cited_titles, texts)) for texts in rows.references)
    ):
        notes.append(f"{bare:,} references cite nothing. There, citing nothing scores 100 and anything else 0.")
    return notes
