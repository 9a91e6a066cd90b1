"""An interval that is shown covers the truth. Where none would, none is shown, and the reports say so."""

import numpy as np
import pytest
from scipy import stats

import evaluators
from benchmarks.calibration import KINDS, NULLS, TESTED, coverage, rejections
from benchmarks.populations import POPULATION_ROWS, Kind, Population
from tests.evaluators.commands import proofmill
from tests.support.jobs import write_jsonl
from tests.support.scoring import noisy_copies, rows_of


def hits(right, rows, **columns):
    return rows_of(["[[A]]"] * right + ["[[B]]"] * (rows - right), ["[[A]]"] * rows, **columns)


def interval(rows, metric):
    found = evaluators.score(rows, metrics=metric, resamples=2000)["metrics"][metric]
    return found["low"], found["high"]


@pytest.mark.parametrize("rows", [16, 40])
@pytest.mark.parametrize("metric", ["exact", "ref_f1", "full10", "recall10"])
def test_none_and_all_get_clopper_and_pearsons_interval(metric, rows):
    reach = 100 * stats.binomtest(0, rows).proportion_ci().high
    assert interval(hits(0, rows), metric) == pytest.approx((0, reach))
    assert interval(hits(rows, rows), metric) == pytest.approx((100 - reach, 100))


@pytest.mark.parametrize("metric", ["exact", "ref_f1"])
@pytest.mark.parametrize("rows", [10, 16, 40])
def test_a_rate_is_covered_whatever_it_is(metric, rows):
    """Exactly, from the binomial law."""
    low, high = np.array([interval(hits(right, rows), metric) for right in range(rows + 1)]).T
    rates = np.linspace(0.0005, 0.9995, 1000)[:, None]
    chances = stats.binom.pmf(np.arange(rows + 1), rows, rates)
    assert (chances * ((low <= 100 * rates) & (100 * rates <= high))).sum(axis=1).min() >= 0.9


def test_no_difference_in_a_sample_is_not_certain():
    [pair] = evaluators.compare([hits(3, 40)] * 2, metrics="ref_f1")["pairs"]
    reach = 100 * stats.binomtest(0, 40).proportion_ci().high
    assert (pair["low"], pair["high"], pair["p_adjusted"]) == pytest.approx((-reach, reach, 1))


def test_bleu_is_not_held_above_zero_by_its_smoothing():
    low, high = interval(rows_of(["a b x c d y"] * 12, ["a b c d e f"] * 12), "bleu")
    assert low == 0 < high


@pytest.mark.parametrize(
    ("rows", "metric"),
    [
        (hits(3, 9), "exact"),
        (hits(30, 90, source=list("abcdefghi") * 10), "exact"),
        (hits(30, 90, source=[*range(20), *[20] * 70]), "exact"),
        (hits(3, 5) + rows_of(["[[A]]"] * 40, [""] * 40), "full10"),
        (hits(5, 19), "edit"),
        (hits(0, 40), "edit"),
    ],
    ids=["few rows", "few groups", "one large group", "few that count", "no bound", "no bound or spread"],
)
def test_where_there_is_no_valid_interval_there_is_none(rows, metric):
    result = evaluators.score(rows, metrics=metric)
    assert [result["metrics"][metric][key] for key in ("low", "high", "interval")] == [None] * 3
    assert "Some figures have no interval" in result["notes"][-1]


def test_every_output_says_that_a_small_stratum_has_none(tmp_path):
    systems = noisy_copies(42, [0.1, 0.4], topic=["rare"] * 2 + ["usual"] * 40)
    result = evaluators.compare(systems, by="topic", metrics="rouge_l")
    for name, is_none in (("rare", True), ("usual", False)):
        part = result["strata"][name]
        assert {found["low"] is None for found in (*part["pairs"], part["systems"]["system 1"]["rouge_l"])} == {
            is_none
        }
    files = [write_jsonl(tmp_path / f"{n}.jsonl", rows) for n, rows in enumerate(systems)]
    outputs = [tmp_path / f"out.{suffix}" for suffix in ("md", "tex", "html")]
    shown = proofmill("compare", *files, "--by=topic", "--metrics=rouge_l", *(f"-o{file}" for file in outputs))
    texts = [shown.stdout, *(file.read_text() for file in outputs)]
    assert [text.count("(no interval)") for text in texts] == [3, 3, 3, 5]  # the page's plot has two more
    assert texts[-1].count('class="hollow"') == 2


def test_tests_keep_their_level_on_groups():
    found = rejections(Kind(4), 40, True, ["rouge_l"], repeats=500, resamples=200, size=1500)
    assert all(3 <= rates["rouge_l"] <= 7 for rates in found.values()), found


@pytest.mark.parametrize("kind", ["Uneven groups", "Right in 3% and 0%, else near"])
def test_intervals_cover_in_small_samples(kind):
    everyone = Population(KINDS[kind], ["bleu", "ref_f1"], np.random.default_rng(0), 1500)
    found = coverage(everyone, 20, repeats=200, resamples=200)
    assert (len(found), min(found.values()) >= 90) == (6, True), found


@pytest.mark.slow
def test_tests_keep_their_level_on_every_metric():
    found = rejections(*NULLS["100 groups of 4"], TESTED, repeats=1200, resamples=400, size=POPULATION_ROWS // 2)
    assert all(3 <= rate <= 7 for rates in found.values() for rate in rates.values()), found
