import csv
import gzip
import io
import json

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from data_pipeline import InputError
from data_pipeline.core.storage import Location
from data_pipeline.readers.tables import Column, as_text, as_texts, read_table
from data_pipeline.readers.tables.text import MAX_ROW_CHARACTERS

COLUMNS = {"source": Column("source", "--source "), "target": Column("target", "--target ")}
WITH_ID = COLUMNS | {"id": Column("id", "--id ", required=False)}
ROWS = [{"source": "∀ x, x ≤ y; z", "target": 'a "b"\n  c'}, {"source": "NA", "target": "007"}]


def read(folder, name, content, columns=COLUMNS):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [cells for _, cells in read_table(Location.of(folder / name), columns)]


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
    "own_hint.csv": "sep=^\n" + delimited(ROWS, "^"),
    "markdown.csv": delimited(ROWS, "|").replace("\r\n", "\r\n---|:---\r\n", 1),
    "empty_part.csv": delimited(ROWS[:1]) + "\ufeff\ufeff" + delimited(ROWS[1:]),
    "array.jsonl": "[" + ",\n".join(map(json.dumps, ROWS)) + "]",
    "excel.tsv": delimited(ROWS, "\t").encode("utf-16"),
    "mac.csv": delimited(ROWS).replace("\r\n", "\r"),
    **{
        f"{orient}.json": pd.DataFrame(ROWS).assign(dataset="x", meta=[{"a": 1}, {}]).to_json(orient=orient)
        for orient in ("columns", "split", "index", "table", "records")
    },
    **{f"{orient}.jsonl": pd.DataFrame(ROWS).to_json(orient=orient) for orient in ("columns", "split", "records")},
    "lists.json": json.dumps(pd.DataFrame(ROWS).assign(meta=[{"a": 1}, {}]).to_dict("list")),
    "with_errors.json": json.dumps({"errors": [{"code": 1}], "source": "wiki", "rows": ROWS}),
    "indented.jsonl": json.dumps(ROWS, indent=2),
    "jq.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "joined.json": "\ufeff".join(json.dumps([row]) for row in ROWS),
    "joined_frames.json": "\n".join(pd.DataFrame([row]).to_json() for row in ROWS),
    "joined.jsonl": "".join(f"\ufeff{json.dumps(row)}\n" for row in ROWS),
    "glued.jsonl": "".join(f"\ufeff{json.dumps(row)}" for row in ROWS),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_table_gives_the_same_rows(tmp_path, name, zipped):
    content = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    assert read(tmp_path, name + ".gz" * zipped, gzip.compress(content) if zipped else content) == ROWS


texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0\t\ufeff"), min_size=1).filter(
    str.strip
)


@given(st.lists(st.fixed_dictionaries({"source": texts, "target": texts}), min_size=1), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator):
    rows = [{"source": row["source"], "target": row["target"]} for row in rows]
    assert read(tmp_path_factory.getbasetemp(), "any.csv", delimited(rows, separator)) == rows


