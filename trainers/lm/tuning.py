"""The rate, the length of training and how often it validates, for a recipe that leaves them at null."""

import math
from collections.abc import Callable

from trainers.contract.settings import TrainSettings
from trainers.lm.settings import UNLIMITED_STEPS, LmSettings
from trainers.modeling.names import SCRATCH

# With Adam, the best rate falls as the hidden size grows. At a size of 4,096 these give usual rates for
# 7B models: 3e-4 for an adapter and 2e-5 for all weights.
RATE_TIMES_WIDTH = {"adapter": 1.2, "whole": 0.08, SCRATCH: 0.2}
# The layers of a very narrow model do not get that much steadier.
MOST_RATE = 3e-3
MOST_EPOCHS = {"adapter": 5, "whole": 3, SCRATCH: 30}
VALIDATIONS, MOST_STEPS_UNVALIDATED = 5, 500


def has_length(train: TrainSettings) -> bool:
    return train.epochs is not None or train.max_steps != UNLIMITED_STEPS


def chosen(settings: LmSettings, train: TrainSettings, rows: int, width: Callable[[], int]) -> dict[str, float]:
    kind = SCRATCH if settings.name == SCRATCH else "adapter" if settings.has_adapter() else "whole"
    found: dict[str, float] = {}
    if train.learning_rate is None:
        found["learning_rate"] = float(f"{min(RATE_TIMES_WIDTH[kind] / width(), MOST_RATE):.2g}")
    epoch, epochs = math.ceil(rows / train.batch_size), train.epochs
    if not has_length(train):
        found["epochs"] = epochs = min(max(round(settings.target_steps / epoch), 1), MOST_EPOCHS[kind])
    if train.validate_every is None and train.validate_epochs == 1:
        steps = min(train.max_steps, epochs * epoch) if epochs else train.max_steps
        # A small file is soon learnt by heart, so the best model is looked for after each epoch at least.
        found["validate_every"] = min(math.ceil(steps / VALIDATIONS), epoch, MOST_STEPS_UNVALIDATED)
    return found
