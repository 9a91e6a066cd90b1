"""Measuring systems once, and the documents that `score` and `compare` make of the measurements."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from data_pipeline.core.errors import InputError, some_of
from data_pipeline.core.hashing import file_digest
from data_pipeline.core.shards import Mapper, map_in_process
from data_pipeline.core.storage import Location
from data_pipeline.readers.pages import Pages, read_pages
from evaluators.checkers.theories import TheorySource
from evaluators.metrics import METRICS, verdicts
from evaluators.metrics.base import Indices, Mask
from evaluators.metrics.columns import READERS, ROUND_TRIP, SHOWN_COLUMNS, own_score, unchecked
from evaluators.metrics.meteor import find_wordnet, wordnet_version
from evaluators.metrics.options import (
    CORPUS_METRICS,
    DEFAULT_METRICS,
    ELABORATES,
    MOST_RESAMPLES,
    OVERLAP_METRICS,
    RANKING_METRICS,
    TRANSLATION_METRICS,
    Options,
    plain,
    plain_names,
    require_corpus,
    require_theory,
    score_column,
)
from evaluators.scoring.coverage import leave_out_rows, usable_metrics
from evaluators.scoring.inputs import Rows, System, Wanted, locate, read_systems
from evaluators.scoring.names import short_names
from evaluators.scoring.notes import (
    conditions_named,
    count_in_a_row,
    notes_on_texts,
    translation_notes,
    unanswered,
)
from evaluators.scoring.prediction_files import systems_in
from evaluators.scoring.row_statistics import Resources, Statistics, row_statistics
from evaluators.stats.inference import Sample, Samples, all_couples
from evaluators.stats.intervals import NO_INTERVAL

DEFAULT_RESAMPLES = 10_000
# The least p-value is 1 / resamples, and Holm multiplies it by the number of tests. This keeps it under 0.005.
RESAMPLES_FOR_EACH_TEST = 200
MAX_SYSTEMS = 32
LARGE_GROUP = 10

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
    counted: dict[str, Mask]
    """The rows that count, for each metric that can leave some out."""
    signatures: list[dict[str, str]]
    notes: list[str]
    corpus: Pages | None

    def scores(self, on_progress: OnProgress = lambda done, total: None) -> Document:
        document = self.document(lambda sample: {"metrics": self._estimates(sample, 0)}, 0, on_progress)
        if self.options.names:
            document["names"] = self.names()
        return document | ({"no_answer": found} if (found := unanswered(self.systems[0])) else {})

    def names(self) -> dict[str, str]:
        """What tables call each system."""
        typed = [system.name for system in self.systems]
        return dict(zip(typed, self.options.names, strict=True)) if self.options.names else short_names(typed)

    def comparison(self, on_progress: OnProgress = lambda done, total: None) -> Document:
        names = [system.name for system in self.systems]
        if len(names) > 2 and (repeated := [name for name in names if names.count(name) > 1]):
            raise InputError(
                f"{repeated[0]} is given twice, which would count its tests twice in Holm's correction."
            )
        couples, untested = all_couples(len(names)), self.untested()

        def describe(sample: Samples) -> Document:
            estimates = {name: self._estimates(sample, index) for index, name in enumerate(names)}
            return {"systems": estimates, "pairs": sample.pairs(names, untested, couples)}

        tests = len(couples) * (len(self.metrics) - len(untested))
        document = self.document(describe, tests, on_progress)
        document["names"] = self.names()
        if any((found := {system.name: unanswered(system) for system in self.systems}).values()):
            document["no_answer"] = found
        if untested:
            document["notes"].append(f"Shown, and tested only if named in --metrics: {', '.join(untested)}.")
        return document

    def untested(self) -> list[str]:
        found = [name for name in self.metrics if not METRICS[name].tested]
        return [] if self.options.metrics or found == self.metrics else found

    def read_by(self, metric: str, system: int) -> list[Any]:
        found, columns = self.systems[system], METRICS[metric].columns
        texts = [] if METRICS[metric].of_references else [found.predictions]
        return [*texts, *(found.columns[name] for name in columns)]

    def _estimates(self, sample: Samples, system: int) -> Document:
        signatures = self.signatures[system]
        return {name: sample.estimate(name, system) | {"signature": signatures[name]} for name in self.metrics}

    def document(
        self,
        describe: Callable[[Samples], Document],
        tests: int,
        on_progress: OnProgress = lambda done, total: None,
        only: Indices | None = None,
        make: Callable[..., Sample] = Sample,
    ) -> Document:
        """What `describe` says of all rows, or of `only` some; of each stratum; and of those with no near copy."""
        options, columns, notes = self.options, self.rows.strata(), list(self.notes)
        resamples = options.resamples or min(
            MOST_RESAMPLES, max(DEFAULT_RESAMPLES, RESAMPLES_FOR_EACH_TEST * tests)
        )
        if tests / (resamples + 1) > 0.01:
            notes.append(
                f"With {resamples:,} resamples and {tests} tests, no adjusted p-value can be under "
                f"{min(1, tests / (resamples + 1)):.3f}. Raise --resamples."
            )
        statistics = {name: self.statistics[name] for name in self.metrics}
        units = _ranks(self.rows.units)
        everything = np.arange(len(units)) if only is None else only
        # A row that any system may have learned is left out for all, so that they are scored on the same rows.
        is_copy = np.logical_or.reduce(np.array([system.columns["near_copy"] for system in self.systems], bool))
        selections = [everything, *[everything[~is_copy[everything]]] * bool(is_copy[everything].any())]
        pairs = _ranks(self.rows.pairs) if self.rows.pairs else None
        work, done = sum(map(len, selections)) * resamples * (1 + bool(tests)) * (1 + len(columns)), 0

        def part(rows: Indices) -> Document:
            def on_block(drawn: int) -> None:
                nonlocal done
                on_progress(done := done + drawn * len(rows), work)

            sample = Samples(statistics, self.counted, rows, units, pairs, resamples, options.seed, on_block, make)
            groups = {"groups": sample.units} if self.rows.linked_by else {}
            return {"n": len(rows), **groups, **describe(sample)}

        def whole(rows: Indices) -> Document:
            found, by = part(rows), options.by_columns
            if by:
                found["strata"] = {
                    value: part(rows[labels == value])
                    for labels in (np.array(column, object)[rows] for column in columns)
                    for value in sorted(set(labels), key=natural_order)
                }
            group = ", ".join(self.rows.linked_by) or None
            return found | {
                "by": by if by[1:] else next(iter(by), None),
                "resampling": {
                    "resamples": resamples,
                    "seed": options.seed,
                    "group": group,
                    "linked_by": options.linked_by,
                },
                "notes": self._interval_notes(found),
            }

        document, *others = map(whole, selections)
        for rest in others:
            copies = document["n"] - rest["n"]
            notes.append(
                f"Rows with a near copy in training: {copies:,} of {document['n']:,}. "
                "Scores are given with and without them."
            )
            document |= {
                "near_copies": copies,
                "without_near_copies": rest,
                "notes": document["notes"] or rest["notes"],
            }
        if options.common:
            document["left_out"] = self.rows.left_out
        return document | {"notes": [*notes, *document["notes"]]}

    def _interval_notes(self, document: Document) -> list[str]:
        found = [column for column in self.rows.linked_by if column != self.rows.group_column]
        why = f"Rows that share their {' or '.join(found)} are one group; --group names another column."
        if any(map(_lacks_interval, (document, *document.get("strata", {}).values()))):
            return [f"{NO_INTERVAL} {why}" if found else NO_INTERVAL]
        # Groups so large may be no theorems, but the data sets that rows come from.
        return [why] if "source" in found and document["n"] >= LARGE_GROUP * document["groups"] else []


def _lacks_interval(part: Document) -> bool:
    systems = part["systems"].values() if "systems" in part else [part["metrics"]]
    entries = [*(entry for found in systems for entry in found.values()), *part.get("pairs", [])]
    return any(
        entry["low"] is None and entry.get("value", entry.get("difference")) is not None for entry in entries
    )


def several_systems(named: Sequence[tuple[str, Any]]) -> Sequence[tuple[str, Any]]:
    """What `compare` was given. A lone file may hold several systems, told apart by its column `system`."""
    if len(named) == 1 and isinstance(file := locate(*named[0], "test")[1], Location):
        named = [(system.name, system) for system in systems_in(file)]
    if len(named) < 2:
        raise InputError(
            "compare needs two or more files or run folders, or one file with several values in its column "
            "'system'. For one system, use score."
        )
    return named


def measure(
    named: Sequence[tuple[str, Any]],
    options: Options,
    mapper: Mapper = map_in_process,
    for_report: bool = False,
    most_systems: int = MAX_SYSTEMS,
    insist: bool = True,
) -> Measurements:
    """Read each system's file, run folder or rows, and work out every row's statistics.

    Without `insist`, a named metric in which the systems cannot be compared is left out, with a note.
    """
    if not 1 <= len(named) <= most_systems:
        raise InputError(f"{len(named)} systems were given. From 1 to {most_systems} can be measured together.")
    if options.names and len(options.names) != len(named):
        raise InputError(f"--names gives {len(options.names)} names for {len(named)} systems.")
    located = [locate(name, given, options.split) for name, given in named]
    systems = [system for system, _ in located]
    metrics = list(options.metrics or _default_metrics(systems, options))
    of_runs = not options.corpus
    by = systems[0].run_by if options.by is None else options.by
    options = replace(
        options, linked_by=options.linked_by or systems[0].run_group, by=by, corpus=_corpus(systems, options)
    )
    if not options.corpus:
        if options.metrics:
            require_corpus(metrics, "--metrics", "--corpus")
        metrics = [name for name in metrics if plain(name) not in CORPUS_METRICS]
    corpus, wordnet = check_resources(metrics, options.corpus, options.wordnet, for_report, of_runs)
    own = {system.run_theory for system in systems if system.run_theory}
    named_theory = options.theory or (own.pop() if len(own) == 1 else None)
    if not (named_theory or options.metrics):
        metrics = [name for name in metrics if plain(name) != ELABORATES]
    require_theory(metrics, "--metrics", named_theory, "--theory")
    theory = check_theory(metrics, named_theory, "--theory ")
    rows = read_systems(located, options, _wanted(metrics, options, for_report))
    metrics, dropped = usable_metrics(metrics, insist and bool(options.metrics), rows, systems)
    notes = [*rows.notes, *notes_on_texts(rows, systems, metrics, options)]
    measured = list(dict.fromkeys([*metrics, *["edit"] * for_report]))
    statistics = row_statistics(
        rows, systems, measured, options.tokenizer, Resources(corpus, wordnet, theory), mapper
    )
    counted, gaps = leave_out_rows(statistics, metrics, rows, systems)
    notes += [*dropped, *gaps, *translation_notes(rows, systems, metrics, options)]
    details = {
        "unit": f"pairs|directions:{'+'.join(sorted(set(rows.directions)))}" if rows.pairs else "rows",
        "clean": options.clean,
        "keep_unicode": options.keep_unicode,
        "tok": options.tokenizer,
        "corpus": corpus and corpus.digest,
        "aliases": corpus.digest if corpus and corpus.has_aliases else "none",
        "theory": theory and theory.digest,
        "wordnet": wordnet and wordnet_version(wordnet),
    }
    signatures = [{name: _signature(name, rows, system, details) for name in metrics} for system in systems]
    return Measurements(options, rows, systems, metrics, statistics, counted, signatures, notes, corpus)


def _wanted(metrics: Sequence[str], options: Options, for_report: bool) -> Wanted:
    recorded = ("cut_off", "no_answer", "direction", ROUND_TRIP, *SHOWN_COLUMNS * for_report)
    own = {METRICS[name].columns[0]: own_score(column) for name in metrics if (column := score_column(name))}
    named = (column for name in metrics for column in (*METRICS[name].columns, *METRICS[name].conditions))
    read = (*verdicts.columns_to_read(named), "near_copy")
    return Wanted(
        dict.fromkeys(recorded, unchecked) | {column: own.get(column) or READERS[column] for column in read},
        texts=not all(map(score_column, metrics)),
        sources=for_report,
        pairs=not set(TRANSLATION_METRICS).isdisjoint(plain_names(metrics)),
        directions=options.clean == "direction" or any(METRICS[name].direction for name in metrics),
    )


def check_resources(
    metrics: Sequence[str],
    corpus: str | None,
    wordnet: str | None,
    for_report: bool = False,
    of_runs: bool = False,
) -> tuple[Pages | None, str | None]:
    """The corpus and the place of WordNet, each if it is needed. A run whose proofs cite nothing has no pages."""
    needed = for_report or plain_names(metrics) & {*CORPUS_METRICS, *OVERLAP_METRICS}
    pages = read_pages(corpus, may_be_empty=of_runs) if corpus and needed else None
    return pages, find_wordnet(wordnet) if "meteor" in plain_names(metrics) else None


def check_theory(metrics: Sequence[str], address: str | None, option: str) -> TheorySource | None:
    """The theory, if it is needed. It is loaded, so that a fault in it shows before any work."""
    if not (address and ELABORATES in plain_names(metrics)):
        return None
    (source := TheorySource.at(address, option)).load()
    return source


def _corpus(systems: Sequence[System], options: Options) -> str | None:
    """The one that is named, or else the runs' own, if they have the same."""
    files = [system.run_corpus for system in systems if system.run_corpus]
    return options.corpus or (str(files[0]) if len(set(map(file_digest, files))) == 1 else None)


