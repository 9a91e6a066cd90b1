import json
import math
import random

import numpy as np
import pytest
import sacrebleu
from scipy import stats

import evaluators
from benchmarks.calibration import LARGE, NONE, Study, simulate_study
from data_pipeline.core.errors import InputError
from evaluators.scoring.options import Options
from evaluators.scoring.seeds import MAX_RUNS, compare_variants
from evaluators.stats.inference import holm
from evaluators.stats.seed_inference import Spread
from tests.support.data.variants import written
from tests.support.scoring import noisy_copies, rows_of


@pytest.fixture
def study(tmp_path):
    def run(variants, control=None, per_stratum=None, resamples=500, **options):
        files = written(tmp_path, **variants)
        found = compare_variants(
            files, Options(resamples=resamples, **options), control=control, per_stratum=per_stratum
        )
        return json.loads(json.dumps(found, allow_nan=False))

    return run


def at_distances(distances, **columns):
    return rows_of(["x " * distance + "y" for distance in distances], ["y"] * len(distances), **columns)


def level_runs(*distances):
    """Runs that are all but the same in every row, so that their seeds make nearly all the variation."""
    wobble = np.roll([1, -1, *[0] * 198], distances[0])
    return [at_distances(distance + wobble) for distance in distances]


def test_where_only_seeds_vary_it_is_students_paired_test(study):
    a, b = [30, 34, 29, 33], [27, 33, 25, 28]
    result = study({"a": level_runs(*a), "b": level_runs(*b)}, metrics="edit")
    score, [pair], expected = result["systems"]["a"]["edit"], result["pairs"], stats.ttest_rel(a, b)
    assert (score["seeds"], score["seed_sd"]) == (a, pytest.approx(stats.tstd(a)))
    assert [score["low"], score["high"]] == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval(), abs=0.05)
    assert [pair["low"], pair["high"]] == pytest.approx(expected.confidence_interval(), abs=0.01)
    assert pair["p_adjusted"] == pair["p"]["seeds"] == pytest.approx(expected.pvalue, rel=0.01)
    assert pair["paired_seeds"]
    assert pair["p"]["randomization"] is None
    assert pair["rows_only"]["p"]["randomization"] == 1 / 501
    assert pair["detectable"] == pytest.approx(
        stats.t.ppf([0.975, 0.8], 3).sum() * stats.sem(np.subtract(a, b)), rel=0.01
    )


def test_different_numbers_of_seeds(study):
    a, b = [30, 34, 29, 33], [20, 22]
    result = study({"a": level_runs(*a), "b": level_runs(*b), "fixed": level_runs(27)}, metrics="edit")
    unequal, fixed, _ = result["pairs"]
    reach = math.hypot(stats.t.ppf(0.975, 3) * stats.sem(a), stats.t.ppf(0.975, 1) * stats.sem(b))
    assert [unequal["low"], unequal["high"]] == pytest.approx([10.5 - reach, 10.5 + reach], abs=0.01)
    assert fixed["p"]["seeds"] == pytest.approx(stats.ttest_1samp(a, 27).pvalue, rel=0.01)
    assert not unequal["paired_seeds"]
    assert any("no variation between seeds is counted: fixed." in note for note in result["notes"])


def test_rows_and_seeds_add_up_as_in_a_two_way_analysis_of_variance(study):
    rng = np.random.default_rng(0)
    table = rng.integers(12, size=300) + rng.integers(20, size=(3, 300)) + np.array([[0], [1], [0]])
    score = study({"a": list(map(at_distances, table))}, metrics="edit", resamples=10_000)["systems"]["a"]["edit"]
    rest = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    of_rows = (3 * table.mean(axis=0).var(ddof=1) - (rest**2).sum() / (2 * 299)) / 900
    of_seeds = table.mean(axis=1).var(ddof=1) / 3
    reach = math.sqrt(stats.t.ppf(0.975, 299) ** 2 * of_rows + stats.t.ppf(0.975, 2) ** 2 * of_seeds)
    assert (score["high"] - score["low"]) / 2 == pytest.approx(reach, rel=0.01)


