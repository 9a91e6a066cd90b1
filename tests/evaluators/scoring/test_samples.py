"""Samples as a row each, as a list, and beside a greedy prediction. Expected values are by `math.comb`."""

import csv
import json
import random
from math import comb
from statistics import fmean

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import evaluators
from data_pipeline.core.errors import InputError
from data_pipeline.core.run_format import RUN_FORMAT
from tests.evaluators.commands import proofmill_json
from tests.support.jobs import write_jsonl

COUNTS = [(number % 5, 4 + number % 3) for number in range(12)]
"""Each problem's right samples, and all of them. The right ones come last."""
ROWS = [
    {"id": f"p{problem}", "prediction": "ba"[at >= n - right], "reference": "a", "level": problem % 2}
    | {"passed": at >= n - right}
    for at in range(6)
    for problem, (right, n) in enumerate(COUNTS)
    if at < n
]


def pass_at(k, counts=COUNTS):
    return pytest.approx(fmean(100 * (1 - comb(n - right, k) / comb(n, k)) for right, n in counts))


def values(document):
    """On one scale: a column or a function of 0 and 1 keeps its own."""
    return {name: entry["value"] * (1 if "exact" in name else 100) for name, entry in document["metrics"].items()}


def scored(rows, metrics, **options):
    return evaluators.score(rows, metrics=metrics, resamples=100, **options)


def write_csv(file, rows):
    with file.open("w", newline="") as text:
        (writer := csv.DictWriter(text, list(rows[0]))).writeheader()
        writer.writerows(rows)
    return file


def with_samples(engine="transformers"):
    """As a run writes them. The greedy reply is right, and a wrong sample was cut off while reasoning."""
    good = {"prediction": "a", "raw": "<think>b</think>a", "cut_off": False, "no_answer": None}
    bad = {"prediction": "", "raw": "<think>a", "cut_off": True, "no_answer": "reasoning_cut_off"}
    return [
        {"id": f"p{problem}", "reference": "a", "engine": engine, **good}
        | {"samples": [bad] * (n - right) + [good] * right}
        for problem, (right, n) in enumerate(COUNTS)
    ]


def agrees(prediction, reference, passed):
    assert str(passed).lower() == str(prediction == reference).lower()
    return prediction == reference


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_rows_that_share_an_id_are_one_problems_samples(tmp_path, name):
    write = {"jsonl": write_jsonl, "csv": write_csv}.get(name[2:])
    write(tmp_path / name, ROWS) if write else pa.parquet.write_table(pa.Table.from_pylist(ROWS), tmp_path / name)
    asked = ["exact", "exact@1", "exact@3", "passed", "passed@3", agrees, "agrees@3"]
    found = scored(tmp_path / name, asked, samples=True, by="level")
    first = pytest.approx(100 * fmean(right == n for right, n in COUNTS))
    assert values(found) == dict.fromkeys(["exact", "passed", "agrees"], first) | {
        "exact@1": pass_at(1),
        **dict.fromkeys(["exact@3", "passed@3", "agrees@3"], pass_at(3)),
    }
    assert values(found["strata"]["1"])["passed@3"] == pass_at(3, COUNTS[1::2])
    text, column = (found["metrics"][name] for name in ("exact@3", "passed@3"))
    assert (100 * column["low"], 100 * column["high"]) == pytest.approx((text["low"], text["high"]))
    assert all(entry["signature"].endswith("|best-of:3|samples:4-6") for entry in (text, column))


@pytest.mark.parametrize("spell", [list, json.dumps, str, lambda flags: str(np.array(flags, int))])
def test_a_list_of_verdicts_needs_no_text(spell):
    rows = [{"ok": spell([False] * (n - right) + [True] * right)} for right, n in COUNTS]
    assert values(scored(rows, "ok@2,ok=0..1@4")) == {"ok@2": pass_at(2), "ok=0..1@4": pass_at(4)}


@pytest.mark.parametrize("k", [1, 100, 5000])
def test_many_samples_lose_no_digits(k):
    counts = [(1, 10_000), (3, 5000), (9000, 9000), (0, 5001)]
    rows = [{"ok": [1] * right + [0] * (n - right)} for right, n in counts]
    assert values(scored(rows, f"ok@{k}"))[f"ok@{k}"] == pass_at(k, counts)


