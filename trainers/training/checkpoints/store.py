"""A run's checkpoints: writing one in the background, pruning, and finding the one to resume from."""

import functools
import re
import threading
import uuid
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import asdict

from data_pipeline.core.errors import InputError, RunError
from data_pipeline.core.storage import PARALLEL_REQUESTS, Location
from trainers.training.checkpoints.engine_state import MOMENTS, EngineState
from trainers.training.checkpoints.marker import FORMAT, Damaged, Position, State, read_state, write_state
from trainers.training.checkpoints.reader import Checkpoint
from trainers.training.checkpoints.shares import BUFFER, WEIGHT, Piece, Share, header_of, share_name, write_share
from trainers.training.checkpoints.snapshot import Snapshot, room_for_a_copy
from trainers.training.engine import Engine
from trainers.training.group import Group

FIRST_PAUSE, LONGEST_PAUSE = 0.02, 1.0
"""Seconds between worker 0's looks for the others' shares."""


class _Saving:
    """One checkpoint on its way, in a thread that takes no part in any collective.

    Each worker writes its share. Worker 0 then watches the folder, and writes the marker once all are there.
    """

    def __init__(
        self, store: "Checkpoints", engine: Engine, position: Position, before_marker: Callable[[], None]
    ) -> None:
        self.step, self.reported, self.no_more_shares = position.step, False, threading.Event()
        self._store, self._folder = store, store.at(position.step)
        pieces, shapes = EngineState(engine).to_save(position.trained)
        self._state: State = {"format": FORMAT, "files": {}, "position": asdict(position), "shapes": shapes}
        self._snapshot = Snapshot(engine.group.device, store.room)
        self.hook = engine.adam.register_step_pre_hook(self._hold_back_update)
        thread = ThreadPoolExecutor(1, "checkpoint")
        self.written = thread.submit(self._write, pieces)
        self.done: Future[None] = thread.submit(self._mark, before_marker) if store.group.leads else self.written
        thread.shutdown(wait=False)

    def _hold_back_update(self, *_: object) -> None:
        self._snapshot.released.wait()

    def _write(self, pieces: list[Piece]) -> None:
        try:
            with (self._folder / share_name(self._store.group.rank)).writing() as draft:
                write_share(draft, header_of(pieces, self._store.launch), self._snapshot.chunks(pieces))
        finally:
            self._snapshot.released.set()

    def _seal(self, name: str) -> dict[str, int] | None:
        with suppress(FileNotFoundError, Damaged), closing(Share(self._folder / name, {})) as share:
            return share.seal() if share.launch == self._store.launch else None
        return None

    def _mark(self, before_marker: Callable[[], None]) -> None:
        self.written.result()
        before_marker()
        names, pause = [share_name(rank) for rank in range(self._store.group.size)], FIRST_PAUSE
        seals: dict[str, dict[str, int]] = {}
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            while True:
                is_last_look, there = self.no_more_shares.is_set(), {f.base_name for f in self._folder.listing()}
                new = [name for name in names if name in there and name not in seals]
                seals |= {name: seal for name, seal in zip(new, threads.map(self._seal, new), strict=True) if seal}
                if not (missing := [name for name in names if name not in seals]):
                    break
                if is_last_look:
                    raise RunError(f"Worker 0 does not find {self._folder / missing[0]} as it was written.")
                self.no_more_shares.wait(pause := min(2 * pause, LONGEST_PAUSE))
        write_state(self._folder, {**self._state, "files": {name: seals[name] for name in names}})
        self._store.prune(self.step)


