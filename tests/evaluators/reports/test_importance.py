"""The expected shares are total Sobol indices, worked out by hand."""

import itertools
import math

import numpy as np
import optuna
import pytest

from evaluators.reports.search.importance import comparable, importance, position
from tests.support.data.searches import PARAMETERS, WEIGHTS, draw, ranges, trial


def sampled(function, parameters, count, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    drawn = [draw(parameters, rng) for _ in range(count)]
    return [trial(n, params, [function(params) + noise * rng.normal()]) for n, params in enumerate(drawn)]


def shares(parameters, within, **expected):
    return pytest.approx(dict.fromkeys(parameters, 0) | expected, abs=within)


def slope(p):
    return 2 * p["x0"] + p["x1"]


@pytest.mark.parametrize("lower_is_better", [True, False])
def test_shares_go_with_the_squares_of_the_slopes(lower_is_better):
    found = importance(ranges(5), sampled(slope, ranges(5), 60, noise=0.1), lower_is_better)
    assert found == shares(ranges(5), 0.06, x0=0.8, x1=0.2)
    assert (sum(found.values()), list(found)[:2]) == (pytest.approx(1), ["x0", "x1"])


def test_two_parameters_that_act_only_together():
    trials = sampled(lambda p: (p["x0"] - 0.5) * (p["x1"] - 0.5), ranges(4), 60)
    assert importance(ranges(4), trials, True) == shares(ranges(4), 0.06, x0=0.5, x1=0.5)


def test_a_log_range_and_a_choice_among_lists():
    rate, levels = "train.learning_rate", "model.curriculum.levels"
    trials = sampled(lambda p: math.log10(p[rate]) + (p[levels] == [1, 4]), PARAMETERS, 80)
    variances = {rate: 3**2 / 12, levels: 1 / 3 * 2 / 3}
    expected = {key: variance / sum(variances.values()) for key, variance in variances.items()}
    assert importance(PARAMETERS, trials, True) == shares(PARAMETERS, 0.05, **expected)


def test_a_simplex_has_its_effect_once_and_its_parts_share_it():
    """A weight has variance 1/18, as has x0 * sqrt(2/3). Another weight moves it by E[U(0,1)²] = 1/3 as much."""
    parameters = {key: PARAMETERS[key] for key in WEIGHTS} | ranges(1)
    trials = sampled(lambda p: p[WEIGHTS[0]] + math.sqrt(2 / 3) * p["x0"], parameters, 100)
    expected = dict(zip(parameters, (0.3, 0.1, 0.1, 0.5), strict=True))
    assert importance(parameters, trials, True) == pytest.approx(expected, abs=0.05)


def test_a_grid():
    points = itertools.product((0.0, 0.5, 1.0), repeat=3)
    trials = [trial(n, p, [slope(p)]) for n, p in enumerate(dict(zip(ranges(3), x, strict=True)) for x in points)]
    assert importance(ranges(3), trials, True) == shares(ranges(3), 0.05, x0=0.8, x1=0.2)


def test_a_sampler_that_crowds_the_best_region():
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for seed in range(3):
        study, rng = (
            optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)),
            np.random.default_rng(seed),
        )
        trials = []
        for number in range(40):
            asked = study.ask()
            p = {key: asked.suggest_float(key, 0, 1) for key in ranges(4)}
            study.tell(asked, value := 2 * (p["x0"] - 0.3) ** 2 + (p["x1"] - 0.3) ** 2 + 0.02 * rng.normal())
            trials.append(trial(number, p, [value]))
        assert importance(ranges(4), trials, True) == shares(ranges(4), 0.2, x0=0.8, x1=0.2)


def test_who_was_stopped_does_not_count():
    """Here x2 alone decides who goes on, and later rungs have far lower losses."""
    trials = [
        trial(n, t["params"], [t["objective"], -50, -100] if t["params"]["x2"] > 0.5 else [t["objective"]])
        for n, t in enumerate(sampled(slope, ranges(3), 50))
    ]
    assert importance(ranges(3), trials, True) == shares(ranges(3), 0.06, x0=0.8, x1=0.2)


def test_the_last_rung_counts_when_no_trial_was_stopped():
    trials = [
        trial(n, t["params"], [t["params"]["x2"], 0, t["objective"]])
        for n, t in enumerate(sampled(slope, ranges(3), 40))
    ]
    trials += [trial(40, trials[0]["params"], [0.5], "running"), trial(41, trials[0]["params"], [9], reason="NaN")]
    assert importance(ranges(3), trials, True) == shares(ranges(3), 0.06, x0=0.8, x1=0.2)
    assert len(comparable(ranges(3), trials)) == 40


@pytest.mark.parametrize("outside", [70.0, None, "auto", True])
def test_a_first_trial_outside_the_space_is_left_out(outside):
    trials = sampled(slope, ranges(3), 30)
    first = trial(0, trials[0]["params"] | {"x2": outside}, [-100.0])
    assert importance(ranges(3), [first, *trials], True) == importance(ranges(3), trials, True) is not None


@pytest.mark.parametrize("sign", [1, -1])
def test_one_trial_that_diverged_does_not_decide(sign):
    trials = sampled(lambda p: sign * slope(p), ranges(3), 100)
    trials[7] = trial(7, trials[7]["params"], [sign * 1e9])
    assert importance(ranges(3), trials, sign > 0) == shares(ranges(3), 0.15, x0=0.8, x1=0.2)


def test_noise_gives_no_answer():
    sizes = [(2, 15), (5, 15), (6, 30), (12, 40)] * 10
    searches = [(ranges(d), sampled(lambda _: 0, ranges(d), n, 1, seed)) for seed, (d, n) in enumerate(sizes)]
    assert sum(importance(*search, True) is not None for search in searches) <= 1


@pytest.mark.parametrize(("parameters", "count"), [(2, 0), (2, 14), (8, 23)])
def test_too_few_trials_give_no_answer(parameters, count):
    assert importance(ranges(parameters), sampled(slope, ranges(parameters), count), True) is None


def test_an_objective_that_never_moves_gives_no_answer():
    assert importance(ranges(2), sampled(lambda _: 0.1, ranges(2), 30), False) is None


def test_positions():
    rate, choice = PARAMETERS["train.learning_rate"], {"kind": "choice", "choices": [1, True, [1], None]}
    assert [position(rate, value) for value in (1e-4, 0, 0.1)] == [pytest.approx(1 / 3), None, None]
    assert [position(choice, value) for value in (1.0, True, [1], None, 2)] == [0, 1, 2, 3, None]
