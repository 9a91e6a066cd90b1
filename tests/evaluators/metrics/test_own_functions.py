"""A user's function as a metric. Expected figures come from a column that holds the same row scores."""

import functools
import json
import math
import operator

import numpy as np
import pytest

import evaluators
from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from evaluators.metrics.registry import check_metrics, code_hash
from evaluators.metrics.specs import file_of, with_file
from evaluators.reports.files import results_text, write_results, write_rows
from evaluators.scoring.measure import measure
from evaluators.scoring.options import Options
from evaluators.scoring.seeds import compare_variants
from tests.support.commands import proofmill
from tests.support.scoring import noisy_copies, rows_of

SOURCE = """
import math
import evaluators

def first(text):
    return text.split()[:1]

def SameStart(prediction, reference):
    print("a line for debugging")
    return first(prediction) == first(reference)

@evaluators.metric(bounds=(0, math.inf), lower_is_better=True)
def wrong_words(prediction, reference):
    return len(set(prediction.split()) - set(reference.split()))

LIMIT = 3
"""
QUICK = {"resamples": 200}


def same_start(prediction, reference):
    return prediction.split()[:1] == reference.split()[:1]


def write(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(file)


def entry(function, rows, **options):
    [found] = evaluators.score(rows, metrics=[function], **QUICK, **options)["metrics"].values()
    return found


def figures(document):
    """Without the signatures, a function's range, and the counts of a column, whose cells may be empty."""
    blank = dict.fromkeys(("signature", "range", "n"))
    return json.loads(json.dumps(document), object_hook=lambda found: found | blank)


@pytest.fixture
def file(tmp_path):
    (folder := tmp_path / "a@b=c").mkdir()
    (folder / "Mine.py").write_text(SOURCE)
    return folder / "Mine.py"


@pytest.fixture
def systems():
    found = noisy_copies(40, [0.2, 0.5], topic=["algebra", "sets"] * 20)
    for row in (row for rows in found for row in rows):
        row["same_start"] = row["samestart"] = same_start(row["prediction"], row["reference"])
    return found


def test_a_function_gets_all_that_a_column_of_its_scores_gets(systems):
    of_function, of_column = (
        evaluators.compare(systems, metrics=["exact", own], by="topic", **QUICK)
        for own in (same_start, "same_start")
    )
    assert figures(of_function) == figures(of_column)
    found = of_function["systems"]["system 1"]["same_start"]
    assert (
        0
        < found["low"]
        < found["value"]
        == np.mean([row["same_start"] for row in systems[0]])
        < found["high"]
        <= 1
    )
    assert of_function["strata"]["sets"]["pairs"][1]["p"]["t"] is not None


def test_from_a_file_in_every_output(file, systems, tmp_path):
    named = [("a", systems[0]), ("b", systems[1])]
    measured = measure(named, Options(metrics=f"{file}:SameStart, {file}:wrong_words", **QUICK), for_report=True)
    document = measured.comparison()
    assert document["systems"]["a"]["SameStart"]["value"] == np.mean([row["samestart"] for row in systems[0]])
    fewer = document["systems"]["a"]["wrong_words"]["value"]
    table = results_text(json.loads(json.dumps(document)), "", "markdown")
    assert "wrong_words ↓" in table
    assert f"**{fewer:.3f}**" in table
    write_results(page := Location.of(tmp_path / "page.html"), measured, document)
    assert "wrong_words ↓" in page.read_bytes().decode()
    write_rows(rows := Location.of(tmp_path / "rows.jsonl"), measured)
    again = evaluators.compare(str(rows), metrics="wrong_words=inf..0", **QUICK)
    for key in ("difference", "low", "high", "p"):
        assert again["pairs"][0][key] == document["pairs"][1][key]


def test_tables_show_a_functions_range_beside_the_percentages(systems):
    declared = evaluators.metric(lambda p: 0.5, bounds=(0, 1), lower_is_better=True, name="half")
    percent = evaluators.metric(lambda p, r: 100 * same_start(p, r), name="percent")
    document = evaluators.compare(systems, metrics=["exact", same_start, declared, percent], **QUICK)
    assert "| exact | same_start (0 to 1) | half (0 to 1) ↓ | percent |" in results_text(document, "", "markdown")


def test_a_function_that_never_passes_has_the_interval_of_exact():
    rows = rows_of("a" * 12, "b" * 12)
    assert 100 * entry(same_start, rows)["high"] == pytest.approx(entry("exact", rows)["high"])
    assert entry(lambda prediction: 0, rows)["high"] is None


def test_best_of_k_is_the_unbiased_pass_at_k(file):
    rows = rows_of([["b", "a", "c", "d"], ["a", "a", "b", "b"]] * 6, ["a"] * 12)
    expected = (2 - math.comb(3, 2) / math.comb(4, 2) - 1 / math.comb(4, 2)) / 2
    found = evaluators.score(rows, metrics=[same_start, "same_start@2", f"{file}:wrong_words@4"], **QUICK)[
        "metrics"
    ]
    assert {name: own["value"] for name, own in found.items()} == pytest.approx(
        {"same_start": 0.5, "same_start@2": expected, "wrong_words@4": 0}
    )
    assert expected < found["same_start@2"]["high"] <= 1


def test_what_a_function_is_given(tmp_path):
    rows = rows_of(["a", "bb"], [["x", "a"], ["yyy"]], answers=[["a", "b"], ["c"]], weight=[2, 3])

    def value(function, rows=rows, **options):
        return entry(function, rows, **options)["value"]

    assert value(operator.eq) == value(lambda *texts: texts[0] == texts[1]) == 0.5
    assert value(evaluators.metric(lambda p, r: len(r) - (p == r), lower_is_better=True)) == 1.5
    assert value(lambda prediction, references: len(references)) == 1.5
    assert value(lambda prediction, refs: len(refs)) == 1.5
    assert value(lambda prediction, gold=None: prediction == gold) == 0.5
    assert value(lambda prediction, reference, weight, by=10: weight * by) == 25
    assert value(functools.partial(lambda p, r, weight: np.float32(weight), weight=7)) == 7
    assert value(lambda prediction, *, answers: prediction in answers) == 0.5
    alone = evaluators.score([{"prediction": "abc"}], metrics=lambda prediction, most=2: len(prediction) > most)
    assert alone["metrics"]["<lambda>"]["value"] == 1
    assert not [note for note in alone["notes"] if "reference" in note]
    gold = write(tmp_path / "gold.jsonl", rows)
    assert value(lambda p, r, weight: weight, [{"prediction": "a"}] * 2, references=gold) == 2.5


def test_rows_keep_the_columns_that_a_function_reads(tmp_path):
    def heavy(prediction, *, weight):
        return weight is not None and weight > 1

    measured = measure([("a", rows_of("ab", "ab", weight=[2, math.nan]))], Options(metrics=heavy))
    write_rows(rows := Location.of(tmp_path / "rows.jsonl"), measured)
    assert [(row["weight"], row["heavy"]) for row in rows.json_lines()] == [(2, 1), (None, 0)]


def test_a_reply_with_no_answer_gets_the_worst_score():
    errors = evaluators.metric(lambda prediction: prediction.count("sorry"), bounds=(0, 5), lower_is_better=True)
    assert entry(errors, rows_of(["<think>hm", "fine"], "ab"), clean="reply")["value"] == 2.5
    assert entry(lambda p: "sorry" not in p, rows_of(["<think>hm", "fine"], "ab"), clean="reply")["value"] == 0.5


def test_the_signature_follows_the_code(file):
    def signature(function):
        return entry(function, rows_of("a", "a"))["signature"]

    def near(limit):
        return lambda prediction, reference: abs(len(prediction) - len(reference)) < limit

    before = signature(spec := f"{file}:SameStart"), code_hash(["bleu", spec])
    assert before[0].startswith("nrefs:1|function:SameStart|code:")
    (moved := file.with_name("moved.py")).write_text(SOURCE)
    assert (signature(f"{moved}:SameStart"), code_hash([f"{moved}:SameStart"])) == before
    file.write_text(SOURCE.replace("[:1]", "[:2]"))
    assert signature(spec) != before[0]
    assert code_hash([spec]) not in (before[1], code_hash(["bleu"]))
    file.write_text("from operator import eq as f")
    imported = signature(f"{file}:f")
    file.write_text("from operator import eq as f  # edited")
    assert signature(f"{file}:f") != imported
    assert signature(f"{__file__}:same_start") == signature(same_start)
    assert signature(near(1)) == signature(near(1)) != signature(near(2))
    assert signature("operator:eq=0..1").endswith("|range:0..1|mean:rows")


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda: 1 / 0, r"raised ZeroDivisionError: division by zero \(.*test_own_functions.py, line \d+\)"),
        (lambda: None, "gave None. It must give True, False or a finite number"),
        (lambda: math.nan, "gave nan"),
        (lambda: "1", "gave '1'"),
        (lambda: [1], r"gave \[1\]"),
        (lambda: 1.5, "gave 1.5, and its range is 0 to 1"),
    ],
)
def test_a_fault_names_the_metric_the_system_and_the_row(result, message):
    own = evaluators.metric(lambda p, r: result() if p == "bad" else 1, bounds=(0, 1), name="mine")
    systems = {
        name: rows_of([["a", "a"], ["a", last]], "ab", id="xy") for name, last in (("A", "a"), ("B", "bad"))
    }
    with pytest.raises(InputError, match=f"^B, id y: the metric mine {message}"):
        evaluators.compare(systems, metrics=[own, "mine@2"])


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ([lambda p, r: 1, lambda p, r: 0], "two metrics have the name '<lambda>'"),
        ("a.py:f,b.py:f@2", r"two metrics have the name 'f' \(a.py:f and b.py:f\)"),
        ("a.py:exact", r"the name 'exact' \(a built-in metric and a.py:exact\)"),
        ([same_start, "same_start=0..1"], r"\(the column same_start=0..1 and a function\)"),
        ("{}:SameStart@0", "k must be a whole number"),
        ("{}:SameStart=1", "its worst and best scores"),
        ("{}", "name the function too"),
        ("{}:", "name the function too"),
        ("{}:wrong_word", "Did you mean wrong_words"),
        ("{}:LIMIT", "is no function"),
        ("absent.py:f", "absent.py:f: no such file"),
        ([3], "3 is neither a name nor a function"),
        (lambda: 1, "must take the prediction first"),
        (lambda reference, output: 1, "must take the prediction first"),
        (lambda y_true, y_pred: 1, "must take the prediction first"),
        (lambda predictions, references: 1, "one prediction at a time"),
        (lambda p, source, reference: 1, "any reference second"),
        (lambda p, r, level: 1, "has no column 'level', which <lambda> needs"),
        (lambda prediction, source: 1, r"calls its second argument source.*`\*, source`"),
        (evaluators.metric(lambda p, *, source: 1, name="source"), "has the name of a column"),
    ],
)
def test_refusals(file, metrics, message):
    with pytest.raises(InputError, match=message):
        evaluators.score(
            rows_of("a", "a", source="s"), metrics=metrics.format(file) if isinstance(metrics, str) else metrics
        )


