"""`score` and `compare` as jobs: in this process while that is quickest, and on the pool otherwise."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cluster.config.settings import ClusterSettings
from cluster.runtime.console import Screen
from cluster.runtime.placement import usable_cores
from cluster.runtime.pool import Pool
from cluster.runtime.session import Session
from data_pipeline.core.shards import Mapper, Worker
from evaluators.metrics.options import Options
from evaluators.reports import files
from evaluators.scoring.documents import Document, measure, several_systems

PRIVATE = "local"
# Ray starts and stops in about 10 seconds and takes a gigabyte, so it must save clearly more than that.
SECONDS_WORTH_A_POOL = 30
# The first shard also pays for imports and for loading WordNet, so the pace is taken after it.
SECONDS_OF_TRIAL = 2


@dataclass(frozen=True)
class HereOrPool:
    """A `Mapper` that works in this process, and hands the rest to the pool once its pace shows that this pays."""

    pool: Pool
    cores: int
    worth_a_pool: float = SECONDS_WORTH_A_POOL

    def __call__(self, make_worker: Callable[[], Worker], tasks: Sequence[Any], /) -> list[Any]:
        worker, results, started = make_worker(), [], 0.0
        with self.pool.screen.bar(self.pool.title, len(tasks)) as bar:
            for task in tasks:
                results.append(worker(task))
                bar.update(len(results))
                started = started or time.monotonic()
                if (spent := time.monotonic() - started) > SECONDS_OF_TRIAL:
                    left = spent / (len(results) - 1) * (len(tasks) - len(results))
                    if left * (1 - 1 / self.cores) > self.worth_a_pool:
                        break
        return results + self.pool(make_worker, tasks[len(results) :])


def scoring_mapper(session: Session, screen: Screen, always_pool: bool) -> Mapper:
    pool = Pool(session, screen, "Scoring")
    return pool if always_pool else HereOrPool(pool, usable_cores())


@contextmanager
def cpu_mapper(cluster: str | None, screen: Screen, title: str) -> Iterator[Mapper]:
    """For a command's `--cluster`. Without one, Ray starts only if that pays."""
    with Session(ClusterSettings(address=None if cluster == PRIVATE else cluster, device="cpu")) as session:
        pool = Pool(session, screen, title)
        yield pool if cluster else HereOrPool(pool, usable_cores())


def score_job(
    names: Sequence[str],
    options: Options,
    comparing: bool,
    cluster: str | None = None,
    outputs: Sequence[str] = (),
    rows_file: str | None = None,
) -> Document:
    taken = [*names, *options.references, *filter(None, [options.corpus, options.theory])]
    result_file = functools.partial(files.result_file, "compare" if comparing else "score")
    results = {path: result_file("--output", path, files.RESULT_SUFFIXES, taken) for path in outputs}
    rows = result_file("--rows", rows_file, files.ROW_SUFFIXES, [*taken, *outputs]) if rows_file else None
    for_report = any(files.format_of(output.place) == "html" for output in results.values())
    named = [(name, name) for name in names]
    with Screen() as screen:
        with cpu_mapper(cluster, screen, "Scoring") as mapper:
            measured = measure(several_systems(named) if comparing else named, options, mapper, for_report)
        with screen.bar("Resampling") as bar:
            describe = measured.comparison if comparing else measured.scores
            document = describe(lambda done, total: bar.update(100 * done // total, 100))
        for note in document["notes"]:
            screen.say(f"Note: {note}", "yellow")
        for path, output in results.items():
            with screen.bar(f"Writing {path}"), output.writing() as draft:
                files.write_results(draft, measured, document)
        if rows:
            with rows.writing() as draft:
                files.write_rows(draft, measured)
        for path in filter(None, [*results, rows_file]):
            screen.say(f"Wrote {path}")
    return document
