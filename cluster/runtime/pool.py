"""The one pool: it maps any function over shards, on Ray actors that each set themselves up once."""

import functools
import os
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cluster.runtime.console import Screen
from cluster.runtime.placement import WAITING
from cluster.runtime.session import Session
from data_pipeline.core.errors import (
    LESS_IN_GENERAL,
    LESS_IN_GENERATING,
    InputError,
    RunError,
    death_of,
    first_line,
    is_passing,
    lack_of_memory,
)
from data_pipeline.core.shards import Worker

QUIET_SECONDS = 10


def limit_threads(threads: int) -> None:
    """Keep a worker to its share of the cores. Call it before torch or a tokenizer does any work."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads)))


def collective_settings() -> dict[str, str]:
    """What this process's environment says to NCCL."""
    return {name: value for name, value in os.environ.items() if name.startswith(("NCCL_", "TORCH_NCCL_"))}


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
            crew = _Crew(functools.partial(kind.remote, max(1, int(cpus))), make_worker, tasks)
            told = self.session.private
            try:
                crew.hire(min(size, len(tasks)))
                while len(crew.results) < len(tasks):
                    if finished := ray.wait(list(crew.calls), timeout=QUIET_SECONDS)[0]:
                        self._collect(crew, finished[0])
                    elif not told and not crew.has_room():
                        self.screen.say(f"{WAITING}: it has no room yet for {self.title.lower()}.")
                        told = True
                    bar.update(len(crew.results))
            finally:
                for actor in crew.actors:
                    ray.kill(actor)
        return [crew.results[index] for index in range(len(tasks))]

    def _collect(self, crew: "_Crew", call: Any) -> None:
        import ray

        try:
            crew.finish(call, ray.get(call))
        except ray.exceptions.RayError as error:
            cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else None
            if isinstance(cause, FileNotFoundError) and not self.session.private:
                raise InputError(
                    f"All nodes must share output, cluster.cache and the files that a recipe names. "
                    f"One says: {first_line(cause)}"
                ) from error
            remedy = LESS_IN_GENERATING if self.for_model else LESS_IN_GENERAL
            if cause and (told := lack_of_memory(cause, remedy)):
                raise RunError(f"{self.title}: {told}") from error
            if cause and not is_passing(cause):
                raise (InputError(*cause.args) if isinstance(cause, InputError) else cause) from error
            reason = first_line(cause) if cause else death_of("an actor", error, remedy)
            lost = f"{self.title}: {reason}"
            had_shard = crew.calls[call][1] is not None
            if crew.replace(call) > self.session.settings.max_restarts:
                raise RunError(f"{lost} There are no restarts left (cluster.max_restarts).") from error
            self.screen.warn(f"{lost} {'Its shard is done again' if had_shard else 'It is replaced'}.")


class _Crew:
    """The actors of one map, and the task that each has. A call with no task gets its actor ready."""

    def __init__(self, start: Callable[[], Any], make_worker: Callable[[], Worker], tasks: Sequence[Any]) -> None:
        self._start, self._make_worker, self._tasks = start, make_worker, tasks
        self._waiting, self._losses = deque(range(len(tasks))), Counter[Any]()
        self._idle: list[Any] = []
        self._greetings: list[Any] = []
        self.actors: list[Any] = []
        self.calls: dict[Any, tuple[Any, int | None]] = {}
        self.results: dict[int, Any] = {}

    def hire(self, count: int) -> None:
        for _ in range(count):
            self.actors.append(actor := self._start())
            self._greetings.append(actor.__ray_ready__.remote())
            self.calls[actor.set_up.remote(self._make_worker)] = actor, None

    def has_room(self) -> bool:
        """Whether any of its actors is alive."""
        import ray

        return bool(ray.wait(self._greetings, timeout=0)[0])

    def finish(self, call: Any, result: Any) -> None:
        actor, index = self.calls.pop(call)
        if index is not None:
            self.results[index] = result
        self._idle.append(actor)
        self._hand_out()

    def replace(self, call: Any) -> int:
        """Returns how often that task, or that seat's setting up, has now been lost."""
        import ray

        actor, index = self.calls.pop(call)
        seat = self.actors.index(actor)
        ray.kill(actor)
        self.hire(1)
        self.actors[seat], self._greetings[seat] = self.actors.pop(), self._greetings.pop()
        if index is not None:
            self._waiting.appendleft(index)
        # Idle actors may have died with it, and each would cost the shard a try. They answer before they get one.
        self.calls |= {idle.__ray_ready__.remote(): (idle, None) for idle in self._idle}
        self._idle.clear()
        self._losses[key := ("seat", seat) if index is None else index] += 1
        return self._losses[key]

    def _hand_out(self) -> None:
        while self._idle and self._waiting:
            actor, index = self._idle.pop(), self._waiting.popleft()
            self.calls[actor.work.remote(self._tasks[index])] = actor, index