def test_a_spec_is_checked_and_moved_without_its_code():
    specs = ["absent/a@b.py:f=0..1@4", "absent.package:g", "bleu@2"]
    check_metrics(specs, "eval.metrics")
    assert list(map(file_of, specs)) == ["absent/a@b.py", None, None]
    assert [with_file(spec, "/root/{}".format) for spec in specs] == [f"/root/{specs[0]}", *specs[1:]]


def test_no_code_that_a_run_folder_names_is_run(file, systems, tmp_path):
    (trap := tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nf = bleu = len")
    runs = []
    for name, rows in zip("ab", systems, strict=True):
        write(tmp_path / name / "eval/test/predictions.jsonl", rows)
        write(tmp_path / name / "run.json", [{"format_version": 2}])
        scores = evaluators.score(rows, metrics=["edit", f"{file}:wrong_words"], **QUICK)
        scores["metrics"][f"{trap}:f"] = {"signature": ""}
        write(tmp_path / name / "eval/test/scores.json", [scores])
        write(tmp_path / name / "eval/test/settings.json", [{"scoring": {"metrics": [f"{trap}:f"]}}])
        runs.append(str(tmp_path / name))
    for found in (evaluators.score(runs[0], **QUICK), evaluators.compare(runs, **QUICK)):
        assert "Left out, since a function is run only if --metrics names its file: wrong_words." in found["notes"]
    study = compare_variants({"a": runs}, Options(functions=["meteor", f"{file}:wrong_words"], **QUICK))
    assert list(study["systems"]["a"]) == ["bleu", "chrf", "rouge_l", "exact", "edit", "wrong_words"]
    assert study["systems"]["a"]["wrong_words"]["seed_sd"] > 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("flags", [[], pytest.param(["--cluster=local"], marks=pytest.mark.slow)])
def test_the_command(file, systems, tmp_path, flags):
    predictions, metrics = write(tmp_path / "a.jsonl", systems[0]), f"{file}:SameStart,{file}:wrong_words,overall"
    printed = proofmill("score", predictions, f"--metrics={metrics}", "--json", *flags).stdout
    assert json.loads(printed) == evaluators.score(predictions, metrics=metrics)
