"""Carrying out a run: in this process, or in one of several Ray actors that each take one run after another."""

import gc
import secrets
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.session import Session
from cluster.runtime.slots import Slot, Slots
from cluster.runtime.workers import Workers
from cluster.stages.job import Job
from cluster.study.plan import Run
from data_pipeline.core.errors import reason_of
from trainers.training.history import HISTORY

POLL_SECONDS = 0.5


@dataclass
class Outcome:
    error: str | None = None
    trace: str = ""
    warnings: list[str] = field(default_factory=list)


class Unattended(Screen):
    """What it says goes to the log. Its warnings are kept for the user."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def say(self, message: str, style: str = "") -> None:
        print(message, file=sys.stderr)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        super().warn(message)


def _take_model(run: Run, donor: RunFolder) -> None:
    folder = run.folder
    with folder.locked():
        if not folder.is_trained():
            # What marks it as trained comes last, so a copy that a kill cuts short is made again.
            folder.begin(run.recipe, {})
            for name in ("data.json", HISTORY):
                if (donor.root / name).exists():
                    (folder.root / name).upload((donor.root / name).fetch())
            if donor.retriever.is_trained():
                folder.retriever.copy_of(donor.retriever)
            folder.copy_of(donor)
        if folder.record()["wandb_id"] == donor.record()["wandb_id"]:
            folder.update(wandb_id=secrets.token_hex(6))


def _perform(run: Run, workers_for: Callable[[Screen], Workers]) -> Outcome:
    screen = Unattended()
    try:
        with screen:
            if run.donor and run.donor.folder.is_trained():
                _take_model(run, run.donor.folder)
            Job(run.recipe, screen, workers_for(screen)).run("evaluate")
    except Exception as error:
        return Outcome(reason_of(error), traceback.format_exc(), screen.warnings)
    finally:
        gc.collect()  # frees the model, and ends its Lean
    return Outcome(warnings=screen.warnings)


class Runner(Protocol):
    room: int
    """How many runs it can have at once."""

    def start(self, run: Run) -> None: ...

    def ended(self) -> list[tuple[Run, Outcome]]:
        """Those that have ended since the last call. It may wait a little."""

    def close(self) -> None: ...


@dataclass
class OneByOne:
    workers: Workers
    room: int = 1

    def start(self, run: Run) -> None:
        self._run = run

    def ended(self) -> list[tuple[Run, Outcome]]:
        return [(self._run, _perform(self._run, lambda screen: self.workers))]

    def close(self) -> None:
        pass


class _Actor:
    def __init__(self, slots: Slots) -> None:
        self._slot = Slot(slots)

    def perform(self, run: Run) -> Outcome:
        return _perform(run, self._slot.workers)


class SideBySide:
    def __init__(self, session: Session, slots: Slots) -> None:
        session.switchboard()
        import ray

        self.room, self._slots = slots.count, slots
        self._kind: Any = ray.remote(num_cpus=slots.cpus, num_gpus=slots.gpus)(_Actor)
        self._idle: list[Any] = []
        self._losses = Counter[Any]()
        self._busy: dict[Any, tuple[Any, Run]] = {}

    def start(self, run: Run) -> None:
        actor = self._idle.pop() if self._idle else self._kind.remote(self._slots)
        self._busy[actor.perform.remote(run)] = actor, run

    def ended(self) -> list[tuple[Run, Outcome]]:
        import ray

        outcomes = []
        for call in ray.wait(list(self._busy), timeout=POLL_SECONDS)[0]:
            try:
                outcome = ray.get(call)
            except ray.exceptions.RayError:
                outcome = Outcome("Its process died. Lack of memory is the usual cause.", traceback.format_exc())
                if self._try_again(call):
                    continue
            actor, run = self._busy.pop(call)
            if outcome.error:
                ray.kill(actor)  # a failure can leave a GPU or a process group unusable
            else:
                self._idle.append(actor)
            outcomes.append((run, outcome))
        return outcomes

    def _try_again(self, call: Any) -> bool:
        """A run whose process has died goes on, unless that keeps happening at one checkpoint."""
        import ray

        while self._idle:  # they may have died with it
            ray.kill(self._idle.pop())
        run = self._busy[call][1]
        self._losses[key := (run, *map(str, (run.folder.root / "checkpoints").children()))] += 1
        if self._losses[key] > self._slots.settings.max_restarts:
            return False
        traceback.print_exc()
        del self._busy[call]
        self.start(run)
        return True

    def close(self) -> None:
        import ray

        for actor in [*self._idle, *(actor for actor, _ in self._busy.values())]:
            ray.kill(actor)
