"""Which trial starts next and which goes on: the budgets, ASHA, and the winner. It knows no Ray and no model."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence

from cluster.search.dimensions import Params
from cluster.search.records import Measurement, Point, Trial
from cluster.search.sampling import Sampler
from cluster.search.settings import DEFAULT_TRIALS, MOST_TRIALS, SearchSettings

# If so many have failed and none was measured, the cause is not in their values.
HOPELESS_FAILURES = 10


def rung_steps(length: int, settings: SearchSettings) -> list[int]:
    return sorted({max(1, round(length / settings.reduction**index)) for index in range(settings.rungs)})


class Strategy:
    """All its state is `trials` and `seconds`, so one made from stored records goes on as the old one would."""

    def __init__(
        self, sampler: Sampler, own: Params, rungs: int, trials: Sequence[Trial] = (), seconds: float = 0.0
    ) -> None:
        self.sampler, self.settings, self.own, self.rungs = sampler, sampler.settings, own, rungs
        self.on_change: Callable[[], object] = lambda: None
        self.trials = [
            Trial(trial.id, trial.params) if trial.status == "failed" and self.settings.retry_failed else trial
            for trial in trials
        ]
        self._unfinished = [trial for trial in self.trials if trial.status == "running"]
        self._earlier_seconds, self._started, self._ended = seconds, math.inf, math.inf
        self.exhausted, self._losses = False, Counter[tuple[str, int]]()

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

    def is_hopeless(self) -> bool:
        failed = sum(trial.status == "failed" for trial in self.trials)
        return failed >= HOPELESS_FAILURES and not any(trial.curve for trial in self.trials)

    def _next_values(self) -> Params | None:
        if not self.trials:
            return self.own
        out_of_time = self.seconds >= 60 * (self.settings.minutes or math.inf)
        if out_of_time or len(self.trials) >= (self.most_trials or MOST_TRIALS) or self.is_hopeless():
            return None
        params = self.sampler.propose(self.trials)
        self.exhausted = params is None
        return params

    def has_work(self) -> bool:
        return bool(self._unfinished) or self._next_values() is not None

    def start(self) -> Trial | None:
        """A trial that an earlier launch left unfinished, or else a new one. None once the budget is spent."""
        self._started = min(self._started, time.monotonic())
        if self._unfinished:
            return self._unfinished.pop(0)
        if (params := self._next_values()) is None:
            return None
        self.trials.append(trial := Trial(f"{len(self.trials):03d}", params))
        self.on_change()
        return trial

    def fail(self, trial: Trial, reason: str) -> None:
        trial.status, trial.objective, trial.reason = "failed", None, reason
        self.on_change()

    def lose(self, trial: Trial, max_restarts: int) -> None:
        """Its process has died. It goes on from its checkpoint, unless that keeps happening at one rung."""
        self._losses[key := (trial.id, len(trial.curve))] += 1
        if self._losses[key] > max_restarts:
            self.fail(trial, "Its process died, most often for lack of memory. See proofmill.log.")
        else:
            self._unfinished.append(trial)

    def hear(self, trial: Trial, found: Measurement) -> bool:
        """Record a measurement. Returns whether the trial goes on."""
        rung, trial.steps, trial.seconds = len(trial.curve), found.steps, round(trial.seconds + found.seconds, 2)
        if not math.isfinite(found.objective):
            self.fail(trial, f"The objective is {found.objective} at step {found.steps:,}.")
            return False
        trial.objective = found.objective
        # One that has converged early has this model at every later rung.
        reached = range(rung, self.rungs if found.finished else rung + 1)
        trial.curve += [Point(index, found.steps, found.objective) for index in reached]
        if found.finished:
            trial.status = "finished"
        elif trial is not self.trials[0]:  # the recipe's own values are the yardstick, and are never stopped
            self._stop_if_poor(trial, rung)
        self.on_change()
        return trial.status == "running"

    def _merit(self, objective: float | None) -> float:
        assert objective is not None
        return -objective if self.sampler.lower_is_better else objective

    def _stop_if_poor(self, trial: Trial, rung: int) -> None:
        """ASHA in its stopping form. A trial that failed later sets no bar: it could stop all that can finish."""
        rivals = [other.curve[rung] for other in self.trials if other.status != "failed" and other.curve[rung:]]
        ahead = sum(self._merit(point.objective) > self._merit(trial.objective) for point in rivals)
        if ahead >= math.ceil(len(rivals) / self.settings.reduction):
            trial.status = "stopped"
            trial.reason = f"Behind {ahead} of the {len(rivals) - 1} others at step {trial.steps:,}."

    def ranking(self) -> list[Trial]:
        """The finished trials, best first. Of equals the earlier wins, so a tie leaves the recipe as it is."""
        finished = [trial for trial in self.trials if trial.status == "finished"]
        return sorted(finished, key=lambda trial: -self._merit(trial.objective))
