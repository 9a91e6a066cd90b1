import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline import InputError
from data_pipeline.core.storage import Location
from data_pipeline.readers.list_cells import AbbreviatedList, holds_text_only, written_list
from data_pipeline.readers.tables import as_texts

# NumPy's own strings lose a NUL at their end.
texts = st.text(st.sampled_from("'\"\\\n\r\t ,[]().ℝ𝔽é\x1b\xa0\U000e0001") | st.characters(min_codepoint=1))


@given(st.lists(texts | st.none(), max_size=12))
def test_what_pandas_and_numpy_write_comes_back(items):
    expected = [item or "" for item in items]
    objects, strings = np.array(items, object), np.array(expected, str)
    with_nan = [np.nan if item is None else item for item in items]
    values = [items, tuple(items), with_nan, objects, strings, list(strings), repr(objects), repr(strings)]
    table = pd.DataFrame({"cell": [*values, json.dumps(items), json.dumps(with_nan, indent=1)]}).to_csv()
    cells = [row["cell"] for row in csv.DictReader(io.StringIO(table, newline=""))]
    assert list(map(written_list, cells)) == [expected] * 10


@pytest.mark.parametrize(
    "cell",
    [
        *("", "x", "[1, 2]", "[[Title]]", "[a, b]", "['a', 1]", "[['a'], ['b']]", "[none]", "[true]", "('a')"),
        *("['a'] ++ ['b']", "['a''b']", "['a', 'b' 'c']", "('a' 'b')", "['a', ..., 'z']", "[...]", "(nan)"),
        *(r"['\frac12']", "['a', 'b'", "[,]", "array([1])", "array(['a']) + 1", "[Infinity]", "{'a'}"),
    ],
)
def test_any_other_cell_is_text(cell):
    assert written_list(cell) is None


@pytest.mark.parametrize("spell", [str, repr])
def test_a_list_that_numpy_cut_short_is_refused(spell):
    cell = spell(np.array([f"x{n}" for n in range(1001)], object))
    with pytest.raises(AbbreviatedList):
        written_list(cell)
    with pytest.raises(InputError, match="row 2, aliases: NumPy wrote this list with"):
        as_texts(cell, "row 2", "aliases")


def test_long_cells_are_read():
    assert written_list("[" + "'a' " * 20_000 + "]") == ["a"] * 20_000
    for cell in ("[" * 200_000 + "]", "['" + "a\\\\" * 200_000 + "]", "['a'" + " " * 200_000 + "x]"):
        assert written_list(cell) is None


def test_a_column_of_lists_takes_every_spelling():
    for cell in ("['1', '2']", "['1' '2']", "('1', '2')", '["1", "2"]', "[1, 2]"):
        assert as_texts(cell, "", "") == ["1", "2"]


def test_only_some_formats_lack_lists():
    names = ["a.csv", "a.TSV.gz", "a.xlsx", "a.jsonl", "a.json", "a.parquet"]
    assert [name for name in names if holds_text_only(Location.of(name))] == names[:3]
