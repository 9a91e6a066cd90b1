import csv
import gzip
import json
import subprocess
import sys
import unicodedata

import pyarrow as pa
import pytest
from pyarrow import parquet

import evaluators
from data_pipeline import InputError
from evaluators.scoring.reading.texts import MAX_TEXT_CHARACTERS
from tests.evaluators.commands import proofmill, proofmill_json
from tests.support.jobs import write_jsonl
from tests.support.scoring import noisy_copies, rows_of

A, B = noisy_copies(40, [0.1, 0.4], topic=["x", "y"] * 20)


def test_a_spreadsheets_file_and_parquet_score_like_the_clean_one(tmp_path):
    with (tmp_path / "sheet.csv").open("w", encoding="utf-8-sig", newline="") as file:
        header = [name.upper() for name in A[0]]
        csv.writer(file, delimiter=";").writerows(
            [["Results"], [], header, *(row.values() for row in A), [""] * 4]
        )
    parquet.write_table(pa.Table.from_pylist(A), tmp_path / "a.parquet")
    expected = evaluators.score(write_jsonl(tmp_path / "a.jsonl", A), by="topic")
    for name in ("sheet.csv", "a.parquet"):
        assert evaluators.score(tmp_path / name, by="topic") == expected


def test_lists_of_references_in_every_form(tmp_path):
    import numpy as np
    import pandas as pd

    written, wanted = ["a b", "[0, 1]", None], [["c", "a b"], ["[0, 1]"], ["d"]]
    expected = evaluators.score(rows_of(written, wanted))
    assert expected["metrics"]["exact"]["value"] == pytest.approx(200 / 3)
    frame = pd.DataFrame({"prediction": pd.array(written, "string"), "reference": list(map(np.array, wanted))})
    frame.assign(reference=[json.dumps(wanted[0]), "[0, 1]", "d"]).to_csv(tmp_path / "a.csv")
    for form in (frame, rows_of(written, map(tuple, wanted)), tmp_path / "a.csv"):
        assert evaluators.score(form)["metrics"] == expected["metrics"]


def test_ids_are_strings_and_default_to_row_numbers():
    numbered = rows_of("ab", "ab", id=[2, 1.0])[::-1]
    assert evaluators.compare([rows_of("bx", "ba"), numbered], metrics="exact")["pairs"][0]["difference"] == -50


def changed(rows, index, **cells):
    return [row | cells if n == index else row for n, row in enumerate(rows)]


@pytest.mark.parametrize(
    ("systems", "options", "message"),
    [
        ([A, B[2:] + changed(B[:1], 0, id="z")], {}, r"2 only in system 1 \(r0, r1\); 1 only in system 2 \(z\)"),
        ([A, changed(B, 7, reference="other")], {}, "different references in 1 rows, with the ids r7"),
        ([A, changed(B, 7, topic="z")], {"by": "topic"}, "different values of --by in 1 rows, with the ids r7"),
        ([A, changed(B, 7, id="r2")], {}, "system 2, row 8: the id 'r2' is also that of row 3"),
        ([A, changed(B, 7, id=None)], {}, "row 8: the id is empty"),
        ([A, changed(B, 7, prediction="x" * (MAX_TEXT_CHARACTERS + 1))], {}, "row 8: the prediction has 200,001"),
        ([A, changed(B, 7, prediction={"text": "x"})], {}, "row 8: the prediction must be a text"),
        ([A, []], {}, "system 2 holds no rows"),
        ([A], {}, "two or more"),
        ([A, [*B[:3], *rows_of("a", "a")]], {}, "row 4: some rows have an id and others do not"),
        (
            [A, B],
            {"prediction": "output"},
            "columns are: 'prediction', 'reference', 'id', 'topic'.*--prediction NAME",
        ),
        ([A, B], {"id": "name"}, "no column 'name'"),
        ([A, B], {"by": "level"}, "no column 'level'"),
        ([changed(A, 0, topic=""), B], {"group": "topic"}, "row 1: the column 'topic' is empty"),
        ([A, B], {"metrics": "blue"}, r"Did you mean bleu\?"),
        ([A, B], {"metrics": "perplexity"}, "row 1: perplexity needs finite numbers"),
        ([A, B], {"tokenizer": "bpe"}, "--tokenizer bpe"),
        ([A, B], {"resamples": 0}, "--resamples 0"),
        (noisy_copies(201, [0, 0]), {"by": "id"}, "201 values. The limit is 200"),
    ],
)
def test_refusals(systems, options, message):
    with pytest.raises(InputError, match=message):
        evaluators.compare(systems, **options)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_truncated_file_names_the_row(tmp_path, zipped):
    content = "".join(json.dumps(row) + "\n" for row in noisy_copies(900, [0.5])[0]).encode()
    file = tmp_path / ("a.jsonl" + ".gz" * zipped)
    file.write_bytes((gzip.compress(content) if zipped else content)[:-60])
    with pytest.raises(InputError, match=r"line [89]\d\d"):
        evaluators.score(file)


