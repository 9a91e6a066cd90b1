"""Retrieval as a stage, and a trained run in a student's hands. No Ray."""

import json
import shutil
from statistics import fmean

import pytest

import cluster
from cluster.cli.main import main
from data_pipeline import InputError
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.prepare.records import TRAIN_FINGERPRINTS, load_fingerprints
from tests.support.commands import read_jsonl
from tests.support.jobs import column, run_here, write_jsonl
from tests.support.models import tiny, tiny_naturalproofs
from tests.support.scoring import value

RETRIEVED, GOLD = "grounded/fid-retrieved", "grounded/fid-gold"
STATEMENT = {"title": "Theorem 9", "source": "Every graph has property 9."}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return tiny_naturalproofs(tmp_path_factory.mktemp("retrieval") / "corpus.json")


def trained(recipe, corpus, group, name, *overrides, **options):
    run_here(recipe, corpus.parent / name, group, *tiny(recipe, corpus), *overrides, **options)
    return corpus.parent / name


@pytest.fixture(scope="module")
def retrieved(corpus, group):
    return trained(RETRIEVED, corpus, group, "retrieved")


@pytest.fixture(scope="module")
def gold(corpus, group):
    return trained(GOLD, corpus, group, "gold")


def cached(root, kind, split, holding):
    folders = (Location.of(folder) for folder in root.glob(f".proofmill-cache/{kind}/*/{split}"))
    shards = (Shards(file for file in folder.children() if file.name.endswith(".arrow")) for folder in folders)
    return next(list(rows) for rows in shards if holding in rows.schema.names)


def test_training_rows_retrieve_neither_themselves_nor_a_held_out_theorem(retrieved):
    rows = {
        split: cached(retrieved.parent, "retrieved", split, "retrieved") for split in ("train", "valid", "test")
    }
    held_out = {row["title"] for row in rows["valid"] + rows["test"]}
    for split, found in rows.items():
        for row in found:
            assert len(set(row["retrieved"])) == (53 if split == "train" else 65)
            assert row["title"] not in row["retrieved"]
            assert bool(held_out & set(row["retrieved"])) == (split != "train")


@pytest.mark.parametrize("method", ["dense", "bm25", "frequency"])
def test_nothing_of_a_validation_or_test_proof_reaches_training(tmp_path, group, method):
    def rewritten(split, proof):
        return proof if split == "train" else {"contents": ["Qux zyx."], "refs": ["Theorem 9", "Theorem 1"]}

    found = []
    for name, change in (("first", lambda _, proof: proof), ("second", rewritten)):
        (tmp_path / name).mkdir()
        corpus = tiny_naturalproofs(tmp_path / name / "corpus.json", change)
        settings = [f"retriever.model.method={method}", "model.denoise=true"]
        run = trained(RETRIEVED, corpus, group, "run", *settings, until="train")
        losses = column(read_jsonl(run / "history.jsonl"), "loss")
        found.append((cached(corpus.parent, "examples", "train", "passages"), losses))
    assert found[0] == found[1]


def test_a_finished_retriever_is_taken_and_its_column_is_cached(corpus, group, retrieved, tmp_path):
    before = {
        file: file.stat().st_mtime_ns for file in corpus.parent.glob(".proofmill-cache/retrieved/**/*.arrow")
    }
    lent = shutil.copytree(retrieved / "retriever", tmp_path / "lent")
    run = trained(RETRIEVED, corpus, group, "borrower", f"retriever.run={lent}")
    assert read_jsonl(run / "eval/test/predictions.jsonl") == read_jsonl(retrieved / "eval/test/predictions.jsonl")
    assert {file: file.stat().st_mtime_ns for file in before} == before != {}
    assert not (run / "retriever/history.jsonl").exists()
    shutil.rmtree(lent)
    assert cluster.generate(run, STATEMENT) == cluster.generate(retrieved, STATEMENT)


