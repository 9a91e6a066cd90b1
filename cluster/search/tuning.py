"""Running a strategy's trials: on Ray Tune, or one after another in this process."""

import tempfile
from collections.abc import Callable, Generator
from contextlib import closing

from cluster.runtime.console import Screen
from cluster.runtime.session import environment
from cluster.runtime.slots import Slots
from cluster.runtime.workers import Workers
from cluster.search.records import Measurement, Trial
from cluster.search.strategy import Strategy
from data_pipeline.core.errors import reason_of

Climb = Callable[[Trial, Callable[[Screen], Workers]], Generator[Measurement, None, None]]
"""Trains a trial from its next rung on, with a measurement at each. It is closed to stop the trial."""

TUNE_ENVIRONMENT = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # a searched path may be relative
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune would take Ctrl-C for itself, and return as if it were done
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # its own state is never read
    "TUNE_MAX_LEN_IDENTIFIER": "8",
}


def run_here(strategy: Strategy, climb: Climb, workers: Callable[[Screen], Workers]) -> None:
    while trial := strategy.start():
        with closing(climb(trial, workers)) as measurements:
            while trial.status == "running":
                try:
                    found = next(measurements)
                except Exception as error:
                    strategy.fail(trial, reason_of(error))
                else:
                    strategy.hear(trial, found)


def run_on_tune(
    strategy: Strategy, climb: Climb, slots: Slots, on_tick: Callable[[], None] = lambda: None
) -> None:
    """Ray must be running."""
    from ray import tune

    from cluster.search.adapters import Proposals, Rungs, Ticks, TrialActor

    # A placement group cannot be empty, so the actor that only starts Ray Train reserves a little memory.
    bundle: dict[str, float] = (
        {"CPU": slots.cpus, "GPU": slots.gpus} if slots.holds_worker else {"memory": 1 << 20}
    )
    trainable = tune.with_parameters(TrialActor, climb=climb, slots=slots)
    proposals = Proposals(strategy, slots.settings.max_restarts)
    with tempfile.TemporaryDirectory(None, "proofmill-", None, True) as scratch, environment(TUNE_ENVIRONMENT):
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([bundle])),
            tune_config=tune.TuneConfig(
                search_alg=proposals,
                scheduler=Rungs(proposals),
                num_samples=-1,
                max_concurrent_trials=slots.count,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                name="search",
                storage_path=scratch,
                verbose=0,
                callbacks=[Ticks(on_tick)],
                # Tune's own checkpoint would fail, and cost every finished trial its actor.
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
