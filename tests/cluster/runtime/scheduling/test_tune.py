"""Which jobs Tune is handed. Whole searches and studies on it are tested beside those."""

from ray.tune.search import Searcher

from cluster.runtime.scheduling.tune import JobSource
from cluster.search.plan import load_plan
from cluster.search.strategy import Measurement, Strategy


def test_a_lost_job_is_run_again_until_it_has_been_lost_too_often_at_one_point():
    plan = load_plan(
        "demo/search", ["search.space=null", "search.space.train.patience={choice: [2]}", "search.trials=1"]
    )
    source = JobSource(strategy := Strategy(plan.sampler(), plan.space.own, rungs=2), max_restarts=1)
    trial = source.suggest("first")["boxed"].job
    assert source.suggest("other") is None  # the queue is not done while a job is running
    source.on_trial_complete("first", error=True)
    assert source.suggest("second")["boxed"].job is trial
    strategy.record(trial, Measurement(1, 0.0, False))
    source.on_trial_complete("second", error=True)
    assert source.suggest("third")["boxed"].job is trial
    source.on_trial_complete("third", error=True)
    assert (trial["status"], source.suggest("last")) == ("failed", Searcher.FINISHED)
    assert "Its process died" in trial["reason"]