def test_a_retriever_that_learnt_the_test_proofs_or_is_none_is_refused(corpus, group, retrieved, gold, tmp_path):
    document = json.loads(corpus.read_text())
    splits = document["splits"]
    splits["test"]["examples"].append(splits["train"]["examples"].pop(0))
    (other := tmp_path / "other.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"was trained on 1 test rows of this run: '?100-0"):
        trained(RETRIEVED, other, group, "run", f"retriever.run={retrieved}/retriever")
    with pytest.raises(InputError, match=r"model.init_from=.* was trained on 1 test rows"):
        trained("grounded/retriever", other, group, "run", f"model.init_from={retrieved}/retriever")
    with pytest.raises(InputError, match="does not retrieve"):
        trained(RETRIEVED, other, group, "run", f"retriever.run={gold}")
    assert not (tmp_path / "run").exists()


def test_rows_learnt_by_the_starting_run_are_reported_and_remembered(corpus, group, gold, tmp_path, capfd):
    document = json.loads(corpus.read_text())
    splits = document["splits"]
    splits["test"]["examples"].append(splits["train"]["examples"].pop(0))
    (other := tmp_path / "other.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="was trained on 1 test rows"):
        trained(GOLD, other, group, "run", f"model.init_from={gold}")
    run = trained(GOLD, other, group, "run", f"model.init_from={gold}", "data.leakage=report", until="train")
    assert "was trained on 1 test rows" in " ".join(capfd.readouterr().err.split())
    ours, theirs = (load_fingerprints(Location.of(folder / TRAIN_FINGERPRINTS)) for folder in (run, gold))
    assert set(ours[0]) == set(theirs[0])


def test_an_edited_retriever_recipe_makes_a_different_run(corpus, group, tmp_path):
    (file := tmp_path / "mine.yaml").write_text("extends: grounded/retriever-bm25")
    trained(RETRIEVED, corpus, group, "edited", f"retriever.recipe={file}")
    file.write_text("extends: grounded/retriever-frequency")
    with pytest.raises(InputError, match=r"model\.method"):
        trained(RETRIEVED, corpus, group, "edited", f"retriever.recipe={file}")


def test_proofs_that_cite_nothing_train_a_gold_model_but_no_retriever(tmp_path, group):
    rows = [{"source": f"Theorem {n}.", "target": f"Proof {n}."} for n in range(60)]
    write_jsonl(table := tmp_path / "plain.jsonl", rows)
    for recipe in (RETRIEVED, "grounded/retriever"):
        with pytest.raises(InputError, match="has no pages to retrieve"):
            trained(recipe, table, group, "refused")
    assert not (tmp_path / "refused").exists()
    run = trained(GOLD, table, group, "run")
    assert (run / "report.html").exists()
    assert len(cluster.generate(run, ["Theorem 61."])) == 1


@pytest.mark.parametrize("recipe", [GOLD, "grounded/retriever"])
def test_awkward_rows_are_counted_in_the_manifest(tmp_path, group, recipe):
    document = json.loads(tiny_naturalproofs(corpus := tmp_path / "corpus.json").read_text())
    bare, lost, long = document["dataset"]["theorems"][55:58]
    bare["proofs"][0] |= {"contents": ["Plain."], "refs": []}
    lost["proofs"][0] |= {"contents": ["By [[Nowhere]] and [[Stub]]."], "refs": ["Nowhere", "Stub"]}
    long["contents"] = ["long " * 400]
    document["dataset"]["others"] = [{"id": 999, "title": "Stub", "contents": []}]
    corpus.write_text(json.dumps(document))
    manifest = json.loads((trained(recipe, corpus, group, "run") / "data.json").read_text())
    train = manifest["splits"]["train"]
    cut = "statement_truncated" if recipe == GOLD else "source_truncated"
    assert [
        train["notes"][key] for key in ("cites_nothing", "reference_missing", "reference_without_text", cut)
    ] == [1] * 4
    assert (train["examples"], manifest["corpus"]["without_text"]) == (48, 1)


def command(capfd, *arguments):
    capfd.readouterr()
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    printed = capfd.readouterr()
    assert ended.value.code == 0, printed.err
    return printed


def test_a_run_folder_alone_retrieves_and_writes_what_evaluation_wrote(retrieved, tmp_path, capfd):
    run = shutil.copytree(retrieved, tmp_path / "elsewhere")
    expected = read_jsonl(run / "eval/test/predictions.jsonl")[0]
    printed = command(capfd, "generate", run, STATEMENT["source"], f"--field=title={STATEMENT['title']}")
    assert printed.out == expected["prediction"] + "\n"
    assert f"References: {'; '.join(expected['given'])}" in printed.err
    assert not list(tmp_path.glob(".proofmill-cache"))


def test_a_gold_run_finds_references_unless_they_are_given(gold, retrieved, tmp_path, capfd):
    rows = [{"source": "Every lattice is a set."}, {"source": "x", "references": ["Theorem 3"]}, STATEMENT]
    arguments = ["generate", gold, "--file", write_jsonl(tmp_path / "in.jsonl", rows), "--json"]
    given = column(json.loads(command(capfd, *arguments).out)["rows"], "given")
    assert (given[0][0], len(given[0]), given[1]) == ("Definition:lattice", 8, ["Theorem 3"])
    dense = json.loads(command(capfd, *arguments, f"--set=retriever.run={retrieved}/retriever").out)["rows"]
    assert dense[2]["given"] == read_jsonl(retrieved / "eval/test/predictions.jsonl")[0]["given"] != given[2]


def test_four_next_steps_are_those_of_the_evaluation(corpus, group, retrieved, capfd):
    result = run_here(RETRIEVED, retrieved, group, *tiny(RETRIEVED, corpus), "eval.task=next_step")
    scores, lines = (
        result["scores"]["test-next-step"],
        read_jsonl(retrieved / "eval/test-next-step/predictions.jsonl"),
    )
    assert (scores["n"], scores["groups"], scores["resampling"]["linked_by"]) == (len(lines), 6, "proof")
    for name, texts in (("sentence_bleu", slice(1)), ("sentence_bleu@4", slice(4))):
        each = (
            [value("sentence_bleu", [text], [line["reference"]]) for text in line["prediction"]] for line in lines
        )
        assert scores["metrics"][name]["value"] == pytest.approx(fmean(max(row[texts]) for row in each))
    assert len(read_jsonl(retrieved / "eval/test/predictions.jsonl")) == 6
    assert cluster.load_recipe(str(retrieved / "config.yaml")).eval.task != "next_step"
    first, second = lines[:2]
    assert (first["reference"], second["reference"]) == ("By [[Definition:graph]].", "Done.")
    assert len(set(second["prediction"])) == 4
    assert cluster.suggest(retrieved, STATEMENT) == first["prediction"] != second["prediction"]
    fields = [STATEMENT["source"], f"--field=title={STATEMENT['title']}", f"--step={first['reference']}"]
    [row] = json.loads(command(capfd, "generate", retrieved, *fields, "--json").out)["rows"]
    assert row["prediction"] == second["prediction"]
    assert "\n4. " in command(capfd, "generate", retrieved, *fields).out
    with pytest.raises(InputError, match="suggests no steps"):
        cluster.suggest(retrieved / "retriever", STATEMENT)
