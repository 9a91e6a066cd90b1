"""A queue and its task in the shapes that Ray Tune asks for. Tune calls each job a trial."""

import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from cluster.runtime.scheduling.actor import SlotActor
from cluster.runtime.scheduling.queue import TICK_SECONDS, Job, Queue, Report, Task
from cluster.runtime.scheduling.slots import Slots
from cluster.runtime.session import environment

ENVIRONMENT = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # a searched path may be relative
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune would take Ctrl-C for itself, and return as if it were done
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # its own state is never read
    "TUNE_MAX_LEN_IDENTIFIER": "8",
}


@dataclass(repr=False)
class _Boxed:
    """Keeps a user's values out of the names that Tune makes of a configuration."""

    job: Any


class _NeverRestored:
    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its parts into a scratch folder. A search or study resumes from its own folder alone."""
        return {}


class JobSource(_NeverRestored, Searcher):
    """Hands out the queue's jobs, again if their process has died, and passes their reports on."""

    def __init__(self, queue: Queue[Any, Any], max_restarts: int) -> None:
        super().__init__()
        self._queue, self._max_restarts = queue, max_restarts
        self._running: dict[str, Any] = {}
        self._lost, self._losses = deque[Any](), Counter[Any]()

    def suggest(self, trial_id: str) -> Any:
        job = self._lost.popleft() if self._lost else self._queue.next_job()
        if job is None:
            return None if self._running else Searcher.FINISHED
        self._running[trial_id] = job
        return {"boxed": _Boxed(job)}

    def stops(self, trial_id: str, result: Mapping[str, Any]) -> bool:
        if "failure" in result:
            self._queue.fail(self._running.pop(trial_id), result["failure"])
        elif not self._queue.record(self._running[trial_id], result["report"]):
            del self._running[trial_id]
            return True
        return False

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if (job := self._running.pop(trial_id, None)) is None:
            return
        self._losses[key := (id(job), self._queue.progress(job))] += 1
        if self._losses[key] > self._max_restarts:
            self._queue.fail(job, "Its process died, most often for lack of memory. See proofmill.log.")
        else:
            self._lost.append(job)

    def save(self, checkpoint_path: str) -> None:
        pass


class _Ticks(_NeverRestored, tune.Callback):
    def __init__(self, on_tick: Callable[[], None]) -> None:
        self._on_tick, self._last = on_tick, 0.0
        self.trials: list[Any] = []

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self.trials = trials
        if time.monotonic() - self._last >= TICK_SECONDS:
            self._on_tick()
            self._last = time.monotonic()


def run_on_tune(
    queue: Queue[Job, Report], task: Task[Job, Report], slots: Slots, on_tick: Callable[[], None]
) -> None:
    """Ray must be running."""
    # A placement group cannot be empty, so the actor that only starts Ray Train reserves a little memory.
    bundle: dict[str, float] = slots.placement.bundle if slots.holds_worker else {"memory": 1 << 20}
    trainable = tune.with_parameters(SlotActor, task=task, slots=slots)
    source, ticks = JobSource(queue, slots.settings.max_restarts), _Ticks(on_tick)
    variables = ENVIRONMENT | {"TUNE_MAX_PENDING_TRIALS_PG": str(slots.count)}  # or slots start one by one
    with tempfile.TemporaryDirectory(None, "proofmill-", None, True) as scratch, environment(variables):
        tuner = tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([bundle])),
            tune_config=tune.TuneConfig(
                search_alg=source, num_samples=-1, max_concurrent_trials=slots.count, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                name="jobs",
                storage_path=scratch,
                verbose=0,
                stop=source.stops,
                callbacks=[ticks],
                # Tune's own checkpoint would fail, and cost every finished job its actor.
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except (KeyboardInterrupt, SystemExit):  # Tune would leave its actors running
            for actor in filter(None, (trial.temporary_state.ray_actor for trial in ticks.trials)):
                ray.kill(actor)
            raise
