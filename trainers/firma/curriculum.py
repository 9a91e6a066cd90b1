"""Algorithm 1: which rows each level's phase takes, and whether a replay follows it.

Both follow from the `TrainingState` alone, so a resumed run chooses as an unbroken one does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from data_pipeline.core.errors import InputError
from data_pipeline.core.shards import Indices, Shards
from trainers.contract.phase import Selection, TrainingState
from trainers.firma.settings import LEVELS, WATCHED, Curriculum

# The last level may spend all the epochs. Its replay can still add this share to the steps taken.
LAST_REPLAY_SHARE = 0.1


def _steps_left(state: TrainingState) -> int:
    """`train.epochs` bounds the whole course, so that it trains no longer than a model with no curriculum."""
    settings = state.settings
    by_epochs = (settings.epochs or math.inf) * math.ceil(len(state.train) / settings.batch_size)
    return max(0, int(min(settings.max_steps, by_epochs)) - state.steps_taken)


def fitting(valid: Shards, positions: Indices) -> Indices:
    kept: Indices = positions[valid.numbers("fits")[positions] > 0]
    if not len(kept):
        raise InputError("No validation pair fits model.window, so no model could be chosen.")
    return kept


def phase_name(level: int) -> str:
    return f"level-{level}"


@dataclass(frozen=True)
class Course:
    levels: Sequence[int]
    """The highest level of each phase."""
    settings: Curriculum

    def _sizes(self, state: TrainingState) -> dict[int, int]:
        """How many rows each phase has, for those that bring new ones."""
        levels = state.train.numbers("level")
        sizes = [int((levels <= level).sum()) for level in self.levels]
        steps = zip(self.levels, [0, *sizes], sizes, strict=False)
        return {level: size for level, before, size in steps if size > before}

    def _valid(self, level: int, state: TrainingState) -> Indices:
        positions = fitting(state.valid, state.valid_positions)
        taught = positions[state.valid.numbers("level")[positions] <= level]
        return taught if len(taught) and level < max(self._sizes(state)) else positions

    def lesson(self, level: int, state: TrainingState) -> Selection | None:
        """All rows up to `level`. The steps that are left are shared among the phases to come, by their sizes."""
        sizes = self._sizes(state)
        if level not in sizes:
            return None
        steps = _steps_left(state) * sizes[level] // sum(size for later, size in sizes.items() if later >= level)
        return Selection(np.flatnonzero(state.train.numbers("level") <= level), self._valid(level, state), steps)

    def fallen_back(self, level: int, state: TrainingState) -> list[int]:
        """The levels, taught before this phase, whose validation loss is now above its lowest."""
        if (now := state.results.get(phase_name(level))) is None:
            return []
        lowest: dict[int, float] = {}
        for earlier in self.levels[: self.levels.index(level)]:
            for name in (phase_name(earlier), f"{phase_name(earlier)}-replay"):
                for taught in LEVELS[:earlier]:
                    if (loss := state.results.get(name, {}).get(WATCHED[taught])) is not None:
                        lowest[taught] = min(loss, lowest.get(taught, loss))
        limit = 1 + self.settings.tolerance
        return [taught for taught, loss in lowest.items() if (now.get(WATCHED[taught]) or 0) > limit * loss]

    def replay(self, level: int, state: TrainingState) -> Selection | None:
        """The rows of those levels, filled up with a sample of the phase's others."""
        levels = state.train.numbers("level")
        has_fallen = np.isin(levels, self.fallen_back(level, state))
        if not has_fallen.any():
            return None
        buffer, others = np.flatnonzero(has_fallen), np.flatnonzero(~has_fallen & (levels <= level))
        wanted = round(len(buffer) * (1 / self.settings.replay_share - 1))
        rows = np.concatenate([buffer, np.random.default_rng(state.seed).permutation(others)[:wanted]])
        to_come = sum(size for later, size in self._sizes(state).items() if later > level)
        steps = _steps_left(state) * len(rows) // (len(rows) + to_come)
        if not to_come:
            steps = max(steps, math.ceil(LAST_REPLAY_SHARE * state.steps_taken))
        return Selection(np.sort(rows), self._valid(level, state), steps)