def test_with_one_run_each_it_is_compare(study):
    a, b = noisy_copies(60, [0.1, 0.15], level=["1", "2"] * 30)
    result, expected = (
        study({"a": [a], "b": [b]}, by="level"),
        evaluators.compare({"a": a, "b": b}, by="level", resamples=500),
    )
    for ours, theirs in ((result, expected), (result["strata"]["2"], expected["strata"]["2"])):
        for metric, entry in theirs["systems"]["b"].items():
            assert ours["systems"]["b"][metric] == entry | {"seeds": [entry["value"]], "seed_sd": None}
        for pair, wanted in zip(ours["pairs"], theirs["pairs"], strict=True):
            assert pair["p"].pop("seeds") == wanted["p"]["randomization"]
            assert {key: pair[key] for key in wanted} == wanted


def test_a_pooled_metric_is_the_mean_of_the_seeds_scores(study):
    runs = noisy_copies(30, [0.1, 0.5, 0.9], target_tokens=[10] * 30)
    runs = [[row | {"nll": 10 * loss} for row in run] for run, loss in zip(runs, (1, 2, 3), strict=True)]
    found = study({"a": runs}, metrics="bleu,perplexity", tokenizer="13a")
    bleu = [
        sacrebleu.corpus_bleu([row["prediction"] for row in run], [[row["reference"] for row in run]]).score
        for run in runs
    ]
    assert found["pairs"] == []
    assert found["systems"]["a"]["bleu"]["seeds"] == pytest.approx(bleu)
    assert found["systems"]["a"]["bleu"]["value"] == pytest.approx(np.mean(bleu))
    assert (found["systems"]["a"]["bleu"]["low"], found["systems"]["a"]["bleu"]["high"]) == (0, 100)
    assert found["systems"]["a"]["perplexity"]["value"] == pytest.approx(np.exp([1, 2, 3]).mean())
    assert found["systems"]["a"]["perplexity"]["low"] is None  # its rows do not differ


@pytest.mark.filterwarnings("error")
def test_a_diverged_seed_proves_nothing(study):
    def runs(*losses):
        return [at_distances([1] * 8, nll=[loss] * 7 + [2], target_tokens=[1] * 8) for loss in losses]

    result = study({"a": runs(1, 2, 200), "b": runs(1, 2, 3), "c": runs(1, 2, 5000)}, metrics="perplexity")
    # One huge value among three has t = 1, however huge.
    assert result["pairs"][0]["p"]["seeds"] >= 2 * stats.t.sf(1, 2) - 1e-6
    assert (result["systems"]["c"]["perplexity"]["value"], result["pairs"][1]["p_adjusted"]) == (None, None)


def test_perplexity_is_left_out_between_tokenizers(study):
    def runs(tokens):
        return [at_distances([1] * 8, nll=[loss] * 8, target_tokens=[tokens] * 8) for loss in (1, 2)]

    result = study({"a": runs(3), "b": runs(4)}, metrics="perplexity,edit")
    assert list(result["systems"]["a"]) == ["edit"]
    assert any(note.startswith("Perplexity is left out") for note in result["notes"])


def test_identical_variants(study):
    runs = noisy_copies(40, [0.1, 0.3, 0.5])
    for pair in study({"a": runs, "b": [run[::-1] for run in runs]})["pairs"]:
        assert (pair["difference"], pair["low"], pair["p_adjusted"]) == (0, pytest.approx(-pair["high"]), 1)
    assert {pair["p_adjusted"] for pair in study({"a": runs, "b": runs[::-1]})["pairs"]} == {1}


def test_shares_stay_in_range_and_none_is_not_certain(study):
    nearly_all = [at_distances([1] * wrong + [0] * (40 - wrong)) for wrong in (0, 12)]
    never = [at_distances([distance] * 40) for distance in range(1, 5)]
    result = study({"none": never[:2], "other": never[2:], "most": nearly_all}, metrics="exact")
    none, _, most = (found["exact"] for found in result["systems"].values())
    assert (none["low"], none["high"]) == pytest.approx((0, 100 * stats.binomtest(0, 40).proportion_ci().high))
    assert (most["value"], most["low"], most["high"]) == (85, 0, 100)
    assert result["pairs"][0]["low"] < 0 < result["pairs"][0]["high"]
    assert (result["pairs"][1]["low"], result["pairs"][1]["high"]) == (-100, 100)


