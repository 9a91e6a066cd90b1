"""The translation family on plain files, through the real stages in this process."""

import gzip
import json

import pytest

from benchmarks import jobs
from cluster import load_recipe
from cluster.tools.generation import Generator
from data_pipeline import InputError
from data_pipeline.core.settings import SPLITS
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.prepare.spool import LISTED_DROPS
from tests.support.commands import read_jsonl
from tests.support.jobs import run_here

PAIRS = [(f"the number {n}", f"{n} ;") for n in range(30)]


def files(folder, pairs, split="", spelt=lambda text: text.encode(), suffix=""):
    keys = []
    for side, key in enumerate(("path", "target_path")):
        file = folder / f"{split or 'train'}.{('src', 'tgt')[side]}{suffix}"
        file.write_bytes(spelt("".join(f"{pair[side]}\n" for pair in pairs)))
        keys.append(f"data.{split}{'_' * bool(split)}{key}={file}")
    return keys


def prepared(folder, *overrides):
    records = jobs.prepared(load_recipe("corpus/parallel", overrides), Location.of(folder / "run"))[1].records
    rows = {split: [(r["source"], r["target"]) for r in Shards(records.files(split))] for split in SPLITS}
    return rows, records.manifest


@pytest.mark.parametrize(
    ("spelt", "suffix"),
    [
        (lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), ""),
        (lambda text: gzip.compress(text.encode()), ".gz"),
        (lambda text: text.removesuffix("\n").encode(), ""),
        *((lambda text, sign=sign: text.replace("the ", f"the{sign}").encode(), "") for sign in "\r\f\x85\u2028"),
    ],
)
def test_how_the_files_are_saved_changes_nothing(tmp_path, spelt, suffix):
    plain, _ = prepared(tmp_path, *files(tmp_path, PAIRS))
    assert sorted(pair for split in SPLITS for pair in plain[split]) == sorted(PAIRS)
    assert prepared(tmp_path, *files(tmp_path, PAIRS, spelt=spelt, suffix=suffix))[0] == plain


def test_an_empty_line_is_counted_and_shifts_nothing(tmp_path):
    rows, manifest = prepared(tmp_path, *files(tmp_path, [("", "a"), *PAIRS[:9], ("b", " "), *PAIRS[9:]]))
    assert sorted(pair for split in SPLITS for pair in rows[split]) == sorted(PAIRS)
    assert [(r["id"], r["reason"]) for r in manifest["dropped"]] == [("1", "empty source"), ("11", "empty target")]


def test_blank_lines_at_the_end_of_one_file_are_no_rows(tmp_path):
    keys = files(tmp_path, PAIRS)
    with (tmp_path / "train.tgt").open("a") as file:
        file.write("\n \n")
    rows, _ = prepared(tmp_path, *keys)
    assert sorted(pair for split in SPLITS for pair in rows[split]) == sorted(PAIRS)


def test_files_of_unequal_length_are_refused_with_both_counts(tmp_path):
    keys = files(tmp_path, PAIRS)
    (tmp_path / "train.tgt").write_text("a\n" * 1200)
    with pytest.raises(InputError, match=r"train.src has 30 lines and data.target_path=.*train.tgt has 1,200\."):
        prepared(tmp_path, *keys)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data.target_path=null"], "is no table by its name.* data.target_path"),
        (["data.target_path=absent.tgt"], "data.target_path=absent.tgt: no such file"),
        (["data.test_target_path=a"], "data.test_target_path is set, and data.test_path is not"),
        (["data.test_rows=31"], "data.test_rows=31: so many cannot be held out of 30 rows"),
        (["data.test_rows=20", "data.valid_rows=10"], "data.valid_rows=10: so many cannot"),
        (["data.test_rows=2", "data.test_fraction=0.5"], "set one to null"),
        (["data.aligned_path=a"], "data.aligned_path is set, and it has no use"),
        (["model.name=facebook/bart-base"], "starts from scratch"),
    ],
)
def test_refusals(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, *files(tmp_path, PAIRS), *overrides)


def test_counts_are_of_distinct_rows_and_nothing_held_out_is_trained_on(tmp_path):
    own = [(source, f"x = {target}") for source, target in PAIRS]
    linked = [(source, f"also {target}") for source, target in own[:10]] + [(f"n {t}", t) for _, t in own[5:15]]
    pairs, counts = [*own, *linked] * 9, ["data.valid_rows=7", "data.test_rows=11"]
    rows, manifest = prepared(tmp_path, *files(tmp_path, pairs), *counts)
    assert [len(set(rows[split])) for split in SPLITS] == [len(rows[split]) for split in SPLITS] == [32, 7, 11]
    for side in (0, 1):
        assert sum(len({pair[side] for pair in rows[split]}) for split in SPLITS) == len({p[side] for p in pairs})
    assert len(manifest["dropped"]) == LISTED_DROPS
    assert manifest["sources"][0]["unlisted"] == {"duplicate": 400 - LISTED_DROPS}
    reversed_, _ = prepared(tmp_path, *files(tmp_path, pairs[::-1]), *counts)
    assert set(reversed_["test"]) == set(rows["test"])
    assert set(prepared(tmp_path, *files(tmp_path, pairs), *counts, "data.seed=1")[0]["test"]) != set(rows["test"])


def test_the_copy_baseline_on_files_for_each_split(tmp_path, group, capfd):
    long = " ".join(["the"] * 9)
    test = [PAIRS[0], ("never seen", "never seen"), ("a b", long)]
    keys = [*files(tmp_path, [*PAIRS, (long, "1")]), *files(tmp_path, [("v", "w")], "valid")]
    keys += [*files(tmp_path, test, "test"), "model.sentence_tokens=8"]
    scores = run_here("corpus/parallel", run := tmp_path / "run", group, *keys)["scores"]["test"]["metrics"]
    lines = read_jsonl(run / "eval/test/predictions.jsonl")
    assert [(line["prediction"], line["reference"]) for line in lines] == test
    assert [round(scores[name]["value"]) for name in ("exact", "edit_le2", "edit_le3")] == [33, 33, 67]
    manifest = json.loads((run / "data.json").read_text())
    train, notes = manifest["splits"]["train"], manifest["splits"]["test"]["notes"]
    assert (train["examples"], train["unlisted"]) == (29, {"over 8 tokens (model.sentence_tokens)": 1})
    assert (notes["over_length"], notes["unknown_tokens"], notes["target_truncated"]) == (1, 3, 0)
    assert [row["reason"] for row in manifest["dropped"]] == ["a training row that occurs in test"]
    assert "1 rows were dropped: over 8 tokens" in capfd.readouterr().err
    [answer] = Generator(str(run), []).answer([("TEXT", {"source": "the  unheard"})])
    assert answer["prediction"] == "the unheard"