@given(st.binary(max_size=200), st.sampled_from(["csv", "tsv", "json", "jsonl", "parquet", "csv.gz", "xlsx"]))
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
        ("a.csv", "a,b,c\nd,e,f\nid,source,target\ng,h,i\n", "above the header looks like rows"),
        ("a.csv", "source,target\na,b\nsource;target\nc;d\n", "line 3: It holds a second header"),
        ("a.csv", "source,target\na,btarget,source\nc,d\n", "line 2: It holds a second header"),
        ("a.csv", "source,target\na,b\nRun 2,\nsource,target\nc,d\n", "line 3: .* its title or a row"),
        ("a.csv", "Run, 1\nsource,target\na,b\nRun, 2\nsource,target\n", "line 4: .* its title or a row"),
        ("a.csv", "Run\nsource,target\na,bRun\nsource,target\nc,d\n", "line 3: .* its title or a row"),
        ("a.csv", "n,source,target\n1,a,b\nn,source,proof\n2,c,d\n", "line 3 has no column 'target'"),
        ("a.csv", 'n,source,target\n1,a,b"source","n","target"\n', "line 2: It holds a second header"),
        ("a.csv", "n,source,target\n1,a,b\nRun,2,\n,,\nn,source,target\n", "line 3: .* its title or a row"),
        ("a.csv", "source,target\na,b\n\ufeffRun, 2\nsource,target\n", "line 3: .* its title or a row"),
        ("a.json", '[["a", "b"]]', "name no columns"),
        ("a.json", '{"source": ["a", "b"], "target": ["c"]}', "lengths differ: 2 in 'source', 1 in 'target'"),
        ("a.json", '{"model": "m", "source": ["a"], "target": ["c"]}', "for each column, or one row"),
        ("a.json", '{"source": {"0": "a"}, "target": {"1": "c"}}', "do not have the same rows"),
        ("a.json", '{"columns": ["source", "target"], "data": [["a"]]}', "not every row"),
        ("a.jsonl", '{"source": "a", "target": "b"}\n{"source": "a", "tar', "line 2: not valid JSON"),
        ("a.jsonl", '{"source": "a", "target": "b"}\n{"source": "a"}', "line 2 has no column 'target'"),
        ("a.jsonl", "```json\n{}", "line 1: not valid JSON .* near '```json'"),
        ("a.jsonl", "[1]", "line 1: a row must be a JSON object"),
        ("a.jsonl", "[" * 100_000, "line 1: the JSON is nested too deeply"),
        ("a.json", json.dumps({"train": ROWS, "test": ROWS}), r"several lists of rows \(train, test\)"),
        ("a.jsonl.gz", gzip.compress(FORMS["a.jsonl"].encode())[:-12], "cut short"),
        ("a.parquet", FORMS["a.parquet"][:-20], "cut short"),
        ("a.xlsx", "", "is no .xlsx workbook"),
        ("a.ods", "", "Save it as .xlsx"),
        ("a.pickle", "", "must end in .jsonl"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


@given(st.data())
def test_files_joined_by_cat_give_the_rows_of_each(tmp_path_factory, data):
    title = data.draw(st.sampled_from(["", "sep=,\n", "Run {}\n\n", "Run {},,\n,,\n"]))
    expected, content = [], ""
    for part in range(data.draw(st.integers(2, 3))):
        sizes = st.sampled_from([1, 2, 40])
        rows = [{**ROWS[n % 2], "id": f"{part}.{n}"} for n in range(data.draw(sizes))]
        names = data.draw(st.permutations(["id", "source", "target", *["note"] * data.draw(st.booleans())]))
        text = (
            pd.DataFrame(rows).assign(note="n")[names].rename(columns=data.draw(st.sampled_from([str, str.upper])))
        )
        quoting = data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
        content += data.draw(st.sampled_from(["", "\ufeff"])) + title.format(part)
        content += text.to_csv(
            index=False, quoting=quoting, lineterminator=data.draw(st.sampled_from(["\n", "\r\n"]))
        )
        expected += rows
    assert read(tmp_path_factory.getbasetemp(), "joined.csv", content, WITH_ID) == expected


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("header", ["source,target", '"source","target"'])
@pytest.mark.parametrize("rows", [ROWS, ROWS[::-1]])
def test_a_header_may_be_glued_to_a_last_line_with_no_end(tmp_path, bom, header, rows):
    part = bom + delimited(rows).replace("source,target", header).rstrip()
    assert read(tmp_path, "a.csv", part * 2) == rows * 2


def test_a_header_may_be_glued_to_an_empty_cell(tmp_path):
    rows = read(tmp_path, "a.csv", "n,source,target\n1,a," * 2 + "\nm,k,l,n,source,target\n,,,,b,c")
    assert rows == [{"source": "a", "target": ""}] * 2 + [{"source": "b", "target": "c"}]


def test_a_row_that_holds_a_columns_name_is_no_header(tmp_path):
    rows = [{"source": "resource", "target": "target"}, {"source": "source", "target": "source"}]
    assert read(tmp_path, "a.csv", delimited(rows)) == rows
    choices = {"source": Column("A", ""), "target": Column("B", "")}
    assert read(tmp_path, "a.csv", "A,B\nB,A\n", choices) == [{"source": "B", "target": "A"}]


def test_an_empty_cell_makes_no_row_a_title_or_a_blank_line(tmp_path):
    content = "Run\nsource,target\n,a\nsource,target\nb,c\n"
    assert [row["target"] for row in read(tmp_path, "a.csv", content)] == ["a", "c"]
    content = pd.DataFrame({"source": ["a", "", "b"]}).to_csv(index=False) + "\n"
    assert [row["source"] for row in read(tmp_path, "a.csv", content, {"source": COLUMNS["source"]})] == [
        "a",
        "",
        "b",
    ]


def test_a_first_table_is_no_title_of_a_second_with_more_columns(tmp_path):
    content = "source,target\na,b\nid,source,target\n1,c,d\n"
    with pytest.raises(InputError, match=r"line 3: .* only one of the two has ids"):
        read(tmp_path, "a.csv", content, WITH_ID)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_the_index_of_a_frame_gives_ids_unless_it_only_numbers_the_rows(tmp_path, orient):
    frame = pd.DataFrame(ROWS)
    assert read(tmp_path, "a.json", frame.to_json(orient=orient), WITH_ID) == ROWS
    named = frame.assign(id=["p", "q"]).set_index("id").to_json(orient=orient)
    assert [row["id"] for row in read(tmp_path, "a.json", named, WITH_ID)] == ["p", "q"]


def test_an_object_with_one_id_is_a_row_whatever_lists_it_holds(tmp_path):
    row = {"id": 1, "source": ["a", "b"], "target": ["c", "d"]}
    assert read(tmp_path, "a.json", json.dumps(row), WITH_ID) == [row]
    assert len(read(tmp_path, "a.json", json.dumps(row | {"id": [1, 2], "model": "m"}), WITH_ID)) == 2


def test_a_column_is_found_in_either_composition(tmp_path):
    assert read(tmp_path, "a.csv", "e\u0301nonce\u0301\na\n", {"source": Column("énoncé", "")}) == [
        {"source": "a"}
    ]


def test_a_row_past_the_limit_is_named(tmp_path):
    with pytest.raises(InputError, match="line 2: longer than"):
        read(tmp_path, "a.csv", "source,target\n" + "x" * (MAX_ROW_CHARACTERS + 1))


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
