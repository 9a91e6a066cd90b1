import json
import random
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import evaluators
from evaluators.stats import resampling
from evaluators.stats.inference import Sample, holm
from tests.support.scoring import noisy_copies, rows_of


def at_distances(distances, **columns):
    return rows_of(["x " * distance + "y" for distance in distances], ["y"] * len(distances), **columns)


def edit_pair(a, b, **options):
    columns = {"book": options.pop("book")} if "book" in options else {}
    return evaluators.compare([at_distances(a, **columns), at_distances(b, **columns)], metrics="edit", **options)[
        "pairs"
    ][0]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=2, max_size=70).filter(
        lambda rows: len({a - b for a, b in rows}) > 1
    )
)
@pytest.mark.filterwarnings("ignore:Precision loss")
def test_t_and_wilcoxon_equal_scipys(rows):
    a, b = np.array(rows).T
    pair = edit_pair(a, b, resamples=100)
    assert pair["p"]["t"] == pytest.approx(stats.ttest_rel(a, b).pvalue)
    assert pair["p"]["wilcoxon"] == pytest.approx(stats.wilcoxon(a, b).pvalue)
    assert pair["difference"] == pytest.approx(a.mean() - b.mean())
    assert pair["cohen_dz"] == pytest.approx(stats.ttest_rel(a, b).statistic / len(a) ** 0.5, abs=1e-12)
    assert pair["cohen_d"] == pytest.approx(stats.ttest_ind(a, b).statistic * (2 / len(a)) ** 0.5, abs=1e-12)


def test_randomization_nears_scipys_exact_test():
    a, b = [3, 5, 2, 8, 4, 4, 7, 1, 6, 3], [2, 5, 3, 4, 1, 4, 5, 2, 3, 3]
    exact = stats.permutation_test((a, b), lambda x, y: np.mean(x) - np.mean(y), permutation_type="samples").pvalue
    assert edit_pair(a, b, resamples=100_000)["p"]["randomization"] == pytest.approx(exact, abs=0.004)


def test_the_interval_nears_students_and_the_detectable_difference_has_its_power():
    rng = np.random.default_rng(0)
    a, b = rng.binomial(40, 0.5, 3000), rng.binomial(40, 0.5, 3000)
    pair, error = edit_pair(a, b), stats.sem(a - b)
    assert [pair["low"], pair["high"]] == pytest.approx(
        stats.ttest_rel(a, b).confidence_interval(), abs=0.1 * error
    )
    assert stats.norm.cdf(pair["detectable"] / error - 1.96) == pytest.approx(0.8, abs=0.02)
    assert pair["rows_needed"] == pytest.approx((2.8 / pair["cohen_dz"]) ** 2, rel=0.05)


def test_identical_outputs_get_p_1():
    [system] = noisy_copies(40, [0.3])
    for pair in evaluators.compare([system, system[::-1]])["pairs"]:
        assert (pair["difference"], pair["p_adjusted"], pair["p"]["randomization"], pair["p"]["bootstrap"]) == (
            0,
            1,
            1,
            1,
        )
        assert pair["p"]["t"] == (None if pair["metric"] in ("bleu", "chrf") else 1)


def test_holm():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])


def test_the_default_lets_holm_reach_a_hundredth_and_too_few_resamples_are_pointed_out():
    systems = noisy_copies(60, [0.02 * 1.7**n for n in range(8)])
    result = evaluators.compare(systems)
    assert len(result["pairs"]) == 112
    assert min(pair["p_adjusted"] for pair in result["pairs"]) < 0.01
    assert not result["notes"]
    assert "no adjusted p-value can be under 0.112" in evaluators.compare(systems, resamples=999)["notes"][0]


def test_copies_of_a_row_in_one_group_add_no_evidence():
    rng = np.random.default_rng(0)
    a, b = rng.integers(9, size=40), rng.integers(8, size=40)
    once = edit_pair(a, b, book=range(40), group="book")
    copies = np.repeat(a, 5), np.repeat(b, 5)
    grouped = edit_pair(*copies, book=np.repeat(range(40), 5).tolist(), group="book")
    for key in ("difference", "low", "high", "p", "detectable"):
        assert grouped[key] == pytest.approx(once[key])
    assert edit_pair(*copies)["detectable"] < once["detectable"] / 2


def test_a_stratum_is_the_document_of_its_rows_alone():
    levels = [("10", "2", "")[n % 3] for n in range(120)]
    systems = noisy_copies(120, [0.1, 0.2], level=levels)
    result = evaluators.compare(systems, by="level")
    assert list(result["strata"]) == ["2", "10", "(empty)"]
    alone = evaluators.compare([system[1::3] for system in systems])
    assert result["strata"]["2"] == {key: alone[key] for key in ("n", "systems", "pairs")}


def test_results_follow_the_seed_and_not_the_order_of_rows():
    first, second = noisy_copies(80, [0.1, 0.15])
    result = evaluators.compare({"a": first, "b": second})
    assert evaluators.compare({"a": random.Random(0).sample(first, 80), "b": second[::-1]}) == result
    assert evaluators.score(first)["metrics"]["bleu"] == result["systems"]["a"]["bleu"]
    assert evaluators.compare({"a": first, "b": second}, seed=1)["pairs"][0]["p"] != result["pairs"][0]["p"]
    assert (
        evaluators.compare({"b": second, "a": first})["pairs"][0]["difference"]
        == -result["pairs"][0]["difference"]
    )


def test_two_rows_won_by_the_same_margin_prove_nothing():
    pair = edit_pair([3, 4], [1, 2])
    assert (pair["low"], pair["p"]["t"], pair["p"]["bootstrap"]) == (None, None, None)
    assert pair["p_adjusted"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("rows", [1, 2])
def test_what_is_not_defined_is_null(rows):
    result = evaluators.compare([at_distances([1] * rows), rows_of([""] * rows, ["y"] * rows)])
    assert "NaN" not in json.dumps(result)
    assert result["pairs"][2]["cohen_dz"] is None
    assert result["systems"]["system 1"]["rouge_l"]["low"] is None


def test_a_diverged_perplexity_is_compared_with_no_detectable_difference():
    systems = [
        rows_of(["a"] * 20, ["a"] * 20, nll=[scale * (1 + n % 3) for n in range(20)], target_tokens=[2] * 20)
        for scale in (600.0, 1.0)
    ]
    [pair] = evaluators.compare(systems, metrics=["perplexity"])["pairs"]
    assert pair["high"] > pair["difference"] > 1e100
    assert (pair["detectable"], pair["rows_needed"]) == (None, None)


def test_the_tiled_bootstrap_draws_evenly_over_all_rows():
    rows = 2 * resampling.TILE_UNITS + 37
    units = np.column_stack([np.ones(rows), np.arange(rows) < 1000, np.arange(rows) == rows - 1])
    sums = resampling.bootstrap_sums(units, 4000, 0, lambda _: None)
    assert set(sums[:, 0]) == {rows}
    assert sums[:, 1:].mean(axis=0) == pytest.approx([1000, 1], rel=0.05)
    assert sums[:, 1:].var(axis=0) == pytest.approx([1000 * (1 - 1000 / rows), 1], rel=0.1)


def test_memory_does_not_grow_with_resamples_times_rows():
    rows = np.arange(20_000)
    tracemalloc.start()
    Sample({"edit": np.ones((2, len(rows), 2))}, rows, rows, 2000, 0).pairs(["a", "b"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # all the draws at once would take 320e6
