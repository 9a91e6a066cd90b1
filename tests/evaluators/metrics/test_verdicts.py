"""Which rows count in a rate of Lean's, and what the verdicts that 0.1.0 stored mean."""

import json

import pytest

import evaluators
from cluster.config.migration import migrated
from data_pipeline import InputError
from evaluators.scoring.measure import measure
from evaluators.scoring.options import Options
from tests.support.jobs import write_jsonl


def rows_with(**columns):
    cells = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return [{"id": number, "prediction": "a", "reference": "b"} | row for number, row in enumerate(cells)]


def rate(rows, metric):
    found = evaluators.score(rows, metrics=metric, resamples=100)["metrics"][metric]
    return found["value"], found["n"]


@pytest.mark.parametrize(
    ("metric", "column"),
    [("lean_pass", "passed"), ("lean_pass_at_k", "passed_at_k"), ("round_trip_pass", "round_trip_passed")],
)
def test_the_reference_alone_chooses_the_rows(metric, column):
    references = [True, True, True, True, False, None]
    rows = rows_with(reference_passed=references, **{column: [True, False, None, None, True, True]})
    assert rate(rows, metric) == (25, 4)
    assert rate(rows, "reference_pass") == (80, 5)


def test_with_no_verdicts_on_references_every_row_counts():
    rows = rows_with(passed=[True, None, None, False])
    assert rate(rows, "lean_pass") == (25, 4)
    assert "2 predictions could not be type-checked" in " ".join(
        evaluators.score(rows, metrics="lean_pass")["notes"]
    )


def test_what_the_first_release_only_parsed_is_read_as_parsed(tmp_path):
    rows = rows_with(passed=[True, False], reference_passed=[True] * 2, checker=["parse: Lean 4"] * 2)
    (tmp_path / "eval/test").mkdir(parents=True)
    (tmp_path / "run.json").write_text('{"format_version": 1}')
    write_jsonl(tmp_path / "eval/test/predictions.jsonl", rows)
    stored = {"lean_pass": {"value": 50, "signature": "checked:prediction|checker:parse: Lean 4|mean:rows"}}
    (tmp_path / "eval/test/scores.json").write_text(json.dumps({"metrics": stored}))
    assert {name: found["value"] for name, found in evaluators.score(tmp_path)["metrics"].items()} == {
        "lean_parse": 50
    }
    with pytest.raises(InputError, match="was only parsed, which gives lean_parse"):
        rate(rows, "lean_pass")
    newer = rows_with(parsed=[True] * 2, reference_parsed=[True] * 2, parser=["Lean 4"] * 2)
    assert evaluators.compare({"a": newer, "b": tmp_path}, metrics="lean_parse")["pairs"][0]["difference"] == 50


@pytest.mark.parametrize(("level", "metric"), [("parse", "lean_parse"), ("typecheck", "lean_pass")])
def test_a_recipe_of_the_first_release_names_what_its_level_measured(level, metric):
    scoring = {"metrics": ["bleu", "lean_pass"], "lean": {"level": level}}
    recipe = migrated({"data": {}, "eval": scoring, "search": {"objective": "lean_pass", "confirm_metric": None}})
    assert recipe["eval"]["metrics"] == ["bleu", metric]
    assert recipe["search"] == {"objective": metric, "confirm_metric": None}


def test_the_first_releases_ok_for_a_row_that_it_could_not_check_is_shown_as_unchecked():
    rows = rows_with(verdict=["ok"] * 2, message=["", "Only parsed: it imports Mathlib, which is not loaded."])
    [system] = measure([("a", rows)], Options(), for_report=True).systems
    assert system.columns["verdict"] == ["ok", "unchecked"]
