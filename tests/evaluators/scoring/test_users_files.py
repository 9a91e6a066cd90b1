"""Predictions as users have them: lists in cells, files of lines, their own scores, and our `--rows` read back."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import evaluators
from data_pipeline import InputError
from data_pipeline.core.storage import Location
from evaluators.reports.files import results_text, write_rows
from evaluators.scoring.measure import measure
from evaluators.scoring.names import short_names
from evaluators.scoring.options import Options
from tests.evaluators.commands import proofmill, proofmill_json
from tests.support.jobs import write_jsonl
from tests.support.scoring import noisy_copies, rows_of

A, B = noisy_copies(40, [0.1, 0.4], topic=["x", "y"] * 20)
QUICK = {"resamples": 100}


def values(file, **options):
    return {name: entry["value"] for name, entry in evaluators.score(file, **QUICK, **options)["metrics"].items()}


def as_csv(folder, **columns):
    pd.DataFrame(columns).to_csv(folder / "a.csv")
    return folder / "a.csv"


def lines(file, texts, end="\n"):
    file.write_bytes("".join(text + end for text in texts).encode())
    return file


def column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize("spell", [list, tuple, np.array, json.dumps])
def test_a_list_in_a_csv_scores_as_it_does_in_parquet(tmp_path, spell):
    written, wanted = [["f' = 1", "x"], ["a\nb", "\\frac 1 2"]], [["y", "f' = 1"], ["\\frac 1 2"]]
    file = as_csv(tmp_path, prediction=list(map(spell, written)), reference=list(map(spell, wanted)))
    assert values(file, metrics="exact,exact@2") == {"exact": 50, "exact@2": 100}
    assert "--as-text prediction" in evaluators.score(file)["notes"][0]
    assert values(file, metrics="exact", as_text=["prediction", "reference"]) == {"exact": 0}


def test_leans_lists_stay_texts_unless_they_are_named(tmp_path):
    file = as_csv(tmp_path, prediction=["[1, 2]", "[3]"], reference=["[1, 2]", "[3, 4]"])
    assert values(file, metrics="exact") == {"exact": 50}
    assert "--as-list prediction" in evaluators.score(file)["notes"][0]
    assert values(file, metrics="exact", as_list=["prediction", "reference"]) == {"exact": 100}
    assert values(as_csv(tmp_path, prediction=["[]", "x"], reference=["[]", "x"]), metrics="chrf") == {"chrf": 100}


def test_lists_of_numbers_are_noted_though_one_is_empty(tmp_path):
    file = as_csv(tmp_path, prediction=[[1, 2], []], reference=[1, 3])
    assert "--as-list prediction" in evaluators.score(file, **QUICK)["notes"][0]


def test_a_column_that_could_be_either_is_refused_until_a_flag_settles_it(tmp_path):
    file = as_csv(tmp_path, prediction=["x", "['a', 'b']"], reference=["x", "a"])
    with pytest.raises(InputError, match=r"line 3: .* 1 of the 2 .* --as-list prediction or --as-text prediction"):
        evaluators.score(file)
    assert values(file, metrics="exact", as_list="prediction") == {"exact": 100}
    assert values(file, metrics="exact", as_text="prediction") == {"exact": 50}


def test_a_list_of_titles_is_one_ranking():
    ranking = [f"T{n}" for n in range(12)]
    rows = rows_of([ranking, ranking[::-1]], [["T0", "T9", "T10"], ["T11"]])
    assert values(rows, metrics="recall10,full100,exact") == {"recall10": 75, "full100": 100, "exact": 100}
    assert evaluators.score(rows, metrics="recall10")["notes"][0] == "Rows have 1-3 references."
    with pytest.raises(InputError, match="one ranking, which recall10 scores"):
        evaluators.score(rows, metrics="recall10@2")
    samples = rows_of([["A\nB", "C\nD"]], ["C"])
    assert values(samples, metrics="recall10,recall10@2") == {"recall10": 0, "recall10@2": 100}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_files_of_lines_score_as_in_sacrebleu(tmp_path, end):
    import sacrebleu

    written = ["a b c d e", "", "f g\u2028h i j", "k l m n", ""]
    wanted = [["a b c d", "x y", "f g h i j", "k l m", "z"], ["a b c d e", "y", "f g", "k l m n", "z z"]]
    references = [lines(tmp_path / f"ref.{n}", [*texts, ""], end) for n, texts in enumerate(wanted)]
    found = values(
        lines(tmp_path / "hyp.en", written, end), references=references, metrics="bleu", tokenizer="13a"
    )
    assert found["bleu"] == pytest.approx(sacrebleu.corpus_bleu(written, wanted).score)


def test_an_empty_last_line_is_a_row_in_whichever_file_has_a_partner_for_it(tmp_path):
    full, short = lines(tmp_path / "full.txt", "ab"), lines(tmp_path / "short.txt", ["a", ""])
    assert values(full, references=short, metrics="exact") == {"exact": 50}
    assert values(full, references=[short, full], metrics="exact") == {"exact": 100}
    assert values(short, references=[short, full], metrics="exact") == {"exact": 50}


def test_one_file_holds_the_references_of_all_systems(tmp_path):
    gold = write_jsonl(tmp_path / "gold.jsonl", [{k: row[k] for k in ("id", "reference", "topic")} for row in A])
    shuffled = [{"id": row["id"], "prediction": row["prediction"]} for row in B[::-1]]
    systems = {"a": lines(tmp_path / "a.txt", column(A, "prediction")), "b": shuffled}
    expected = evaluators.compare({"a": A, "b": B}, by="topic", **QUICK)
    assert evaluators.compare(systems, references=gold, by="topic", **QUICK) == expected
    assert evaluators.compare({"a": A, "b": shuffled}, by="topic", **QUICK) == expected
    with pytest.raises(InputError, match=r"3 ids of .*gold.jsonl are not in system 1: r37, r38, r39. --common"):
        evaluators.score(shuffled[3:], references=gold)
    assert evaluators.score(shuffled[3:], references=gold, common=True)["left_out"] == 3


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a", "b", "c"], {}, "hyp.txt has 3 rows and .*ref.txt has 2"),
        (["a"], {"common": True}, "hyp.txt has 1 rows and .*ref.txt has 2"),
        (["a", "b"], {"references": ()}, "give the file of references with --references"),
        (["a", "b"], {"by": "topic"}, "file of lines, and has no column 'topic'"),
        (['{"prediction": "a"}', '{"prediction": "b"}'], {}, "End its name in .jsonl"),
    ],
)
def test_lines_that_cannot_be_matched_are_refused(tmp_path, texts, options, message):
    options = {"references": lines(tmp_path / "ref.txt", "ab")} | options
    with pytest.raises(InputError, match=message):
        evaluators.score(lines(tmp_path / "hyp.txt", texts), **options)


def test_common_takes_the_shared_ids_and_counts_the_rest():
    with pytest.raises(InputError, match="--common takes those that all have"):
        evaluators.compare([A[2:], B[:-3]])
    result, expected = (evaluators.compare(s, common=True, **QUICK) for s in ([A[2:], B[:-3]], [A[2:-3], B[2:-3]]))
    assert (result["n"], result["left_out"], result["pairs"]) == (35, 5, expected["pairs"])
    assert result["notes"][0].endswith("5 of 40 ids (r0, r1, r37, r38, r39): system 1 lacks 2, system 2 lacks 3.")
    with pytest.raises(InputError, match="no id is in all"):
        evaluators.compare([A[:5], B[5:]], common=True)
    with pytest.raises(InputError, match="system 1 has no ids"):
        evaluators.compare([rows_of("ab", "xx"), rows_of("b", "x")], common=True)


def judged(scores, name="Judge"):
    return [{"id": n, name: score} for n, score in enumerate(scores)]


def test_a_column_of_row_scores_is_a_metric_with_intervals_and_tests():
    a, b = np.random.default_rng(0).integers(1, 6, (2, 60)).tolist()
    result = evaluators.compare({"a": judged([*a, 5]), "b": judged([*b, None])}, metrics="judge")
    estimate, [pair] = result["systems"]["a"]["judge"], result["pairs"]
    assert (estimate["value"], estimate["n"]) == (pytest.approx(np.mean(a)), 60)
    expected = stats.ttest_1samp(a, 0).confidence_interval()
    assert (estimate["low"], estimate["high"]) == pytest.approx(tuple(expected), abs=0.06)
    assert pair["p"]["t"] == pytest.approx(stats.ttest_rel(a, b).pvalue)
    assert result["notes"][0].startswith("1 of 61 rows do not count in judge: judge is empty.")


def test_own_scores_keep_to_their_range_and_direction():
    flags = evaluators.score(judged([True, *["FALSE"] * 11]), metrics="judge")["metrics"]["judge"]
    assert (flags["value"], flags["low"]) == (pytest.approx(1 / 12), 0)
    assert evaluators.score(judged([0] * 30), metrics="judge")["metrics"]["judge"]["high"] is None
    assert 5 > evaluators.score(judged([5] * 30), metrics="judge=1..5")["metrics"]["judge=1..5"]["low"] > 4
    assert values(judged(["0,5", "1,5"], "bleu"), metrics="column:bleu") == {"column:bleu": 1}
    result = evaluators.compare({"few": judged([0, 1]), "many": judged([4, 5])}, metrics="judge=inf..0", **QUICK)
    assert "| few | **0.500**" in results_text(result, "", "markdown")


@pytest.mark.parametrize(
    ("scores", "metric", "message"),
    [
        ([1, "good"], "judge", "row 2: judge must be a number"),
        ([1, "1,250"], "judge", "row 2: judge must be a number"),
        ([1, 6], "judge=1..5", "row 2: judge is 6"),
        ([1, 2], "judge=5", "worst and best"),
        ([1, 2], "jugde", "there is no metric 'jugde', and system 1 has no such column"),
    ],
)
def test_own_scores_that_are_refused(scores, metric, message):
    with pytest.raises(InputError, match=message):
        evaluators.score(judged(scores), metrics=metric)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("runs/fid/ runs/closed-book", "fid closed-book"),
        ("out/a/eval/out.jsonl out/b/eval/out.jsonl", "a b"),
        ("x/gpt-4.1.csv y/mine.jsonl.gz", "gpt-4.1 mine"),
        ("a/1.csv a/2.csv b/1.csv", "a/1 a/2 b/1"),
        ("out/a.csv out/a.jsonl", "a.csv a.jsonl"),
    ],
)
def test_short_names_tell_systems_apart(paths, names):
    assert list(short_names(paths.split()).values()) == names.split()


def test_names_reach_every_table_and_a_rows_file_is_compared_again(tmp_path):
    files = [write_jsonl(tmp_path / f"{name}.jsonl", rows) for name, rows in (("first", A), ("second", B))]
    outputs = ["-o", "t.md", "-o", "t.tex", "-o", "t.html", "-o", "t.json", "--rows", "rows.csv"]
    printed = proofmill("compare", *files, "--names", "Ours,GPT 4", *outputs, cwd=tmp_path).stdout
    assert "Ours - GPT 4" in printed
    for name, cell in (("t.md", "| GPT 4 |"), ("t.tex", "\nGPT 4 &"), ("t.html", "<td>GPT 4</td>")):
        assert cell in (tmp_path / name).read_text()
    document = json.loads((tmp_path / "t.json").read_text())
    assert document["names"] == dict(zip(document["systems"], ["Ours", "GPT 4"], strict=True))
    again = proofmill_json("compare", "rows.csv", cwd=tmp_path)["systems"]
    assert again == {document["names"][name]: scores for name, scores in document["systems"].items()}
    with pytest.raises(InputError, match="give this file alone to `compare`"):
        evaluators.score(tmp_path / "rows.csv")
    with pytest.raises(InputError, match="1 names for 2 systems"):
        evaluators.compare(files, names="Ours")


PIECES = [*"=-+@' \t\r\n\x1b\x9b\x00\",;x≤", "[", "]", "['a', 'b']", '["a"]', "[]", "[1, 2]", "id", "\\n"]
PIECES += ["[None]", "[null]", "()"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
CELL = TEXT | st.lists(TEXT, min_size=2, max_size=3)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(CELL, CELL, TEXT), min_size=1, max_size=4))
def test_a_rows_file_is_safe_to_open_and_reads_back_as_it_was(tmp_path_factory, cells):
    written, wanted, topics = zip(*cells, strict=True)
    rows = rows_of(written, wanted, topic=topics, id=[f"-{n}" for n in range(len(cells))])
    options, file = Options(metrics="exact", by="topic"), tmp_path_factory.mktemp("rows") / "rows.csv"
    before = measure([("a", rows)], options)
    write_rows(Location.of(file), before)
    assert not set(file.read_text()) & set("\x1b\x9b\x00")
    with file.open(newline="") as text:
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in csv.reader(text) for cell in row)
    after = measure([("a", file)], options)
    assert (after.rows.ids, after.rows.by, after.rows.references) == (
        before.rows.ids,
        before.rows.by,
        before.rows.references,
    )
    assert after.systems[0].predictions == before.systems[0].predictions


@pytest.mark.parametrize("text", ["[None]", "[nan]", "[null]", "()", "[ ]"])
def test_a_text_that_spells_a_list_of_nothing_reads_back_as_a_text(tmp_path, text):
    before = measure([("a", rows_of([text, ["a", "b"]], [text, "a"]))], Options(metrics="exact"))
    write_rows(Location.of(tmp_path / "rows.csv"), before)
    after = measure([("a", tmp_path / "rows.csv")], Options(metrics="exact"))
    assert after.systems[0].predictions == before.systems[0].predictions


def test_a_rows_file_keeps_the_groups_and_columns_that_its_figures_need(tmp_path):
    extra = [
        {"source": f"s{n // 2}", "nll": n, "target_tokens": 9, "cut_off": n < 3, "judge": n} for n in range(40)
    ]
    options = {"metrics": "bleu,perplexity,cut_off,judge", **QUICK}
    measured = measure([("a", [row | more for row, more in zip(A, extra, strict=True)])], Options(**options))
    write_rows(Location.of(tmp_path / "rows.csv"), measured)
    assert evaluators.score(tmp_path / "rows.csv", **options)["metrics"] == measured.scores()["metrics"]


def test_a_reply_with_no_answer_scores_nothing_and_is_counted_by_cause():
    replies = ["<think>So", "<think>So", "<think>So</think>", "<think>So</think>x", "", ""]
    rows = rows_of(replies, ["", "x", "x", "x", "x", "x"], no_answer=[None] * 5 + ["content_filter"])
    result = evaluators.score(rows, clean="reply", metrics="exact,ref_f1", **QUICK)
    assert [entry["value"] for entry in result["metrics"].values()] == pytest.approx([100 / 6] * 2)
    assert result["no_answer"] == {"reasoning_cut_off": 2, "only_reasoning": 1, "empty": 1, "content_filter": 1}
    assert "system 1: 2 replies have no answer, and score 0: cut off while reasoning." in result["notes"]
    assert "4 predictions hold reasoning" in " ".join(evaluators.score(rows, **QUICK)["notes"])


def test_a_helper_that_is_repeated_from_the_header_costs_nothing():
    helper, theorem = "def f (n : Nat) := n + 1\n", "theorem t : f 1 = 2 := rfl"
    rows = rows_of([helper + theorem, helper.replace("1", "2") + theorem], [theorem] * 2, header=[helper] * 2)
    assert [values([row], clean="lean", metrics="exact")["exact"] for row in rows] == [100, 0]


def test_whole_numbers_with_a_gap_score_as_in_the_frame(tmp_path):
    assert values(as_csv(tmp_path, prediction=[1, None], reference=[1, 2]), metrics="exact") == {"exact": 50}
    assert values(tmp_path / "a.csv", metrics="exact", as_text="prediction") == {"exact": 0}
    assert values(as_csv(tmp_path, prediction=[1, None], reference=["1.0", "x"]), metrics="exact") == {"exact": 50}


def test_a_row_whose_texts_are_the_columns_names_is_a_row(tmp_path):
    file = lines(tmp_path / "a.csv", ["id,prediction,reference", "1,x,x", "2,prediction,reference"])
    assert values(file, metrics="exact") == {"exact": 50}


def test_an_unproved_example_is_the_statement_and_a_proved_one_is_a_use():
    wanted = "def f := 1\nexample : f = 1 := by sorry"
    rows = [
        *rows_of([wanted.replace("f = 1", "f = 2")], [wanted]),
        *rows_of([wanted[:-8] + "rfl"], ["def f := 1"]),
    ]
    assert [values([row], clean="lean", metrics="exact")["exact"] for row in rows] == [0, 100]