def test_copies_of_a_row_in_one_group_add_no_evidence(study):
    table = np.random.default_rng(0).integers(9, size=(2, 3, 30))

    def pair(copies):
        proof = np.repeat(range(30), copies).tolist()
        a, b = ([at_distances(np.repeat(run, copies), proof=proof) for run in runs] for runs in table)
        [found] = study({"a": a, "b": b}, metrics="edit", group="proof")["pairs"]
        return [found[key] for key in ("low", "high", "p_adjusted")]

    assert pair(4) == pytest.approx(pair(1))


def test_a_row_counts_only_where_every_seed_could_check_its_reference(study):
    verdicts = [[True, True, False, None], [True, None, True, None], [False, True, False, None]]
    checked = [[passed is not None for passed in seed] for seed in verdicts]
    runs = [
        at_distances([0] * 4, passed=passed, reference_passed=references, level=[1, 1, 1, 2])
        for passed, references in zip(verdicts, checked, strict=True)
    ]
    result = study({"a": runs[:2], "b": runs[1:]}, metrics="lean_pass", by="level")
    found, empty = result["systems"]["a"]["lean_pass"], result["strata"]["2"]
    assert (found["n"], found["seeds"]) == (2, [50, 100])
    assert empty["systems"]["a"]["lean_pass"]["seeds"] == [None, None]
    assert (empty["pairs"][0]["p"]["seeds"], empty["pairs"][0]["p_adjusted"]) == (None, None)


def test_a_score_that_one_seed_lacks_has_no_mean(study, tmp_path):
    (tmp_path / "pages.jsonl").write_text('{"title": "A", "text": "a"}\n')
    cites, silent = (rows_of([text] * 8, ["[[A]]"] * 8) for text in ("[[B]]", "b"))
    result = study(
        {"a": [cites, silent], "b": [cites, cites]},
        metrics="ref_hallucinated",
        corpus=str(tmp_path / "pages.jsonl"),
    )
    found = result["systems"]["a"]["ref_hallucinated"]
    assert (found["value"], found["seeds"], result["pairs"][0]["p_adjusted"]) == (None, [100, None], None)
    assert "a has no ref_hallucinated: it is not defined for 1 of its seeds." in result["notes"]
    assert "Every seed gave the same outputs: b." in result["notes"]


def test_twelve_variants_of_ten_seeds_against_a_control(study):
    runs = noisy_copies(12, np.linspace(0.05, 0.6, 120))
    result = study({f"v{n}": runs[10 * n : 10 * n + 10] for n in range(12)}, control="v3", metrics="bleu,rouge_l")
    pairs = result["pairs"]
    assert [(pair["a"], pair["b"]) for pair in pairs[::2]] == [(f"v{n}", "v3") for n in range(12) if n != 3]
    assert pairs[0]["difference"] > 0 > pairs[-1]["difference"]
    assert [pair["p_adjusted"] for pair in pairs] == holm([pair["p"][result["adjusted_test"]] for pair in pairs])


