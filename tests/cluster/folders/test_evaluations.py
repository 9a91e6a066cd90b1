"""Each evaluation of a run is kept, and a run knows what it read."""

import json
import shutil

import pytest

import evaluators
from cluster.stages.pipeline import evaluate_run
from data_pipeline import InputError
from tests.support.commands import read_jsonl
from tests.support.jobs import run_here, write_jsonl

TINY = ["model.width=8", "model.heads=2", "model.layers=1", "train.max_steps=1", "eval.max_new_tokens=3"]
LONG = "Every bounded monotone sequence of real numbers has a limit, and it is its supremum."
ROWS = [
    {"source": f"claim {n}", "target": f"proof {n}", "split": split}
    for n, split in enumerate(["train"] * 10 + ["valid"] * 2 + ["test"] * 12)
] + [{"source": LONG, "target": "By completeness.", "split": "train"}]


@pytest.fixture
def run(tmp_path, group):
    data = write_jsonl(tmp_path / "rows.jsonl", ROWS)
    run_here("demo/closed-book", tmp_path / "run", group, f"data.path={data}", *TINY)
    return tmp_path / "run"


@pytest.fixture
def evaluate(run):
    return lambda *keys: evaluate_run(str(run), keys)


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def names(run):
    return sorted(folder.name for folder in (run / "eval").iterdir())


def test_a_sample_leaves_the_full_evaluation_where_it_is(run, evaluate):
    full, own = files(run / "eval/test"), {name: files(run)[name] for name in ("config.yaml", "report.html")}
    result = evaluate("eval.limit=8")
    assert (result["scores"]["test"]["n"], result["folders"]) == (8, {"test": "test-limit-8"})
    assert files(run / "eval/test") == full
    assert own.items() <= files(run).items()
    assert evaluators.score(run, split="test-limit-8", metrics=["exact"])["n"] == 8
    assert evaluate()["scores"]["test"]["n"] == 12


def test_an_evaluation_that_is_replaced_is_kept_and_can_be_had_back(run, evaluate, tmp_path):
    first = files(run / "eval/test") | {"report.html": (run / "report.html").read_bytes()}
    evaluate("eval.beams=2")
    assert files(run / "eval/test-beams-1") == first
    evaluate("eval.metrics=chrf")
    assert len(names(run)) == 3

    (tmp_path / "rows.jsonl").unlink()  # so nothing can be generated
    evaluate("eval.beams=1")
    assert files(run / "eval/test")["predictions.jsonl"] == first["predictions.jsonl"]
    evaluate("eval.beams=2")
    kept = [json.loads((run / "eval" / name / "settings.json").read_text()) for name in names(run)[1:]]
    settings = [(item["generation"]["beams"], item["scoring"]["metrics"] == ["chrf"]) for item in kept]
    assert sorted(settings) == [(1, False), (1, True), (2, False), (2, True)]


def test_a_recipe_with_a_limit_keeps_the_full_evaluation_too(run, group, tmp_path):
    full = files(run / "eval/test")
    run_here("demo/closed-book", run, group, f"data.path={tmp_path}/rows.jsonl", *TINY, "eval.limit=4")
    assert len(read_jsonl(run / "eval/test/predictions.jsonl")) == 4
    assert full.items() <= files(run / "eval/test-limit-none").items()


def test_edited_data_is_refused_and_missing_data_is_told(run, evaluate, tmp_path, capfd):
    write_jsonl(tmp_path / "rows.jsonl", [*ROWS[:-2], ROWS[-2] | {"target": "corrected"}, ROWS[-1]])
    with pytest.raises(InputError, match=r"content of data\.path has changed.*data\.path=FILE"):
        evaluate()
    (tmp_path / "rows.jsonl").unlink()
    capfd.readouterr()
    assert evaluate()["scores"]["test"]["n"] == 12
    assert "cannot be read now" in " ".join(capfd.readouterr().err.split())


def test_a_run_is_not_scored_on_splits_that_have_moved(run, evaluate):
    record = json.loads((run / "run.json").read_text())
    record["data_hashes"]["the splits"] = "those of other libraries"
    (run / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="the splits has changed"):
        evaluate("eval.beams=2")


def test_a_damaged_marker_is_named(run, evaluate):
    (run / "eval/test/settings.json").write_text("{}")
    with pytest.raises(InputError, match=r"settings\.json is damaged"):
        evaluate()


def test_scores_follow_an_edit_of_the_corpus_that_they_go_by(run, evaluate, tmp_path):
    pages = tmp_path / "pages.jsonl"
    for title in ("A", "B"):
        write_jsonl(pages, [{"title": title, "contents": "Text"}])
        evaluate(f"eval.corpus={pages}", "eval.metrics=ref_hallucinated")
    assert sum("corpus_hash" in name for name in names(run)) == 1


def test_new_data_is_searched_for_near_copies_of_the_training_rows(run, evaluate, tmp_path, capfd):
    rows = [ROWS[0], {"source": LONG.replace("Every", "Each"), "target": "By completeness."}, ROWS[-2]]
    new = write_jsonl(tmp_path / "new.jsonl", [{key: row[key] for key in ("source", "target")} for row in rows])

    def marked():
        [name] = evaluate(f"data.path={new}")["scores"]
        lines = read_jsonl(run / "eval" / name / "predictions.jsonl")
        shutil.rmtree(run / "eval" / name)
        return [line["near_copy"] for line in lines]

    assert marked() == [True, True, False]
    (tmp_path / "rows.jsonl").unlink()
    assert marked() == [True, False, False]
    assert "not near copies" in " ".join(capfd.readouterr().err.split())
