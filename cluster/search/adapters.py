"""A `Strategy` and a `Climb` in the shapes that Ray Tune asks for."""

import dataclasses
import time
from collections.abc import Callable, Generator
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from cluster.runtime.slots import Slot, Slots
from cluster.search.records import Measurement, Trial
from cluster.search.strategy import Strategy
from cluster.search.tuning import Climb
from data_pipeline.core.errors import reason_of

TICK_SECONDS = 1.0


class TrialActor(tune.Trainable):
    """A step goes from one rung to the next. The actor outlives its trial, unless that raises an error."""

    def setup(self, config: dict[str, Any], *, climb: Climb, slots: Slots) -> None:  # type: ignore[override]
        self._climb, self._slot = climb, Slot(slots)
        self._measurements: Generator[Measurement, None, None] | None = None
        self._error: Exception | None = None

    def step(self) -> dict[str, Any]:
        if self._error:
            # Its reason has been heard. Now Tune is to replace the process, whose GPU may be unusable.
            raise self._error
        if self._measurements is None:
            self._measurements = self._climb(self.config["order"].trial, self._slot.workers)
        try:
            found = next(self._measurements)
        except Exception as error:
            self._error = error
            return {"failure": reason_of(error)}
        if found.finished:
            self.cleanup()
        return dataclasses.asdict(found)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def cleanup(self) -> None:
        if self._measurements:
            self._measurements.close()
        self._measurements = None


@dataclasses.dataclass(repr=False)
class _Order:
    """Keeps a user's values out of the names that Tune makes of a configuration."""

    trial: Trial


class _NeverRestored:
    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its parts into a scratch folder. A search goes on from `search.json` alone."""
        return {}


class Proposals(_NeverRestored, Searcher):
    def __init__(self, strategy: Strategy, max_restarts: int) -> None:
        super().__init__()
        self.strategy, self.max_restarts = strategy, max_restarts
        self.trials: dict[str, Trial] = {}

    def suggest(self, trial_id: str) -> Any:
        if (trial := self.strategy.start()) is None:
            return Searcher.FINISHED
        self.trials[trial_id] = trial
        return {"order": _Order(trial)}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if (trial := self.trials.pop(trial_id)).status == "running":
            self.strategy.lose(trial, self.max_restarts)

    def save(self, checkpoint_path: str) -> None:
        pass


class Rungs(_NeverRestored, FIFOScheduler):
    def __init__(self, proposals: Proposals) -> None:
        super().__init__()
        self._proposals = proposals

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        ours, strategy = self._proposals.trials[trial.trial_id], self._proposals.strategy
        if "failure" in result:
            strategy.fail(ours, result["failure"])
            return self.CONTINUE
        found = Measurement(*(result[field.name] for field in dataclasses.fields(Measurement)))
        return self.CONTINUE if strategy.hear(ours, found) else self.STOP


class Ticks(_NeverRestored, tune.Callback):
    def __init__(self, on_tick: Callable[[], None]) -> None:
        self._on_tick, self._last = on_tick, 0.0

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if time.monotonic() - self._last >= TICK_SECONDS:
            self._on_tick()
            self._last = time.monotonic()