def test_empty_texts_are_scored_and_counted():
    result = evaluators.score(rows_of([None, " ", "a", "a"], ["a", "a", "a", ""]), metrics="exact,ref_f1")
    assert (result["n"], result["metrics"]["exact"]["value"]) == (4, 25)
    for note in ("2 predictions are empty", "1 references are empty", "4 references cite nothing"):
        assert note in " ".join(result["notes"])


def test_text_that_differs_only_in_composition_is_the_same():
    texts = ["Gödel", "a ≠ b", "[[Bézout]]"]
    loose = [unicodedata.normalize("NFD", text) for text in texts]
    composed, decomposed = (rows_of(side, side, id=side, topic=side) for side in (texts, loose))
    mixed = rows_of(loose, texts, id=texts, topic=loose)
    options = {"by": "topic", "metrics": "exact,chrf,ref_f1", "resamples": 100}
    result = evaluators.compare([composed, decomposed, mixed], **options)
    assert {entry["value"] for system in result["systems"].values() for entry in system.values()} == {100}
    assert list(result["strata"]) == sorted(texts)
    both = rows_of(texts * 2, texts * 2, source=texts + loose, topic=texts + loose)
    assert (len(evaluators.score(both, **options)["strata"]), evaluators.score(both)["groups"]) == (3, 3)
    kept = evaluators.score(mixed, metrics="exact", keep_unicode=True)["metrics"]["exact"]
    assert (kept["value"], "unicode:kept" in kept["signature"]) == (0, True)
    assert evaluators.score(rows_of(["ℝ", "x²"], ["R", "x2"]))["metrics"]["exact"]["value"] == 0


def run_folder(folder, rows, tokens):
    (folder / "eval/test").mkdir(parents=True)
    (folder / "run.json").write_text('{"format_version": 1}')
    write_jsonl(
        folder / "eval/test/predictions.jsonl", [row | {"nll": 1.0, "target_tokens": tokens} for row in rows]
    )
    (folder / "eval/test/scores.json").write_text(json.dumps({"metrics": {"perplexity": {}, "edit": {}}}))
    return folder


def test_runs_add_their_own_metrics_but_never_perplexities_over_different_tokens(tmp_path):
    a, b, c = (run_folder(tmp_path / name, rows, n) for name, rows, n in (("a", A, 5), ("b", B, 5), ("c", B, 6)))
    assert [pair["metric"] for pair in evaluators.compare([a, b])["pairs"]][3:] == ["exact", "perplexity", "edit"]
    result = evaluators.compare([a, c])
    assert "perplexity" not in result["systems"][str(a)]
    assert "Perplexity is left out" in result["notes"][0]
    assert "run's own files" in proofmill("score", a, "--rows", a / "eval/test/predictions.jsonl", expect=2).stderr
    with pytest.raises(InputError, match="given twice"):
        evaluators.compare([a, a, b])
    with pytest.raises(InputError, match="not comparable"):
        evaluators.compare([a, c], metrics="perplexity")
    with pytest.raises(InputError, match=r"no predictions for valid\. Choose one of test"):
        evaluators.score(a, split="valid")


def test_the_commands_print_the_contracts_documents(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", A)
    write_jsonl(tmp_path / "b.jsonl", B)
    scores = proofmill_json("score", "a.jsonl", "--by", "topic", cwd=tmp_path)
    assert scores == evaluators.score(A, by="topic")
    assert list(scores["metrics"]) == ["bleu", "chrf", "rouge_l", "exact"]
    assert {"value", "low", "high", "signature"} <= scores["strata"]["x"]["metrics"]["bleu"].keys()
    result = proofmill_json("compare", "./b.jsonl", "a.jsonl", "--metrics", "bleu", "--seed", "3", cwd=tmp_path)
    assert result == evaluators.compare({"./b.jsonl": B, "a.jsonl": A}, metrics=["bleu"], seed=3)
    [pair] = result["pairs"]
    assert (pair["a"], pair["b"], pair["difference"] < 0) == ("./b.jsonl", "a.jsonl", True)
    assert (pair["p"]["t"], pair["p"]["wilcoxon"], pair["cohen_d"], pair["cohen_dz"]) == (None,) * 4
    assert f"{pair['difference']:+.2f}" in proofmill("compare", "b.jsonl", "a.jsonl", cwd=tmp_path).stdout
    assert "absent.csv: no such file" in proofmill("score", "absent.csv", expect=2).stderr
    assert "also read" in proofmill("score", "a.jsonl", "--rows", "a.jsonl", expect=2, cwd=tmp_path).stderr


def test_a_small_file_needs_nothing_that_training_does(tmp_path):
    file = write_jsonl(tmp_path / "a.jsonl", A)
    command = [sys.executable, "-Ximporttime", "-m", "proofmill", "compare", file, file, f"-o{tmp_path}/a.html"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in report.splitlines()}
    assert "rapidfuzz" in imported
    assert not imported & {"torch", "ray", "transformers", "tokenizers", "wandb", "datasets", "optuna", "gensim"}
    assert "data_pipeline.languages.lean.grammar" not in imported
