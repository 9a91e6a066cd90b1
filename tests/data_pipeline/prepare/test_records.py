import gzip
import json
import os
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline import InputError
from data_pipeline.core.settings import SPLITS, DataSettings, ExtraSource
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.prepare.inputs import open_inputs
from data_pipeline.prepare.records import TRAIN_FINGERPRINTS, load_fingerprints, prepare_records
from data_pipeline.prepare.splits import least_of_each, linked_rows
from tests.support.jobs import write_jsonl

FIELDS = {"title": "text", "references": "list", "reference_texts": "list"}


def pairs(count, start=0, **extra):
    return [{"source": f"claim {n}", "target": f"proof {n}", **extra} for n in range(start, start + count)]


@pytest.fixture
def prepare(tmp_path):
    def prepare(rows=None, trained_on=None, **settings):
        if rows is not None:
            settings["path"] = write_jsonl(tmp_path / "data.jsonl", rows)
        data = DataSettings(**settings)
        return prepare_records(
            open_inputs(data, FIELDS), data, FIELDS, Location.of(tmp_path / "cache"), trained_on
        )

    return prepare


def values(records, split, key="source"):
    return [row[key] for row in Shards(records.files(split))]


def sizes(records):
    return [len(Shards(records.files(split))) for split in SPLITS]


def test_fractions_follow_the_data_seed_and_not_the_order_of_the_file(prepare):
    rows = pairs(200)
    first = prepare(rows)
    assert sizes(first) == [155, 26, 19]
    assert sorted(text for split in SPLITS for text in values(first, split)) == sorted(
        row["source"] for row in rows
    )
    assert set(values(prepare(random.Random(0).sample(rows, 200)), "test")) == set(values(first, "test"))
    assert values(prepare(rows, valid_fraction=0.3), "test") == values(first, "test")
    assert values(prepare(rows, seed=1), "test") != values(first, "test")


def test_the_proofs_of_one_theorem_stay_in_one_split(prepare):
    records = prepare([{"source": f"claim {n // 3}", "target": f"proof {n}"} for n in range(90)])
    assert sizes(records) == [75, 6, 9]
    assert records.manifest["splits"]["test"]["leakage"]["rows"] == 0


def test_splits_from_a_column(prepare):
    rows = pairs(3, part="Train") + pairs(2, 3, part="validation") + pairs(1, 5, part="held")
    assert sizes(prepare(rows, columns={"split": "part"}, split_names={"held": "test"})) == [3, 2, 1]


def test_splits_from_files_with_more_training_sources(prepare, tmp_path):
    (tmp_path / "more.csv").write_text("statement,target,split\nA,B,train\nC,D,test\n")
    records = prepare(
        pairs(4),
        valid_path=write_jsonl(tmp_path / "valid.jsonl", pairs(2, 10)),
        test_path=write_jsonl(tmp_path / "test.jsonl", pairs(3, 20)),
        extra_train=[ExtraSource(str(tmp_path / "more.csv"), columns={"source": "statement"})],
    )
    assert sizes(records) == [5, 2, 3]
    assert values(records, "train", "id") == ["1", "2", "3", "4", "extra0:1"]
    [dropped] = records.manifest["dropped"]
    assert (dropped["id"], dropped["place"]) == ("extra0:2", f"{tmp_path}/more.csv, line 3")


LEAKY = [
    *pairs(3, split="train"),
    *pairs(1, split="train"),
    {"source": "claim 9", "target": " ", "split": "train"},
    *pairs(1, 5, split="valid"),
    {"source": " claim  0\n", "target": "proof 0", "split": "test"},
    {"source": "claim 1", "target": "another proof", "split": "test"},
    *pairs(1, 6, split="test"),
]


def test_duplicates_and_leakage_can_be_reported_and_kept(prepare):
    records = prepare(LEAKY, leakage="report")
    splits = records.manifest["splits"]
    assert sizes(records) == [4, 1, 3]
    assert splits["train"]["duplicates"] == 1
    assert splits["test"]["leakage"] == {"rows": 2, "same_target": 1, "dropped": False, "ids": ["7", "8"]}
    assert [(row["id"], row["reason"]) for row in records.manifest["dropped"]] == [("5", "empty target")]


def test_duplicates_and_leakage_can_be_dropped_or_refused(prepare):
    records = prepare(LEAKY, duplicates="drop", leakage="drop")
    assert sizes(records) == [3, 1, 1]
    assert {row["id"]: row["reason"] for row in records.manifest["dropped"]} == {
        "4": "duplicate",
        "5": "empty target",
        "7": "occurs in training",
        "8": "occurs in training",
    }
    with pytest.raises(InputError, match="2 test rows also occur in training: 7, 8"):
        prepare(LEAKY, leakage="refuse")