def translations(pairs, rates):
    columns = {"pair": [f"p{n // 2}" for n in range(2 * pairs)], "direction": ["formalize", "informalize"] * pairs}
    return noisy_copies(2 * pairs, rates, level=[1 + (n // 2 >= 4) for n in range(2 * pairs)], **columns)


def test_the_sample_has_whole_pairs_and_follows_the_seed_and_not_the_order(study):
    runs = translations(40, [0.1, 0.2, 0.3, 0.4])

    def run(runs, **options):
        return study(
            {"a": runs[:2], "b": runs[2:]}, None, ("level", 6), metrics="overall,formalize_bleu", **options
        )

    result = run(runs, by="level")
    sample = result["sample"]
    assert [(part["n"], part["groups"]) for part in sample["strata"].values()] == [(8, 4), (12, 6)]
    assert sample["systems"]["a"]["formalize_bleu"]["n"] == 10
    assert sample["per_stratum"] == {"column": "level", "size": 6}
    assert sample["strata"]["1"] == result["strata"]["1"]
    assert "takes all there are: 4 for 1." in sample["notes"][0]
    shuffled = run([random.Random(n).sample(rows, 80) for n, rows in enumerate(runs)], by="level")
    assert shuffled["sample"] == sample
    assert shuffled["pairs"] == result["pairs"]
    scores = sample["systems"]["a"]["overall"]["seeds"]
    assert run(runs, seed=1)["sample"]["systems"]["a"]["overall"]["seeds"] != scores
    unstratified = run(runs)
    assert unstratified["sample"]["systems"] == sample["systems"]
    assert "strata" not in unstratified


def test_run_folders_bring_their_metrics_groups_and_strata(tmp_path):
    folders = [tmp_path / name for name in "ab"]
    for folder, rows in zip(folders, translations(10, [0.1, 0.2]), strict=True):
        (place := folder / "eval" / "test").mkdir(parents=True)
        (folder / "run.json").write_text('{"format_version": 1}')
        (place / "predictions.jsonl").write_text("\n".join(map(json.dumps, rows)))
        (place / "scores.json").write_text(
            json.dumps(evaluators.score(rows, metrics="overall", by="level", resamples=100))
        )
    result = compare_variants({"a": list(map(str, folders))}, Options(resamples=100), per_stratum=("level", 2))
    assert (list(result["systems"]["a"]), result["groups"], list(result["strata"])) == (
        ["overall"],
        10,
        ["1", "2"],
    )
    assert result["sample"]["n"] == 8


def test_notes_on_runs_become_one_for_their_variant(study):
    runs = [rows_of([""] * empty + ["y"] * (9 - empty), ["y"] * 9) for empty in (2, 0, 5)]
    notes = [note for note in study({"a": runs})["notes"] if "empty" in note]
    assert notes == ["a, in 2 of 3 runs: 2 to 5 predictions are empty, and are scored as empty texts."]


def test_bad_input(study):
    [run] = translations(6, [0.1])
    with pytest.raises(InputError, match=r"same ids: 1 only in \S*0-0.jsonl \(r0\)"):
        study({"a": [run, run[1:]]})
    with pytest.raises(InputError, match="different references in 1 rows"):
        study({"a": [run, [run[0] | {"reference": "z"}, *run[1:]]]})
    with pytest.raises(InputError, match=r"no variant 'ful'\. Did you mean full"):
        study({"full": [run]}, control="ful")
    with pytest.raises(InputError, match="'b' has no run"):
        study({"a": [run], "b": []})
    with pytest.raises(InputError, match="lvl"):
        study({"a": [run]}, per_stratum=("lvl", 2))
    with pytest.raises(InputError, match="pair 'p0' differ in direction"):
        study({"a": [run]}, per_stratum=("direction", 2), group="pair")
    with pytest.raises(InputError, match="has x twice"):
        compare_variants({"a": ["x", "x"]}, Options())
    with pytest.raises(InputError, match=f"The limit is {MAX_RUNS}"):
        compare_variants({"a": list(map(str, range(MAX_RUNS + 1)))}, Options())


@pytest.mark.parametrize("between_seeds", [0, 1, 4, 16, 400])
def test_two_seeds_keep_the_level_whatever_their_share_of_the_variance(between_seeds):
    """Satterthwaite's degrees of freedom would miss over 10% of the time for 16."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 1)) + rng.normal(0, between_seeds**0.5, (5000, 2))
    missed = [abs(two.mean()) > Spread(1, 1000, 0, [(two.var(ddof=1) / 2, 1)]).reach(0.05) for two in scores]
    assert np.mean(missed) < 0.058


@pytest.mark.parametrize("spread", [NONE, LARGE])
def test_calibration_beside_the_test_of_rows_alone(spread):
    found = simulate_study(Study((3, 3), spread, rows=100), repeats=200, resamples=200, size=600)
    rates = {event: np.mean(list(by_metric.values())) for event, by_metric in found.items()}
    assert rates["rejects"] < 7.5
    assert min(rates["score covered"], rates["difference covered"]) > 92.5
    assert rates["rows only: rejects"] > 20 if spread == LARGE else rates["rows only: rejects"] < 9
