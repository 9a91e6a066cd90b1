import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import evaluators
from data_pipeline.core.storage import Location
from evaluators.reports.formats import markdown
from evaluators.reports.search.page import write_search_page
from evaluators.reports.search.trials import failure_summary, ranked, short_names, trial_table, value_text
from tests.support.data.searches import PARAMETERS, document, pruned_trials, ranges, trial
from tests.support.scoring import noisy_copies
from tests.support.services.browser import opened

ATTACK = '"></title></style><script>alert(1)</script><img src=x onerror=alert(2)> {{ 7*7 }}'
SPACE = {
    "train.learning_rate": {"kind": "log", "low": 1e-5, "high": 1e-1},
    "model.levels": {"kind": "choice", "choices": [[1, 2], "all"]},
}


def five_trials(sign=1):
    """The stopped trial has the best value of all, at a rung that says nothing of the end."""
    rows = [
        (0.5, None, [5.0, 4.0, 3.0], None),
        (1e-5, "all", [1.0], None),
        (1e-3, [1, 2], [4.0, 3.0, 2.0], None),
        (1e-1, "all", [6.0], "out of | memory"),
        (1e-2, "all", [4.5, 3.5, 2.5], None),
    ]
    trials = [
        trial(n, dict(zip(SPACE, values, strict=True)), [sign * value for value in curve], reason=reason)
        for n, (*values, curve, reason) in enumerate(rows)
    ]
    return document(trials, SPACE, lower_is_better=sign > 0)


@pytest.fixture
def written(tmp_path):
    def write(search):
        write_search_page(Location.of(tmp_path / "report.html"), search)
        return (tmp_path / "report.html").read_text()

    return write


def plot(page, name):
    return ElementTree.fromstring(re.search(rf'id="{name}".*?(<svg.*?</svg>)', page, re.S)[1])


def points(line):
    return [tuple(map(float, point.split(","))) for point in line.get("points").split()]


def lines(svg):
    return {g.find("title").text[:3]: points(g.find("polyline")) for g in svg if "trial" in g.get("class", "")}


@pytest.mark.parametrize("sign", [1, -1])
def test_curves_end_at_their_rungs_and_only_finished_trials_set_a_record(written, sign):
    page = written(five_trials(sign))
    curves = plot(page, "curves")
    rungs = [float(line.get("x1")) for line in curves.findall("line[@class='zero']")]
    assert {key: rungs.index(line[-1][0]) for key, line in lines(curves).items()} == {
        "000": 2, "001": 0, "002": 2, "003": 0, "004": 2,
    }  # fmt: skip
    progress = plot(page, "progress")
    (x0, y0), (x2, y2), (x4, _) = (lines(progress)[key][0] for key in ("000", "002", "004"))
    assert points(progress.find("polyline")) == [(x0, y0), (x2, y0), (x2, y2), (x4, y2), (x4, y2), (x4, y2)]
    assert sign * (y2 - y0) > 0
    # Each is 10 steps of a trial that ended early, and 90 of its own, after the last.
    assert x4 - x2 == pytest.approx(x2 - x0, abs=0.2)


def test_parallel_coordinates_meet_their_labels(written):
    svg = plot(written(five_trials()), "parallel")
    rate, levels, loss = (
        {text.text: float(text.get("y")) - 4 for text in axis.findall("text[@class='tick']")}
        for axis in svg.findall("g[@class='dimension']")
    )
    heights = {key: [y for _, y in line] for key, line in lines(svg).items()}
    assert heights["002"] == pytest.approx([rate["0.001"], levels["[1, 2]"], loss["2"]])
    assert rate["0.001"] == pytest.approx((rate["1e-05"] + rate["0.1"]) / 2)
    assert heights["001"] == pytest.approx([rate["1e-05"], levels["all"]])
    assert heights["000"][:2] == [rate["0.5"], levels["null"]]
    assert rate["0.5"] < rate["0.1"]