def test_columns_of_scores_with_a_direction_a_gap_or_an_at_sign():
    assert scored([{"cost": [3, 1, 2]}], "cost=9..0@2")["metrics"]["cost=9..0@2"]["value"] == pytest.approx(4 / 3)
    found = scored([{"ok": [1, None]}, {"ok": [0, 1]}], "ok@1")
    assert values(found) == {"ok@1": 50}
    assert "1 of 2 rows do not count in ok@1: ok is empty for a sample." in found["notes"]
    assert values(scored([{"pass": 1, "pass@4": 0.25}], "pass@4")) == {"pass@4": 25}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"samples": False}, "row 13: the id 'p0' is also that of row 1. If .* give --samples"),
        ({"reference": "c"}, {}, "row 60: the samples of the id 'p11' differ in reference: 'c' here, and 'a' in"),
        ({"level": 7}, {"by": "level"}, "the samples of the id 'p11' differ in level"),
        ({"system": "other"}, {}, "The column 'system' tells them apart"),
        ({}, {"metrics": "exact@5"}, "exact@5 needs 5 predictions .* with the ids p0, p3, p6, p9"),
        ({}, {"metrics": "passed@5"}, "passed@5 needs 5 values of passed .* with the ids p0, p3, p6, p9"),
        ({}, {"metrics": "pased@2"}, "there is no metric 'pased'"),
        ({"passed": "maybe"}, {"metrics": "passed@2"}, "row 60: passed must be a number"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(InputError, match=message):
        evaluators.score([*ROWS[:-1], ROWS[-1] | change], **{"samples": True} | options)


def test_without_ids_there_are_no_problems():
    with pytest.raises(InputError, match="--samples: system 1 has no column 'id'"):
        evaluators.score([{"problem": 1, "prediction": "a", "reference": "a"}] * 2, samples=True)


def test_with_references_apart_cleaning_and_common_ids(tmp_path):
    replies = [{"id": row["id"], "prediction": f"<think>a</think>{row['prediction']}"} for row in ROWS]
    fewer = [row for row in replies if row["id"] != "p0"]
    random.Random(0).shuffle(fewer)
    gold = write_csv(tmp_path / "gold.csv", ROWS)
    options = {"samples": True, "references": [gold], "clean": "reply", "common": True, "by": "level"}
    found = evaluators.compare([replies, fewer], metrics="exact@2", resamples=100, **options)
    assert [system["exact@2"]["value"] for system in found["systems"].values()] == [pass_at(2, COUNTS[1:])] * 2


@pytest.mark.parametrize("options", [{}, {"prediction": "raw", "clean": "reply"}])
@pytest.mark.parametrize("spell", [list, json.dumps, str, lambda objects: str(np.array(objects))])
def test_the_greedy_prediction_is_no_draw(options, spell):
    rows = [row | {"samples": spell(row["samples"])} for row in with_samples()]
    found = scored(rows, "exact,exact@1,exact@4", **options)
    assert values(found) == {"exact": 100, "exact@1": pass_at(1), "exact@4": pass_at(4)}
    assert "system 1: 39 of 60 samples were cut off." in found["notes"]
    assert "system 1: 39 of 60 samples have no answer, and score 0: cut off while reasoning." in found["notes"]


def test_samples_as_an_ordinary_list():
    found = scored(with_samples(), "exact,exact@4", prediction="samples")
    assert values(found) == {"exact": pytest.approx(100 / 12), "exact@4": pass_at(4)}
    assert found["no_answer"] == {"reasoning_cut_off": 39}


def test_rows_of_another_direction_need_no_samples():
    rows = [row | {"direction": "formalize"} for row in with_samples()]
    rows += [{"id": "back", "prediction": "a", "reference": "a", "direction": "informalize"}]
    found = scored(rows, "exact,formalize_rouge_l@2")["metrics"]
    assert (found["exact"]["value"], found["formalize_rouge_l@2"]["value"]) == (100, pass_at(2))
    with pytest.raises(InputError, match=r"the ids back\. The prediction beside its samples is not one of them"):
        scored(rows, "exact@1")


def test_a_count_of_samples_is_no_list():
    assert (
        values(scored([{"prediction": ["b", "a"], "reference": "a", "samples": 2}], "exact@2"))["exact@2"] == 100
    )


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("rows", "metrics"), [(ROWS, "exact@2,passed,passed@3"), (with_samples(), "exact,exact@2")]
)
def test_a_file_of_rows_gives_the_same_figures(tmp_path, suffix, rows, metrics):
    flags = "--samples", f"--metrics={metrics}", "--resamples=100"
    first = proofmill_json(
        "score", write_jsonl(tmp_path / "a.jsonl", rows), *flags, f"--rows={tmp_path}/b.{suffix}"
    )
    assert proofmill_json("score", tmp_path / f"b.{suffix}", *flags)["metrics"] == first["metrics"]


def test_the_engine_is_in_each_signature_and_a_difference_is_noted():
    def compared(*engines):
        found = evaluators.compare(list(map(with_samples, engines)), metrics="exact,cut_off", resamples=100)
        return found, [note for note in found["notes"] if "engines differ" in note]

    found, [note] = compared("transformers", "vllm 0.9")
    assert "transformers for system 1; vllm 0.9 for system 2" in note
    assert all(entry["signature"].endswith("|engine:vllm 0.9") for entry in found["systems"]["system 2"].values())
    assert compared("vllm", "vllm", None)[1] == []


def test_a_runs_evaluation_folder_is_a_system_with_its_own_scores(tmp_path):
    for name in ("test", "test-baseline"):
        (folder := tmp_path / "run/eval" / name).mkdir(parents=True)
        file = write_jsonl(folder / "predictions.jsonl", with_samples())
        (folder / "scores.json").write_text(json.dumps(scored(file, "exact,exact@4")))
    (tmp_path / "run/run.json").write_text(json.dumps({"format_version": RUN_FORMAT}))
    found = proofmill_json("compare", "run", "run/eval/test-baseline/", "--resamples=100", cwd=tmp_path)
    assert list(found["names"].values()) == ["run", "test-baseline"]
    assert [system["exact@4"]["value"] for system in found["systems"].values()] == [pass_at(4)] * 2
