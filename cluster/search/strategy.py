"""Which trial starts next and which goes on: the budgets, ASHA, and the winner. It knows no Ray and no model."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cluster.search.sampling import Sampler
from cluster.search.settings import DEFAULT_TRIALS, MOST_TRIALS, SearchSettings
from evaluators.reports.search.document import Params, Point, Trial

# If so many have failed and none was measured, the cause is not in their values.
HOPELESS_FAILURES = 10


@dataclass(frozen=True)
class Measurement:
    """What a trial reports at a rung, or at its end if that comes first."""

    steps: int
    objective: float
    finished: bool
    seconds: float = 0.0
    """Since its last report."""


def rung_steps(length: int, settings: SearchSettings) -> list[int]:
    return sorted({max(1, round(length / settings.reduction**index)) for index in range(settings.rungs)})


def _new_trial(name: str, params: Params) -> Trial:
    return Trial(
        id=name, params=params, status="running", objective=None, steps=0, seconds=0.0, reason=None, curve=[]
    )


class Strategy:
    """A search's `Queue`. All its state is `trials` and `seconds`, so it can be made again from stored records."""

    def __init__(
        self, sampler: Sampler, own: Params, rungs: int, trials: Sequence[Trial] = (), seconds: float = 0.0
    ) -> None:
        self.sampler, self.settings, self.own, self.rungs = sampler, sampler.settings, own, rungs
        self.on_change: Callable[[], object] = lambda: None
        retry = self.settings.retry_failed
        self.trials = [
            _new_trial(trial["id"], trial["params"]) if retry and trial["status"] == "failed" else trial
            for trial in trials
        ]
        self._unfinished = self.with_status("running")
        self._earlier_seconds, self._started, self._ended = seconds, math.inf, math.inf
        self.exhausted = False

    @property
    def seconds(self) -> float:
        """Spent on trials, over all launches."""
        return self._earlier_seconds + max(0.0, min(time.monotonic(), self._ended) - self._started)

    def stop_clock(self) -> None:
        self._ended = time.monotonic()

    @property
    def most_trials(self) -> int | None:
        has_end = self.settings.minutes or self.sampler.grid
        return self.settings.trials or (None if has_end else DEFAULT_TRIALS)

    def with_status(self, status: str) -> list[Trial]:
        return [trial for trial in self.trials if trial["status"] == status]

    def _next_values(self) -> Params | None:
        if not self.trials:
            return self.own
        out_of_time = self.seconds >= 60 * (self.settings.minutes or math.inf)
        measured = any(trial["curve"] for trial in self.trials)
        hopeless = not measured and len(self.with_status("failed")) >= HOPELESS_FAILURES
        if out_of_time or hopeless or self.exhausted or len(self.trials) >= (self.most_trials or MOST_TRIALS):
            return None
        params = self.sampler.propose(self.trials)
        self.exhausted = params is None
        return params

    def has_work(self) -> bool:
        return bool(self._unfinished) or self._next_values() is not None

    def next_job(self) -> Trial | None:
        """A trial that an earlier launch left unfinished, or else a new one. None once the budget is spent."""
        self._started = min(self._started, time.monotonic())
        if self._unfinished:
            return self._unfinished.pop(0)
        if (params := self._next_values()) is None:
            return None
        self.trials.append(trial := _new_trial(f"{len(self.trials):03d}", params))
        self.on_change()
        return trial

    def progress(self, trial: Trial) -> int:
        return len(trial["curve"])

    def fail(self, trial: Trial, reason: str) -> None:
        trial["status"], trial["objective"], trial["reason"] = "failed", None, reason
        self.on_change()

    def record(self, trial: Trial, found: Measurement) -> bool:
        """Returns whether the trial goes on."""
        trial["steps"], trial["seconds"] = found.steps, round(trial["seconds"] + found.seconds, 2)
        if not math.isfinite(found.objective):
            self.fail(trial, f"The objective is {found.objective} at step {found.steps:,}.")
            return False
        trial["objective"], rung = found.objective, len(trial["curve"])
        # One that has converged early has this model at every later rung.
        reached = range(rung, self.rungs if found.finished else rung + 1)
        trial["curve"] += [Point(rung=index, steps=found.steps, objective=found.objective) for index in reached]
        if found.finished:
            trial["status"] = "finished"
        elif trial is not self.trials[0]:  # the recipe's own values are the baseline, and are never stopped
            self._stop_if_poor(trial, rung)
        self.on_change()
        return trial["status"] == "running"

    def _cost(self, point: Point) -> float:
        return point["objective"] if self.sampler.lower_is_better else -point["objective"]

    def _stop_if_poor(self, trial: Trial, rung: int) -> None:
        """ASHA in its stopping form. A trial that failed later sets no bar: it could stop all that can finish."""
        curves = [other["curve"] for other in self.trials if other["status"] != "failed"]
        costs = [self._cost(curve[rung]) for curve in curves if len(curve) > rung]
        ahead = sum(cost < self._cost(trial["curve"][rung]) for cost in costs)
        if ahead >= math.ceil(len(costs) / self.settings.reduction):
            trial["status"] = "stopped"
            trial["reason"] = f"Behind {ahead} of the {len(costs) - 1} others at step {trial['steps']:,}."

    def ranking(self) -> list[Trial]:
        """The finished trials, best first. Of equals the earlier wins, so a tie leaves the recipe as it is."""
        return sorted(self.with_status("finished"), key=lambda trial: self._cost(trial["curve"][-1]))
