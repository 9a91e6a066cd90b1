"""Spaces, samplers, ASHA and budgets, with formulas in place of training."""

import dataclasses
import functools
import itertools
import json
import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import search_efficiency
from cluster import load_recipe
from cluster.config.recipes import built_in_recipes, experiment_in, recipe_layers
from cluster.config.settings import ClusterSettings
from cluster.runtime.console import Screen
from cluster.runtime.scheduling.scheduler import run_in_process
from cluster.runtime.session import Session
from cluster.runtime.workers import Workers
from cluster.search.dimensions import Range, Simplex
from cluster.search.plan import load_plan
from cluster.search.strategy import Measurement, Strategy, rung_steps
from data_pipeline import InputError

RATE = "search.space.train.learning_rate"
ONLY_RATE = ["search.space=null", RATE + "={log: [1e-5, 1e-1]}"]
ONE_CHOICE = ["search.space=null", "search.space.train.patience={choice: [2]}"]


plan_of = functools.cache(lambda *overrides: load_plan("demo/search", overrides))


def strategy_of(*overrides, rungs=1, stored=(), **settings):
    plan = plan_of(*overrides)
    plan = dataclasses.replace(plan, settings=dataclasses.replace(plan.settings, **settings))
    return Strategy(plan.sampler(), plan.space.own, rungs, stored)


def finish(strategy, objective=lambda trial, rung: 0.0):
    def task(trial, workers):
        for rung in range(len(trial["curve"]), strategy.rungs):
            yield Measurement(rung + 1, objective(trial, rung), rung + 1 == strategy.rungs)

    with Screen() as screen:
        run_in_process(strategy, task, Workers(Session(ClusterSettings()), screen), lambda: None)
    return strategy.trials


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("search.space.train.learning_rat={log: [1, 2]}", "unknown key train.learning_rat. Did you mean train.le"),
        ("search.space.model.weights={simplex: [translation, valid]}", "unknown key model.weights.valid"),
        ("search.space.model.thresholds.3={range: [1, 2]}", "unknown key model.thresholds.3"),
        (RATE + "={range: [2, 1]}", "from 2 to 1 is empty"),
        (RATE + "={range: [1, 1]}", "is empty"),
        (RATE + "={range: [1]}", "two finite numbers"),
        (RATE + "={range: [1, .inf]}", "two finite numbers"),
        (RATE + "={range: 3}", "takes a list"),
        (RATE + "={log: [0, 1]}", "must start above 0"),
        (RATE + "={range: [0, 1]}", "reaches train.learning_rate=0.0: must be above 0"),
        (RATE + "={choice: []}", "has 0 choices"),
        (RATE + "={choice: [1, 1.0]}", "twice"),
        (RATE + "={choice: [1, fast]}", "train.learning_rate"),
        (RATE + "=[1, 2]", "no dimension"),
        (RATE + "={uniform: [1, 2]}", "no dimension"),
        (RATE + "={log: [1, 2], range: [1, 2]}", "two kinds"),
        (RATE + "={log: [1, 2], least: 1}", "goes with a simplex"),
        ("search.space.train.batch_size={range: [1.5, 4]}", "whole numbers"),
        ("search.space.train.schedule={range: [1, 4]}", "takes no number"),
        ("search.space.model.weights.least=0.25", "empty range"),
        ("search.space.model.weights.least=0", "Give the simplex a `least`"),
        ("search.space.model.weights.validity={range: [0, 1]}", "sets model.weights.validity twice"),
        ("search.space.model.curriculum.levels={choice: [[4], [3]]}", "rising levels"),
        ("search.space=null", "is empty"),
        ("search.space.seed={range: [1, 4]}", "lucky seed"),
        ("search.space.data.valid_fraction={range: [0.1, 0.2]}", "different rows"),
        ("search.space.cluster.workers={range: [1, 2]}", "cannot be searched"),
        ("search.space.model.vocabulary={choice: [300, 400]}", "cannot compare tokenizers"),
        ("search.space.eval.max_new_tokens={range: [1, 4]}", "no effect on valid_loss"),
        ("search.objective=loss", "weighted by what is searched"),
        ("search.objective=test/overall", "never judged on the test split"),
        ("search.objective=overal", "no metric 'overal'. Did you mean overall"),
        ("search.objective=seconds", "does not say how good"),
        ("search.objective=round_trip_parse", "the recipe scores only"),
        ("search.confirm_metric=blue", "search.confirm_metric: there is no metric"),
        ("search.confirm_metric=valid_loss", "the test split is scored by a metric"),
        ("search.space.data.leakage={choice: [report, drop_train]}", "leaked rows"),
        ("search.space.data.columns={choice: [{source: a}]}", "different rows"),
        ("search.space.train.patiense=null", "removes nothing. Did you mean search.space.train.patience"),
        (RATE + "={range: [-1e308, 1e308]}", "two finite numbers"),
        (RATE + f"={{range: [1, {10**400}]}}", "two finite numbers"),
        ("search.confirm_seeds=1", "one seed"),
        ("search.trails=3", "Did you mean search.trials"),
        ("search.trials=0", "search.trials=0: must be at least 1"),
        ("search.sampler=bayes", "search.sampler"),
        ("model.baseline=true", "trains nothing"),
    ],
)
def test_a_search_that_cannot_work_is_refused(override, message):
    # Each dimension of the demo takes time to check, and only these overrides need one.
    needs_the_space = any(word in override for word in ("weights", "patiense"))
    with pytest.raises(InputError, match=message):
        load_plan("demo/search", [*ONE_CHOICE * (not needs_the_space), override])


