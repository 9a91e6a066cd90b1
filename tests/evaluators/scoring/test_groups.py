"""Rows that belong together are resampled together, with no flag."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evaluators
from evaluators.scoring.options import Options
from evaluators.scoring.seeds import compare_variants
from tests.support.data.variants import written
from tests.support.jobs import write_jsonl
from tests.support.scoring import noisy_copies, rows_of

QUICK = {"metrics": "bleu,rouge_l", "resamples": 200}
ONCE = noisy_copies(30, [0.2, 0.3])


def repeated(rows, column, **more):
    return [row | {"id": f"{row['id']}/{n}", column: row["id"], **more} for row in rows for n in range(4)]


def figures(document):
    keys = ("difference", "low", "high", "detectable")
    pairs = [pair for pair in document["pairs"] if pair["metric"] == "rouge_l"]
    return [found for pair in pairs for found in (*map(pair.get, keys), *pair["p"].values())]


@pytest.mark.parametrize("column", ["source", "proof", "copy_group", "pair"])
def test_copies_of_a_row_add_no_evidence(column):
    systems = [repeated(rows, column, direction="formalize") for rows in ONCE]
    result = evaluators.compare(systems, **QUICK)
    assert figures(result) == pytest.approx(figures(evaluators.compare(ONCE, **QUICK)))
    assert (result["n"], result["groups"], result["resampling"]["group"]) == (120, 30, column)
    assert "groups" not in evaluators.compare(systems, group="", **QUICK)
    assert evaluators.compare(systems, group="id", **QUICK)["groups"] == 120


def test_a_source_column_that_makes_large_groups_is_named():
    [rows] = noisy_copies(120, [0.2])
    notes = [
        evaluators.score([row | {"source": str(n % count)} for n, row in enumerate(rows)], **QUICK)["notes"]
        for count in (12, 60)
    ]
    assert [any("share their source" in note for note in found) for found in notes] == [True, False]


def test_the_groups_of_any_system_count_whatever_their_order():
    knows, lacks = repeated(ONCE[0], "copy_group"), repeated(ONCE[1], "other")
    assert [evaluators.compare(two, **QUICK)["groups"] for two in ([knows, lacks], [lacks, knows])] == [30, 30]


@given(st.lists(st.tuples(*[st.none() | st.integers(0, 12)] * 3), min_size=2, max_size=25))
def test_groups_are_the_connected_components(cells):
    cells = [*cells, (-1, -1, -1)]
    rows = rows_of(["a"] * len(cells), ["a"] * len(cells))
    groups = []
    for row, values in enumerate(cells):
        rows[row] |= (named := dict(zip(("source", "proof", "copy_group"), values, strict=True)))
        own = {item for item in named.items() if item[1] is not None}
        groups = [*(other for other in groups if not other & own), own.union(*filter(own.intersection, groups))]
    found = evaluators.score(rows, metrics="exact", resamples=100)
    assert found.get("groups", len(rows)) == len(groups)


def test_spacing_does_not_part_a_source_and_empty_cells_join_nothing(tmp_path):
    rows = rows_of(["a"] * 6, ["a"] * 6, source=["x  = y", "x = y\n", "", "", " ", "z"], copy_group=[""] * 6)
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    assert evaluators.score(tmp_path / "rows.csv", **QUICK)["groups"] == 5


def test_columns_that_only_share_a_name_make_no_groups():
    rows = [row | {"source": "minif2f", "pair": f"en-{n % 2}", "proof": n % 2} for n, row in enumerate(ONCE[0])]
    assert "groups" not in evaluators.score(rows, prediction="proof", **QUICK)


def test_the_steps_of_two_proofs_of_a_theorem_are_one_group_in_a_run_of_the_first_release(tmp_path):
    rows = [
        {"id": f"{theorem}.{proof}#{step}", "source": f"{theorem}" + f" step of {proof}" * step}
        | {"proof": f"{theorem}.{proof}", "prediction": "a", "reference": "a"}
        for theorem, proof, step in np.ndindex(5, 2, 3)
    ]
    (folder := tmp_path / "eval/test").mkdir(parents=True)
    write_jsonl(folder / "predictions.jsonl", rows)
    (folder / "scores.json").write_text(json.dumps({"metrics": {}, "resampling": {"group": "proof"}}))
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 1, "status": "finished"}))
    found = evaluators.score(tmp_path, **QUICK)
    assert (found["groups"], found["resampling"]["group"]) == (5, "proof, source")
    assert "Rows that share their source are one group" in found["notes"][0]


def test_a_study_counts_groups_and_samples_rows_as_before(tmp_path):
    runs = noisy_copies(30, [0.2, 0.22, 0.3, 0.33])

    def study(runs, **arguments):
        return compare_variants(written(tmp_path, a=runs[:2], b=runs[2:]), Options(**QUICK), **arguments)

    copied = [[row | {"level": n % 2} for n, row in enumerate(repeated(rows, "source"))] for rows in runs]
    result = study(copied, per_stratum=("level", 5))
    assert figures(result) == pytest.approx(figures(study(runs)))
    assert (result["groups"], result["sample"]["n"]) == (30, 10)


def test_theorems_with_several_proofs_do_not_make_equal_systems_differ():
    rng, rejected = np.random.default_rng(0), 0

    def system():
        distances = np.repeat(rng.integers(9, size=20), 5) + rng.integers(2, size=100)
        return rows_of(["x " * n for n in distances], [""] * 100, source=np.repeat(range(20), 5).tolist())

    for _ in range(60):
        [pair] = evaluators.compare([system(), system()], metrics="edit", resamples=200)["pairs"]
        rejected += pair["p_adjusted"] <= 0.05
    assert rejected <= 7  # a third of them, were rows taken one by one