def test_by_default_held_out_rows_leave_training_and_new_data_is_only_reported(prepare):
    records = prepare(LEAKY)
    assert values(records, "train") == ["claim 2"]
    assert sizes(records) == [1, 1, 3]
    assert records.manifest["splits"]["test"]["leakage"]["rows"] == 0
    assert [row["id"] for row in records.manifest["dropped"] if "occurs in test" in row["reason"]] == [
        "1",
        "2",
        "4",
    ]
    trained_on = load_fingerprints(records.folder / TRAIN_FINGERPRINTS)
    assert trained_on.shape == (2, 1)
    again = prepare(LEAKY, trained_on)
    assert sizes(again) == [4, 1, 3]
    assert again.manifest["splits"]["train"]["leakage"]["ids"] == ["3"]


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=15))
def test_a_group_is_all_that_a_chain_of_shared_keys_links(rows):
    expected = []
    for row in rows:
        linked = {row}
        for _ in rows:
            linked |= {other for other in rows if any(other[0] == a or other[1] == b for a, b in linked)}
        expected.append(min(linked)[0])
    keys = np.array(rows, np.uint64).reshape(-1, 2).T
    assert least_of_each(keys[0], linked_rows(keys)).tolist() == expected


def test_new_data_is_all_test_and_is_checked_against_a_runs_training_rows(prepare):
    trained_on = load_fingerprints(prepare(LEAKY).folder / TRAIN_FINGERPRINTS)
    records = prepare(pairs(5, 2), trained_on=trained_on)
    assert sizes(records) == [0, 0, 5]
    assert records.manifest["splits"]["test"]["leakage"]["ids"] == ["1"]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (None, {}, "data.path is not set"),
        (None, {"path": "absent.csv"}, "data.path=absent.csv: no such file"),
        ([], {}, "holds no rows"),
        (pairs(2), {}, "train split is empty"),
        (pairs(2, split="train") + pairs(1, 2, split="test"), {}, "valid split is empty.*data.valid_fraction"),
        (pairs(1, split="tarin"), {}, "line 1: the split 'tarin'"),
        (pairs(1, split="train") + pairs(1), {}, "line 2: some rows have a split"),
        (pairs(30, id="same"), {}, "the id 'same' is also that of"),
        (pairs(30), {"columns": {"sorce": "a"}}, "Did you mean data.columns.source"),
        (pairs(30), {"columns": {"title": "name"}}, "no column 'name'"),
        (LEAKY, {"test_fraction": 0.2}, "has a test split already"),
    ],
)
def test_bad_data_is_refused(prepare, rows, settings, message):
    with pytest.raises(InputError, match=message):
        prepare(rows, **settings)


def test_the_cache_sees_an_edit_that_keeps_the_name_and_the_time(prepare, tmp_path):
    file, text = tmp_path / "data.jsonl.gz", "".join(json.dumps(row) + "\n" for row in pairs(30))
    file.write_bytes(gzip.compress(text.encode(), mtime=0))
    first, before = prepare(path=str(file)), file.stat()
    written = first.files("train")[0].fetch().stat().st_mtime_ns
    assert prepare(path=str(file)).files("train")[0].fetch().stat().st_mtime_ns == written
    file.write_bytes(gzip.compress(text.replace("proof 7", "proof 8").encode(), mtime=0))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "proof 7" not in [text for split in SPLITS for text in values(prepare(path=str(file)), split, "target")]


def test_a_list_that_is_empty_all_through_the_first_file_keeps_its_declared_type(prepare, tmp_path):
    extra = ExtraSource(write_jsonl(tmp_path / "more.jsonl", pairs(1, 7654321, references=["A"])))
    records = prepare(pairs(3000, references=[]), extra_train=[extra])
    assert len(records.files("train")) == 2
    assert str(Shards(records.files("train")).schema.field("references").type) == "large_list<item: large_string>"
    assert values(records, "train", "references")[-2:] == [[], ["A"]]