def test_no_searched_key_changes_what_the_objective_means():
    with pytest.raises(InputError, match="has no joint loss to be compared by"):
        load_plan("demo/retriever", ["search.space.model.joint={choice: [true, false]}"])
    with pytest.raises(InputError, match="more tries always pass more often"):
        load_plan("demo/search", ["search.objective=lean_pass", "search.space.eval.samples={range: [1, 8]}"])


def test_next_steps_are_not_judged_by_the_perplexity_that_they_lack():
    steps = ["eval.task=next_step", RATE + "={log: [1e-4, 1e-2]}"]
    assert load_plan("demo/grounded", steps).confirm_metric == "sentence_bleu"
    with pytest.raises(InputError, match="next_step has no perplexity"):
        load_plan("demo/grounded", [*steps, "search.objective=perplexity"])


def test_a_search_of_the_first_release_on_next_steps_goes_on_only_by_the_best_of_four(tmp_path):
    def plan(objective):
        keys = ["eval.task=next_step", RATE + "={log: [1e-4, 1e-2]}", "data.version=1", "data.near_copy=null"]
        return load_plan("demo/grounded", [*keys, f"search.objective={objective}", f"output={tmp_path}"])

    recipe = plan("sentence_bleu").as_document()
    del recipe["data"]["version"], recipe["data"]["near_copy"]
    plan("sentence_bleu").folder.record_file.write_json({"format_version": 1, "recipe": recipe, "objective": {}})
    assert plan("sentence_bleu@4").stored()
    with pytest.raises(InputError, match="objective is 'sentence_bleu@4' there and 'sentence_bleu' here"):
        plan("sentence_bleu").stored()


def test_a_search_goes_on_after_its_family_has_gained_an_eval_key(tmp_path):
    plan = load_plan("demo/search", [*ONLY_RATE, "search.objective=overall", f"output={tmp_path}"])
    recipe = plan.as_document()
    del recipe["eval"]["temperature"]
    plan.folder.record_file.write_json({"format_version": 1, "recipe": recipe, "objective": {}})
    assert plan.stored()


def test_each_kind_of_recipe_goes_to_its_own_command():
    with pytest.raises(InputError, match="Run it with `proofmill search`"):
        load_recipe("demo/search")
    with pytest.raises(InputError, match="has no `search` section"):
        load_plan("demo/firma")


def test_the_shipped_searches_start_from_the_papers_values():
    names = [name for name in built_in_recipes() if experiment_in(recipe_layers(name)) == "search"]
    assert {"search/firma-loss-weights", "search/firma-curriculum", "demo/search"} <= set(names)
    plans = {name: load_plan(name) for name in names}
    assert list(plans["search/firma-loss-weights"].space.own.values()) == [0.4, 0.3, 0.15, 0.15]
    for plan in plans.values():
        assert plan.recipe(plan.space.own, plan.output) == plan.start
        for params in itertools.islice(plan.sampler().at_random(1), 2):
            plan.recipe(params, plan.output)


