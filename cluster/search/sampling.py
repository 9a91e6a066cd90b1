"""The next trial's values: a function of the trials so far, so a search that goes on needs no saved sampler."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import optuna
from optuna.trial import TrialState

from cluster.search.dimensions import Dimension
from cluster.search.settings import MOST_TRIALS, SearchSettings
from data_pipeline.core.errors import InputError
from data_pipeline.core.hashing import digest
from evaluators.reports.search.document import Params, Trial

# TPE may keep proposing a setting that was tried. Random ones follow, and if they all repeat the space is spent.
TPE_TRIES, RANDOM_TRIES = 5, 2000


def _merged(parts: Sequence[Params]) -> Params:
    return {key: value for part in parts for key, value in part.items()}


class Sampler:
    def __init__(self, dimensions: Sequence[Dimension], settings: SearchSettings, lower_is_better: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.dimensions, self.settings, self.lower_is_better = dimensions, settings, lower_is_better
        self._coordinates = _merged([dimension.coordinates() for dimension in dimensions])
        self.grid = self._grid() if settings.sampler == "grid" else []

    def _grid(self) -> list[Params]:
        """Shuffled, so that a budget that ends first has not tried one corner alone."""
        points = self.settings.grid_points
        axes = [list(itertools.islice(dimension.grid(points), MOST_TRIALS)) for dimension in self.dimensions]
        if math.prod(map(len, axes)) >= MOST_TRIALS:
            raise InputError(
                f"search.sampler=grid: the grid has {MOST_TRIALS:,} settings or more. "
                "Lower search.grid_points, or use tpe or random."
            )
        cells = list(map(_merged, itertools.product(*axes)))
        return [cells[index] for index in np.random.default_rng(self.settings.seed).permutation(len(cells))]

    def propose(self, trials: Sequence[Trial]) -> Params | None:
        """Values that no trial has had, or None if there are none left."""
        candidates = self.grid or self._drawn(trials)
        tried = {digest(trial["params"]) for trial in trials}
        # The first trial's values come from the recipe, where a choice's 1 may have become 1.0.
        own = trials[0]["params"] if trials else None
        return next((params for params in candidates if params != own and digest(params) not in tried), None)

    def at_random(self, seed: int) -> Iterator[Params]:
        return self._asked(optuna.create_study(sampler=optuna.samplers.RandomSampler(seed)))

    def _drawn(self, trials: Sequence[Trial]) -> Iterator[Params]:
        seed = int(np.random.SeedSequence([self.settings.seed, len(trials)]).generate_state(1)[0])
        if self.settings.sampler == "tpe":
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=self.settings.random_trials)
            study = optuna.create_study(
                sampler=sampler, direction="minimize" if self.lower_is_better else "maximize"
            )
            study.add_trials(filter(None, map(self._as_evidence, trials)))
            yield from itertools.islice(self._asked(study), TPE_TRIES)
        yield from itertools.islice(self.at_random(seed), RANDOM_TRIES)

    def _asked(self, study: optuna.Study) -> Iterator[Params]:
        while True:
            point = study.ask(self._coordinates).params
            yield _merged([dimension.values_at(point) for dimension in self.dimensions])

    def _as_evidence(self, trial: Trial) -> optuna.trial.FrozenTrial | None:
        points = [dimension.point_of(trial["params"]) for dimension in self.dimensions]
        if None in points:
            return None  # the recipe's own values need not be in the space
        # TPE ranks pruned trials by how far they came, and one with no measurement last: so it avoids failures.
        state = {"finished": TrialState.COMPLETE, "running": TrialState.RUNNING}.get(trial["status"])
        curve = [] if trial["status"] == "failed" else trial["curve"]
        return optuna.trial.create_trial(
            state=TrialState.PRUNED if state is None else state,
            value=trial["objective"] if trial["status"] == "finished" else None,
            params=_merged([point or {} for point in points]),
            distributions=self._coordinates,
            intermediate_values={point["rung"]: point["objective"] for point in curve},
        )