def test_a_dataset_is_read_through_datasets_and_keyed_by_content(prepare, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "hf")
    (folder := tmp_path / "set").mkdir()
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    for name, rows in (("train", pairs(4)), ("validation", pairs(2, 4)), ("test", pairs(1, 6))):
        write_jsonl(folder / f"{name}.jsonl", rows)
    first = prepare(path=str(folder))
    assert sizes(first) == [4, 2, 1]
    assert prepare(path=str(folder)).folder == first.folder
    before = (folder / "test.jsonl").stat()
    write_jsonl(folder / "test.jsonl", pairs(1, 7))
    os.utime(folder / "test.jsonl", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert values(prepare(path=str(folder)), "test") == ["claim 7"]


def naturalproofs(**changes):
    def theorem(number, refs, ref_ids):
        proof = {"contents": ["Step one.", "Step two."], "refs": refs, "ref_ids": ref_ids}
        return {"id": number, "title": f"T{number}", "contents": [f"Claim {number}", "more"], "proofs": [proof]}

    theorems = [theorem(0, ["D", "Gone", "D"], [9, 77, 9]), theorem(1, [], []), theorem(2, ["T0", "D"], [0])]
    return {
        "dataset": {"theorems": theorems, "definitions": [{"id": 9, "title": "D", "contents": ["Text"]}]},
        "splits": {split: {"examples": [[index, 0]]} for index, split in enumerate(SPLITS)} | changes,
    }


def test_naturalproofs(prepare, tmp_path):
    (tmp_path / "np.json").write_text(json.dumps(naturalproofs()))
    records = prepare(path=str(tmp_path / "np.json"))
    assert list(Shards(records.files("train"))) == [
        {
            "id": "0-0",
            "source": "Claim 0\nmore",
            "target": "Step one.\n\nStep two.",
            "title": "T0",
            "references": ["D", "Gone"],
            "reference_texts": ["Text", ""],
        }
    ]
    assert values(records, "test", "references") == [["T0", "D"]]


@pytest.mark.parametrize(
    ("test", "message"),
    [({"examples": [[2, 5]]}, "test example 1: there is no proof 5"), ({}, "'examples' is missing")],
)
def test_broken_naturalproofs(prepare, tmp_path, test, message):
    (tmp_path / "np.json").write_text(json.dumps(naturalproofs(test=test)))
    with pytest.raises(InputError, match=message):
        prepare(path=str(tmp_path / "np.json"))


def test_the_synthetic_corpus_is_labelled_and_has_no_leak(prepare):
    records = prepare(path="synthetic", synthetic_rows=1000)
    assert sizes(records) == [800, 100, 100]
    assert records.manifest["sources"][0]["synthetic"]
    assert records.manifest["splits"]["test"]["leakage"]["rows"] == 0
    assert values(prepare(path="synthetic", synthetic_rows=1000, seed=1), "test") != values(records, "test")


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("proofwiki/proofwiki_relinked.json.gz", [10773, 1047, 1050]),
        ("stacks/naturalproofs_stacks_rebuilt.json.gz", [8996, 775, 776]),
    ],
)
def test_real_corpora_keep_every_held_out_example(prepare, corpora, file, expected):
    assert sizes(prepare(path=str(corpora / file), near_copy=None)) == expected


def test_columns_apply_to_naturalproofs_too(prepare, tmp_path):
    (tmp_path / "np.json").write_text(json.dumps(naturalproofs()))
    records = prepare(path=str(tmp_path / "np.json"), columns={"reference_texts": None, "source": "title"})
    assert (values(records, "train"), values(records, "train", "reference_texts")) == (["T0"], [None])


@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_of_csv_files_keeps_its_text_and_leaves_no_file_out(prepare, tmp_path, monkeypatch, version):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "hf")
    (folder := tmp_path / "set").mkdir()
    for split in SPLITS:
        (folder / f"{split}.csv").write_text("id,source,target\n007,a,1.50\n008,b,None\n")
    records = prepare(path=str(folder), leakage="report", version=version)
    assert (values(records, "test", "id"), values(records, "test", "target")) == (["007", "008"], ["1.50", "None"])
    assert records.manifest["splits"]["test"]["also_in_valid"] == 2
    (folder / "more.csv").write_text("id,source,target\n1,c,d\n")
    with pytest.raises(InputError, match=r"more\.csv would be in no split"):
        prepare(path=str(folder))


def test_the_files_of_a_folder_are_read_as_any_other_table(prepare, tmp_path):
    (folder := tmp_path / "set").mkdir()
    (folder / "my_train.csv").write_text("source;target\nGödel;a\ntarget;source\nb;c\n", "cp1252")
    pd.DataFrame(pairs(1)).to_excel(folder / "dev.xlsx")
    (folder / "~$dev.xlsx").write_text("Excel's lock")
    write_jsonl(folder / "test.jsonl", pairs(1, 1))
    records = prepare(path=str(folder))
    assert [values(records, split) for split in SPLITS] == [["Gödel", "c"], ["claim 0"], ["claim 1"]]


def test_the_first_version_keeps_the_rows_that_it_read_from_joined_files(prepare, tmp_path):
    (file := tmp_path / "joined.csv").write_text("".join(f"\ufeffsource,target\n{n},a\n" for n in range(4)))
    assert [sum(sizes(prepare(path=str(file), version=version))) for version in (1, 2)] == [7, 4]