def test_a_space_is_the_same_nested_dotted_or_typed(tmp_path):
    forms = [
        "search: {space: {train: {learning_rate: {log: [1e-5, 0.1]}}}}",
        "search: {space: {train.learning_rate: {log: [1e-5, 0.1]}}}",
        "search.space.train.learning_rate.log: [1e-5, 0.1]",
    ]
    for form in forms:
        (file := tmp_path / "search.yaml").write_text(f"\ufeffextends: demo/firma\r\n{form}\r\n")
        assert load_plan(file).space.parameters == plan_of(*ONLY_RATE).space.parameters
    assert load_plan(file, [RATE + ".choice=[1, 2]"]).space.parameters["train.learning_rate"]["kind"] == "choice"
    assert "train.patience" not in load_plan("demo/search", ["search.space.train=null"]).space.own


def test_a_value_may_need_another_of_the_space():
    space = [
        "search.space=null",
        "search.space.model.heads={choice: [4, 5]}",
        "search.space.model.width={choice: [64, 80]}",
    ]
    assert load_plan("demo/search", space).space.own["model.heads"] == 4
    with pytest.raises(InputError, match="multiple of twice"):
        load_plan("demo/search", space[:2])


def test_a_trial_takes_list_items_sections_and_text_as_they_are():
    space = [
        "search.space=null",
        "search.space.model.thresholds.1={range: [3, 9]}",
        "search.space.model.lean={choice: [{level: parse}]}",
    ]
    plan = load_plan("demo/search", space)
    params = {"model.thresholds.1": 7, "model.lean": {"level": "parse"}, "model.prompts.system": "${seed} $x$"}
    model = plan.recipe(params, plan.output).model
    assert (model.thresholds, model.lean.level, model.prompts.system) == ([2, 7, 10], "parse", "${seed} $x$")
    assert plan.start.model.thresholds == [2, 5, 10]


def test_another_batch_size_trains_on_as_many_examples():
    plan = load_plan("demo/search", ["search.space=null", "search.space.train.batch_size={choice: [8, 32]}"])
    for size in (8, 32):
        train = plan.recipe({"train.batch_size": size}, plan.output).train
        assert train.max_steps * size == plan.start.train.max_steps * plan.start.train.batch_size


@given(st.lists(st.floats(0, 1), min_size=1, max_size=7), st.sampled_from([0, 0.01, 0.033333, 0.1]))
def test_weights_sum_to_one_and_come_back_from_their_coordinates(point, least):
    simplex = Simplex("w", [str(n) for n in range(len(point) + 1)], least)
    weights = simplex.values_at(dict(zip(simplex.keys, point, strict=False)))
    assert sum(weights.values()) == pytest.approx(1, abs=1e-9)
    assert min(weights.values()) >= least
    assert simplex.values_at(simplex.point_of(weights)) == pytest.approx(weights, abs=1e-4)


@given(st.floats(1e-9, 1e3), st.floats(1e-6, 1e3), st.floats(0, 1), st.booleans())
def test_rounding_keeps_a_value_in_its_range_and_near(low, ratio, share, log):
    dimension = Range("x", low, high := low * (1 + ratio), log, False)
    value = dimension.values_at({"x": (exact := low + share * (high - low))})["x"]
    assert low <= value <= high
    assert abs(value - exact) <= (high - low) / 100


def test_random_weights_are_uniform_on_the_simplex_and_rates_on_their_logarithm():
    plan = load_plan("demo/search", [ONLY_RATE[1], "search.space.model.weights.least=0.001"])
    drawn = list(itertools.islice(plan.sampler().at_random(0), 1000))
    for key in list(plan.space.own)[:4]:
        assert stats.kstest([params[key] for params in drawn], stats.beta(1, 3).cdf).pvalue > 0.01
    assert (
        stats.kstest(np.log10([p["train.learning_rate"] for p in drawn]), stats.uniform(-5, 4).cdf).pvalue > 0.01
    )


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_the_own_values_come_first_and_no_setting_comes_twice(sampler):
    space = [RATE + "={choice: [0.003, 1, 2]}", "search.space.train.patience={range: [1, 3]}", "train.patience=2"]
    trials = finish(strategy_of("search.space=null", *space, sampler=sampler, trials=50))
    values = [tuple(trial["params"].values()) for trial in trials]
    assert values[0] == (0.003, 2)
    assert sorted(values) == list(itertools.product([0.003, 1, 2], [1, 2, 3]))