class Checkpoints:
    """Every worker makes one, and calls `latest`, `begin` and `finish` when the others do."""

    def __init__(self, folder: Location, group: Group, keep: int) -> None:
        self.folder, self.group, self.keep = folder, group, keep
        self.launch = f"{group.from_leader(uuid.uuid4().int >> 80):x}"
        self._saving: _Saving | None = None

    @functools.cached_property
    def room(self) -> int:
        """At the first checkpoint, when what is offloaded is in place. Pinned memory is kept for the next."""
        return room_for_a_copy(self.group.device)

    def at(self, step: int) -> Location:
        return self.folder / f"step-{step:08d}"

    def _steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d+)", child.name) for child in self.folder.children())
        return sorted(int(name[1]) for name in names if name)

    def begin(self, engine: Engine, position: Position, before_marker: Callable[[], None] = lambda: None) -> None:
        """Start to save the engine as it is now. Its next update waits until that can do the checkpoint no harm.

        Worker 0 calls `before_marker` in the background, for what must be stored before the checkpoint counts.
        """
        assert self._saving is None, "finish() comes first"
        self._saving = _Saving(self, engine, position, before_marker)

    def poll(self) -> int | None:
        """Without waiting: the step of a checkpoint whose work here has ended, once. Raises what ended it."""
        saving = self._saving
        if saving is None or saving.reported or not saving.done.done():
            return None
        saving.done.result()
        saving.reported = True
        return saving.step

    def finish(self) -> int | None:
        """Wait until a begun checkpoint counts. Returns its step, unless `poll` has."""
        if (saving := self._saving) is None:
            return None
        saving.written.result()
        self.group.barrier()
        saving.no_more_shares.set()
        saving.done.result()
        self.group.barrier()
        step, self._saving = self.poll(), None
        saving.hook.remove()
        return step

    def salvage(self) -> None:
        """After a failure, when the others may not answer: keep a begun checkpoint whose shares have arrived."""
        saving, self._saving = self._saving, None
        if saving:
            saving.no_more_shares.set()
            wait([saving.done])  # it reads the engine. Its error is not the one to report
            saving.hook.remove()

    def prune(self, newest: int) -> None:
        steps, best_of = [step for step in self._steps() if step <= newest], {}
        for step in steps:
            with suppress(FileNotFoundError, Damaged):
                best_of[step] = read_state(self.at(step))["position"]["best_step"]
        recent = list(best_of)[-self.keep :]
        # Each recent one keeps its own best, in case training must fall back to it.
        for step in set(steps) - {*recent, *map(best_of.get, recent)}:
            self.at(step).remove()

    def _whole(self, step: int, kinds: Collection[str]) -> Position | None:
        """Each worker checks its part, and all come to the same answer."""
        position = None
        with suppress(FileNotFoundError, Damaged), Checkpoint(self.at(step)) as checkpoint:
            checkpoint.check(self.group.rank, self.group.size, kinds)
            position = checkpoint.position
        return position if self.group.gather([position is not None]).all() else None

    def _newest_first(self, steps: list[int]) -> Iterable[int]:
        """Worker 0's steps, on every worker."""
        remaining = [0, *steps]
        return iter(lambda: self.group.from_leader(remaining.pop() if self.group.leads else 0), 0)

    def _search(self, steps: list[int], history_steps: int) -> tuple[Position | None, str]:
        """The last position from which training can go on exactly, and what the later whole checkpoints lack."""
        lacking = ""
        for step in self._newest_first(steps):
            if position := self._whole(step, (WEIGHT, BUFFER, *MOMENTS)):
                best = position.best_step
                if step > history_steps:
                    lacking = f"history.jsonl ends at step {history_steps}, before {self.at(step).name}"
                elif best is not None and best != step and not self._whole(best, (WEIGHT, BUFFER)):
                    lacking = f"{self.at(best).name}, the best so far, is missing or damaged"
                else:
                    return position, lacking
        return None, lacking

    def latest(self, history_steps: int) -> tuple[Position | None, list[int]]:
        """Where to go on from, and the later steps that are passed over. Training will write those again."""
        steps = self._steps() if self.group.leads else []
        position, lacking = self._search(steps, self.group.from_leader(history_steps))
        if lacking and not position:
            raise InputError(
                f"Cannot go on from {self.folder}: {lacking}. Restore it, or remove that folder to start again."
            )
        passed_over = [step for step in steps if step > (position.step if position else 0)]
        for step in passed_over:
            self.at(step).remove()
        self.group.barrier()
        return position, passed_over