def test_trials_are_ranked_within_rungs_and_failures_have_reasons():
    search = five_trials()
    text = markdown([trial_table(search, ranked(search))])
    assert [line for line in text.splitlines() if line.startswith("| 0")] == [
        r"| 002 best | finished | 90 | **2.0000** | 0.001 | \[1, 2\] |",
        "| 004 | finished | 90 | 2.5000 | 0.01 | all |",
        "| 000 start | finished | 90 | 3.0000 | 0.5 | null |",
        "| 001 | stopped | 10 | 1.0000 | 1e-05 | all |",
        "| 003 | failed | 10 | – | 0.1 | all |",
    ]
    assert failure_summary(search) == ["003 failed: out of | memory"]


@pytest.mark.parametrize(
    ("trials", "status", "said", "plots"),
    [
        ([], "running", "No trial has finished", 0),
        ([trial(0, {"x0": 0.5}, [], "running")], "running", "is still running", 1),
        ([trial(0, {"x0": 0.5}, [3.0, 3.0, 3.0])], "interrupted", "has not been confirmed", 3),
        ([trial(n, {"x0": 0.5}, [], reason="NaN") for n in range(2)], "failed", "Every trial failed", 1),
    ],
)
def test_a_search_with_little_to_show(written, trials, status, said, plots):
    search = document(trials, ranges(1), status=status)
    page = written(search)
    assert said in page
    assert page.count("<svg") == plots
    assert ("Too few trials" in page) == bool(trials)
    assert page.count("<td>00") == len(trials)


def test_500_trials_and_one_that_diverged(written):
    parameters = PARAMETERS | ranges(6)
    trials = pruned_trials(500, parameters)
    trials[9] = trial(9, trials[9]["params"], [1e6])
    page = written(document(trials, parameters))
    heights = [y for key, line in lines(plot(page, "curves")).items() if key != "009" for _, y in line]
    assert max(heights) - min(heights) > 150
    assert "drawn on the edge: 1 value" in page
    assert len(lines(plot(page, "parallel"))) == 500
    assert "could not predict" in page


def test_names_and_values_stay_distinct():
    keys = ["train.rate", "model.a.weight", "model.b.weight", "model.thresholds.0", "seed"]
    assert list(short_names(keys).values()) == ["rate", "a.weight", "b.weight", "thresholds.0", "seed"]
    assert value_text({"kind": "range", "low": 0.999, "high": 0.9999}, 0.99975, digits=3) == "0.99975"
    assert value_text({"kind": "choice", "choices": [0.99995]}, 0.99995, digits=3) == "0.99995"


@pytest.mark.slow
def test_in_a_browser_text_stays_text_and_nothing_is_fetched(written, tmp_path):
    best, start = noisy_copies(30, [0.2, 0.2])
    comparison = evaluators.compare({"best": best, "start": start}, metrics="bleu", resamples=100)
    confirmation = {"verdict": "no_better", "message": ATTACK, "metric": "bleu", "seeds": [1, 2]}
    trials = [
        trial(0, {ATTACK: ATTACK + "!"}, [3.0, 2.0, 1.5]),
        trial(1, {ATTACK: ATTACK}, [3.0, 2.0, 1.0]),
        trial(2, {ATTACK: "b"}, [], reason=ATTACK),
        trial(3, {ATTACK: "b"}, [4.0]),
    ]
    search = document(trials, {ATTACK: {"kind": "choice", "choices": [ATTACK, "b"]}}, output=ATTACK)
    search |= {"notes": [ATTACK], "importance": {ATTACK: 1.0}}
    written(search | {"confirmation": confirmation | {"comparison": comparison}})
    with opened(tmp_path / "report.html", ready="h1", viewport={"width": 380, "height": 700}) as page:
        expect(page.locator("h1")).to_have_text("The search found nothing better")
        for selector in (".verdict", ".reason", "#importance td", "#values td", "#values td.number"):
            expect(page.locator(selector).first).to_have_text(ATTACK)
        assert page.locator("img, script").count() == 0
        expect(page.locator("#confirmation")).to_contain_text(f"{comparison['pairs'][0]['difference']:+.2f}")
        expect(page.locator("#importance")).to_contain_text("They are rough")
        assert page.evaluate("() => document.documentElement.scrollWidth") == 380
        expect(page.locator("#curves .stopped")).to_be_visible()
        page.uncheck("#show-stopped")
        expect(page.locator("#curves .stopped")).to_be_hidden()
