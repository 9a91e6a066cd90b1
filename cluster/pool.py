"""The one pool: it maps any function over shards, on Ray actors that each set themselves up once."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cluster.console import Screen
from cluster.session import Session
from data_pipeline.errors import InputError, first_line
from data_pipeline.shards import Worker

QUIET_SECONDS = 60


def limit_threads(threads: int) -> None:
    """Keep a worker to its share of the cores. Call it before torch or a tokenizer does any work."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads)))


class _Actor:
    def __init__(self, threads: int) -> None:
        limit_threads(threads)

    def set_up(self, make_worker: Callable[[], Worker]) -> None:
        self._worker = make_worker()

    def work(self, task: Any) -> Any:
        return self._worker(task)


@dataclass(frozen=True)
class Here:
    """A `Mapper` that works in this process, and shows its progress."""

    screen: Screen
    title: str

    def __call__(self, make_worker: Callable[[], Worker], tasks: Sequence[Any], /) -> list[Any]:
        results: list[Any] = []
        with self.screen.bar(self.title, len(tasks)) as bar:
            worker = make_worker()
            for task in tasks:
                bar.update(len(results))
                results.append(worker(task))
        return results


@dataclass(frozen=True)
class Pool:
    """A `Mapper`. With `for_model`, an actor takes the place of a training worker, GPU and all."""

    session: Session
    screen: Screen
    title: str
    for_model: bool = False

    def __call__(self, make_worker: Callable[[], Worker], tasks: Sequence[Any], /) -> list[Any]:
        if not tasks:
            return []
        place = self.session.placement
        size, cpus, gpus = (place.workers, place.cpus, place.gpus) if self.for_model else (place.cpu_actors, 1, 0)
        with self.screen.bar(self.title, len(tasks)) as bar:
            self.session.start()
            import ray

            # Not in the caller's placement group: that of a trial with several workers holds no CPU.
            kind = ray.remote(num_cpus=cpus, num_gpus=gpus, scheduling_strategy="DEFAULT")(_Actor)
            actors: list[Any] = [kind.remote(max(1, int(cpus))) for _ in range(min(size, len(tasks)))]
            waiting = iter(enumerate(tasks))
            results: dict[int, Any] = {}
            busy: dict[Any, tuple[Any, int | None]] = {a.set_up.remote(make_worker): (a, None) for a in actors}
            try:
                while len(results) < len(tasks):
                    while not (finished := ray.wait(list(busy), timeout=QUIET_SECONDS)[0]):
                        bar.show_life()
                    actor, index = busy.pop(finished[0])
                    result = ray.get(finished[0])
                    if index is not None:
                        results[index] = result
                    bar.update(len(results))
                    if following := next(waiting, None):
                        busy[actor.work.remote(following[1])] = actor, following[0]
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, FileNotFoundError) and not self.session.private:
                    raise InputError(
                        f"All nodes must share output and cluster.cache. One says: {first_line(error.cause)}"
                    ) from error
                raise (
                    InputError(*error.cause.args) if isinstance(error.cause, InputError) else error.cause
                ) from error
            finally:
                for actor in actors:
                    ray.kill(actor)
        return [results[index] for index in range(len(tasks))]
