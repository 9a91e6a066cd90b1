import csv
import gzip
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from data_pipeline import InputError, tables
from data_pipeline.storage import Location
from data_pipeline.tables import Column, as_text, as_texts, read_table

COLUMNS = {"source": Column("source", "--source "), "target": Column("target", "--target ")}
ROWS = [{"source": "∀ x, x ≤ y; z", "target": 'a "b"\n  c'}, {"source": "NA", "target": "007"}]


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [cells for _, cells in read_table(Location.of(folder / name), COLUMNS)]


def delimited(rows, separator=",", header=("source", "target")):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


def as_parquet(rows):
    parquet.write_table(pa.Table.from_pylist(rows), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


FORMS = {
    "a.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS),
    "a.json": json.dumps(ROWS, indent=2),
    "lines.json": "\n".join(map(json.dumps, ROWS)),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "a.csv": delimited(ROWS),
    "a.tsv": delimited(ROWS, "\t"),
    "a.parquet": as_parquet(ROWS),
    "UPPER.CSV": delimited(ROWS, header=("SOURCE", " Target")),
    "semicolons.csv": delimited(ROWS, ";"),
    "tabs.csv": delimited(ROWS, "\t"),
    "bom.csv": "\ufeff" + delimited(ROWS),
    "bom.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)),
    "title.csv": "My corpus, version 2\n,\n\n" + delimited(ROWS) + ",\n\n",
    "hint.csv": "sep=;\n" + delimited(ROWS, ";"),
    "joined.csv": delimited(ROWS[:1]) + delimited(ROWS[1:]),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_table_gives_the_same_rows(tmp_path, name, zipped):
    content = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    assert read(tmp_path, name + ".gz" * zipped, gzip.compress(content) if zipped else content) == ROWS


texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0\t"), min_size=1).filter(
    str.strip
)


@given(st.lists(st.fixed_dictionaries({"source": texts, "target": texts}), min_size=1), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator):
    rows = [{"source": row["source"], "target": row["target"]} for row in rows]
    assert read(tmp_path_factory.getbasetemp(), "any.csv", delimited(rows, separator)) == rows


@given(st.binary(max_size=200), st.sampled_from(["csv", "tsv", "json", "jsonl", "parquet", "csv.gz"]))
def test_any_bytes_give_rows_or_a_message(tmp_path_factory, content, suffix):
    try:
        rows = read(tmp_path_factory.getbasetemp(), f"noise.{suffix}", content)
    except InputError as error:
        assert f"noise.{suffix}" in str(error)  # noqa: PT017
    else:
        assert all(row.keys() == COLUMNS.keys() for row in rows)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "statement,proof\na,b\n",
            "no column 'source'. Its columns are: 'statement', 'proof'.*--source NAME",
        ),
        ("a.csv", "source,target\na,b\nc,d,e\n", "line 3: 3 cells under a header of 2"),
        ("a.csv", 'source,target\n"a\nb",c\nd\n', "line 4: 1 cells"),
        ("a.csv", 'source,target\na,"cut sho', "line 2: unexpected end of data"),
        ("a.tsv", 'source\ttarget\na\t"b\nc\td\ne\tf"\n', "line 2: a quote opens a text"),
        ("a.csv", "Source,SOURCE,target\na,b,c\n", "2 columns are named 'source'"),
        ("a.csv", "source,target\né,b\n".encode("latin-1"), "not UTF-8"),
        ("a.jsonl", '{"source": "a", "target": "b"}\n{"source": "a", "tar', "line 2: not valid JSON"),
        ("a.jsonl", '{"source": "a", "target": "b"}\n{"source": "a"}', "line 2 has no column 'target'"),
        ("a.jsonl", "[1]", "line 1: a row must be a JSON object"),
        ("a.jsonl", "[" * 100_000, "line 1: the JSON is nested too deeply"),
        ("a.json", json.dumps({"train": ROWS, "test": ROWS}), r"several lists of rows \(train, test\)"),
        ("a.jsonl.gz", gzip.compress(FORMS["a.jsonl"].encode())[:-12], "cut short"),
        ("a.parquet", FORMS["a.parquet"][:-20], "cut short"),
        ("a.xlsx", "", "must end in .jsonl"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_a_row_past_the_limit_is_named(tmp_path):
    with pytest.raises(InputError, match="line 2: longer than"):
        read(tmp_path, "a.csv", "source,target\n" + "x" * (tables.MAX_ROW_CHARACTERS + 1))


def test_line_formats_stream(tmp_path):
    (tmp_path / "a.jsonl").write_text(FORMS["a.jsonl"] + "broken")
    rows = read_table(Location.of(tmp_path / "a.jsonl"), COLUMNS)
    assert next(rows)[1] == ROWS[0]


def test_cells_become_text():
    assert [as_text(value, "", "") for value in (None, float("nan"), 7, 7.0, 0.5)] == ["", "", "7", "7", "0.5"]
    assert [as_texts(value, "", "") for value in ("", '["a", "b"]', [], ["a"])] == [None, ["a", "b"], [], ["a"]]
    for bad in (["a"], "\ud800"):
        with pytest.raises(InputError, match="row 3: source"):
            as_text(bad, "row 3", "source")


def test_a_column_is_found_under_the_first_of_its_other_names(tmp_path):
    columns = {"source": Column("source", "", others=("informal", "text"), only_beside="target")}

    def first_cell(content):
        (tmp_path / "rows.csv").write_text(content)
        return next(read_table(Location.of(tmp_path / "rows.csv"), columns))[1]["source"]

    assert first_cell("A title, with a comma\nsource;text;Informal\na;b;c\n") == "c"
    assert first_cell("informal,source,target\na,b,c\n") == "b"
    with pytest.raises(InputError, match="has no column 'informal' or 'text'"):
        first_cell("source,formal\na,b\n")