def test_a_grid_covers_the_simplex_and_a_huge_one_is_refused():
    weights = "search.space.model.weights={simplex: [translation, round_trip, validity], least: 0.1}"
    trials = finish(strategy_of("search.space=null", weights, sampler="grid", trials=None))
    expected = {*itertools.permutations([0.8, 0.1, 0.1]), *itertools.permutations([0.45, 0.45, 0.1])}
    assert {tuple(trial["params"].values()) for trial in trials[1:]} == expected
    with pytest.raises(InputError, match="the grid has 5,000 settings or more"):
        load_plan("demo/search", ["search.sampler=grid", "search.grid_points=100"])


@pytest.mark.parametrize(("objective", "best"), [("valid_loss", 1), ("overall", 2)])
def test_nan_never_wins_even_if_it_comes_first(objective, best):
    strategy = strategy_of(*ONLY_RATE, f"search.objective={objective}", trials=4)
    trials = finish(strategy, lambda trial, rung: [math.nan, 2, 1, math.inf][int(trial["id"])])
    assert strategy.ranking()[0]["objective"] == best
    assert [trial["reason"] for trial in trials[::3]] == [
        f"The objective is {x} at step 1." for x in ("nan", "inf")
    ]


def test_asha_lets_the_best_third_go_on_and_never_stops_the_start():
    values = [9, 5, 6, 1, 2, 3, 0.5]
    trials = finish(strategy_of(*ONLY_RATE, trials=7, rungs=2), lambda trial, _: values[int(trial["id"])])
    assert [trial["steps"] for trial in trials] == [2, 2, 1, 2, 2, 1, 2]
    assert (trials[5]["status"], trials[5]["reason"]) == ("stopped", "Behind 2 of the 5 others at step 1.")
    assert rung_steps(90, plan_of(*ONLY_RATE).settings) == [10, 30, 90]


def test_a_trial_that_was_stopped_or_failed_never_wins_and_a_tie_keeps_the_start():
    def objective(trial, rung):
        if trial["id"] == "001" and rung:
            raise MemoryError("no room")
        return {"000": [2, 5], "001": [1], "002": [3], "003": [2, 5]}[trial["id"]][rung]

    strategy = strategy_of(*ONLY_RATE, trials=4, rungs=2)
    trials = finish(strategy, objective)
    assert [trial["status"] for trial in trials] == ["finished", "failed", "stopped", "finished"]
    assert (trials[1]["reason"].partition(".")[0], trials[1]["objective"]) == (
        "The machine ran out of memory",
        None,
    )
    assert [trial["id"] for trial in strategy.ranking()] == ["000", "003"]


def test_a_search_made_from_its_records_goes_on_as_an_unbroken_one():
    def objective(trial, rung):
        return abs(math.log10(trial["params"]["train.learning_rate"]) + 4) + 1 / (rung + 1)

    whole, records = strategy_of(*ONLY_RATE, trials=12, rungs=3), []
    whole.on_change = lambda: records.append(json.dumps(whole.trials))
    finish(whole, objective)
    for record in records[::5]:
        trials = json.loads(record)
        assert finish(strategy_of(*ONLY_RATE, trials=12, rungs=3, stored=trials), objective) == whole.trials


def test_time_ends_a_search_and_so_does_nothing_but_failure():
    strategy = strategy_of(*ONLY_RATE, trials=None, minutes=0.0001)
    assert [trial["status"] for trial in finish(strategy, lambda *_: time.sleep(0.02) or 1.0)] == ["finished"]
    failed = finish(strategy_of(*ONLY_RATE, trials=None, minutes=600), lambda *_: 1 / 0)
    assert len(failed) == 10
    again = finish(strategy_of(*ONLY_RATE, retry_failed=True, stored=failed))
    assert [(trial["params"], trial["status"]) for trial in again] == [
        (trial["params"], "finished") for trial in failed
    ]


@pytest.mark.slow
def test_tpe_with_asha_needs_under_half_the_steps_of_random_search():
    steps = search_efficiency.medians(["TPE with ASHA", "random"])
    assert steps["TPE with ASHA"] <= steps["random"] / 2 < math.inf