def _default_metrics(systems: Sequence[System], options: Options) -> list[str]:
    """The usual four; then what all the runs were scored with, and what a corpus is given for."""
    shared = [name for name in systems[0].run_metrics if all(name in system.run_metrics for system in systems)]
    if shared and plain_names(shared) <= set(RANKING_METRICS):
        return shared  # lists of titles have no BLEU
    runs = [system.run_metrics for system in systems if system.run]
    own = [name for name in systems[0].run_metrics if all(name in metrics for metrics in runs)]
    if plain_names(own) & set(TRANSLATION_METRICS):
        return own  # the usual four would pool two languages
    grounding = [*OVERLAP_METRICS, *CORPUS_METRICS] if options.corpus else []
    return list(
        dict.fromkeys([*DEFAULT_METRICS, *shared, *grounding, *["tptp_parse", ELABORATES] * bool(options.theory)])
    )


def _signature(metric: str, rows: Rows, system: System, details: dict[str, Any]) -> str:
    best_of = f"|best-of:{k}|samples:{count_in_a_row(system.predictions)}" if (k := METRICS[metric].k) else ""
    for column in METRICS[metric].conditions:
        details = details | {column: some_of(conditions_named(system, metric, column), 4) or "unknown"}
    signature = METRICS[metric].signature.format(**details)
    cleaned = f"|clean:{details['clean']}" * bool(details["clean"]) + "|unicode:kept" * details["keep_unicode"]
    if METRICS[metric].columns and METRICS[metric].left_out:
        return signature  # one value for a row, however many texts it has
    return f"nrefs:{count_in_a_row(rows.references)}|{signature}{best_of}{cleaned * (not METRICS[metric].columns)}"
