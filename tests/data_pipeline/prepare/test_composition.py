"""Preparing takes text that differs only in Unicode composition for the same, but not under `data.version=1`."""

import functools
from types import SimpleNamespace
from unicodedata import normalize

import pytest

from cluster.stages.leakage import leak_through
from data_pipeline import InputError
from data_pipeline.core.settings import SPLITS, DataSettings
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.prepare.inputs import open_inputs
from data_pipeline.prepare.near_copies import COMPARED_CHARACTERS
from data_pipeline.prepare.records import TRAIN_FINGERPRINTS, load_fingerprints, prepare_records
from data_pipeline.readers.lean.pairs import LeanPairs
from data_pipeline.readers.parallel_text import Sentences
from data_pipeline.readers.reader import PLAIN
from tests.support.jobs import write_jsonl

apart = functools.partial(normalize, "NFD")


def row(n, split=None, form="NFC"):
    texts = {"source": f"Gödel's claim {n}", "target": f"theorem t (x : ℝ) : x ≠ {n}"}
    return {role: normalize(form, text) for role, text in texts.items()} | ({"split": split} if split else {})


PLAIN_ROWS = [row(1, "train"), row(2, "valid"), row(3, "test")]


@pytest.fixture
def prepare(tmp_path):
    def prepare(rows, reader=PLAIN, trained_on=None, **settings):
        data = DataSettings(path=write_jsonl(tmp_path / "data.jsonl", rows), **{"near_copy": None} | settings)
        return prepare_records(open_inputs(data, {}, reader), data, {}, Location.of(tmp_path / "c"), trained_on)

    return prepare


def ids(records):
    return [[row["id"] for row in Shards(records.files(split))] for split in SPLITS]


@pytest.mark.parametrize("reader", [PLAIN, LeanPairs(), Sentences()], ids=lambda reader: type(reader).__name__)
@pytest.mark.parametrize(("version", "found"), [(2, 1), (1, 0)])
def test_leaks_and_duplicates(prepare, reader, version, found):
    rows = [*PLAIN_ROWS, row(3, "train", "NFD"), row(2, "valid", "NFD")]
    records = prepare(rows, reader, leakage="report", version=version)
    splits = records.manifest["splits"]
    assert (splits["test"]["leakage"]["rows"], splits["valid"]["duplicates"]) == (found, found)
    assert list(Shards(records.files("train")))[1]["source"] == apart("Gödel's claim 3")


def test_letters_that_only_look_alike_differ(prepare):
    rows = [{"source": "x² ∈ ℝ", "split": "train"}, {"source": "x2 ∈ R", "split": "test"}]
    records = prepare([*PLAIN_ROWS, *(row | {"target": "a"} for row in rows)], leakage="refuse")
    assert ids(records) == [["1", "4"], ["2"], ["3", "5"]]


def test_no_row_moves(prepare):
    mixed = [row(n, form="NFD" if n % 2 else "NFC") for n in range(60)]
    assert ids(prepare(mixed, near_copy=0.99)) == ids(prepare([row(n) for n in range(60)], near_copy=0.99))


def test_near_copies_are_cut_at_the_same_character(prepare):
    long = "".join(f"{n}≠é≢" for n in range(COMPARED_CHARACTERS))
    rows = [{"source": f"a{long}", "split": "train"}, {"source": apart(f"b{long}"), "split": "test"}]
    records = prepare([*PLAIN_ROWS[:2], *(row | {"target": "a"} for row in rows)], near_copy=0.95)
    assert records.manifest["splits"]["test"]["near_copies"]["ids"] == ["4"]


def test_ids_and_the_names_of_splits(prepare):
    names = ["a", "b", "é", apart("é")]
    rows = [row | {"id": name} for row, name in zip([*PLAIN_ROWS, row(4, apart("épreuve"))], names, strict=True)]
    own_names = {"épreuve": "test"}
    with pytest.raises(InputError, match="the id 'é' is also that of"):
        prepare(rows, split_names=own_names)
    assert ids(prepare(rows, LeanPairs(), split_names=own_names))[2] == ["é", "é#2"]
    assert ids(prepare(rows, split_names=own_names, version=1))[2] == names[2:]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC"), ("NFD", "NFD")])
def test_what_another_run_has_learnt(prepare, version, forms):
    learnt = prepare([row(1, "train", forms[0]), *PLAIN_ROWS[1:]], version=version).folder
    new = [row(5), row(1, form=forms[1])]
    records = prepare(new, trained_on=load_fingerprints(learnt / TRAIN_FINGERPRINTS))
    assert records.manifest["splits"]["test"]["leakage"]["ids"] == ["2"]
    records = prepare([row(5, "train"), row(2, "valid"), row(1, "test", forms[1])])
    assert "1 test rows of this run: 3." in leak_through(SimpleNamespace(root=learnt), records, "key")
