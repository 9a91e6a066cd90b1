import datetime
import zipfile

import openpyxl
import pandas as pd
import pytest

from data_pipeline import InputError
from data_pipeline.core.storage import Location
from data_pipeline.readers.tables import Column, read_table, workbook

COLUMNS = {"source": Column("source", "--source "), "target": Column("target", "--target ")}
HEADER = ["source", "target"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a.xlsx"


def read(file):
    return [list(cells.values()) for _, cells in read_table(Location.of(file), COLUMNS)]


def book_of(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def rewrite(file, *changes):
    """As another program would have saved it."""
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in changes:
        assert any(old in text for text in members.values())
        members = {name: text.replace(old, new) for name, text in members.items()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)


def test_a_frame_reads_as_its_csv_does(file):
    sources = ["∀ x,\n  x ≤ y ", "007", None, ["a", "b"], True, "NA"]
    frame = pd.DataFrame({"source": sources, "target": [1, 0.5, 1e-9, 3.0, datetime.date(2024, 1, 2), "x_x1234_"]})
    frame.to_excel(file, startrow=2, startcol=1)
    frame.assign(target=frame.target.replace({3.0: "3"})).to_csv(file.with_suffix(".csv"))
    assert read(file) == read(file.with_suffix(".csv"))
    assert read(file)[3:5] == [["['a', 'b']", "3"], ["True", "2024-01-02"]]


def test_the_table_is_found_among_sheets_titles_notes_and_empty_rows(file):
    rows = [["Results"], [], HEADER, ["a_x000D_\nb", "c", None, "#REF!"], [], ["d"], HEADER[::-1], ["f", "e"]]
    rows.insert(6, ["More results"])
    book = book_of(notes=[["source", "of the data"]], results=rows, old=[HEADER, ["x", "y"]])
    book["old"].sheet_state = "hidden"
    book.save(file)
    rewrite(file, ('ref="A1:D9"', 'ref="A1:A1"'))
    assert read(file) == [["a\nb", "c"], ["d", ""], ["e", "f"]]


def test_a_merged_cell_holds_for_each_of_its_rows(file):
    book = book_of(results=[HEADER, ["a", "t"], ["b"], ["c"]])
    book["results"].merge_cells("B2:B3")
    book.save(file)
    assert read(file) == [["a", "t"], ["b", "t"], ["c", ""]]


def test_a_formula_gives_the_value_that_excel_stored(file):
    book_of(results=[HEADER, ["a", "b"], ["=1+1", "c"], ["d", '=""']]).save(file)
    rewrite(file, ("<f>1+1</f><v></v>", "<f>1+1</f><v>2</v>"), ('<c r="B4">', '<c r="B4" t="str">'))
    with pytest.raises(InputError, match="A3 is a formula with no stored value"):
        read(file)  # XlsxWriter stores a 0, and asks Excel to work it out
    rewrite(file, ('fullCalcOnLoad="1"', ""))
    assert read(file) == [["a", "b"], ["2", "c"], ["d", ""]]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("= x + 1", "is a formula with no stored value"),
        ("#NAME?", "holds Excel's error #NAME?"),
        ("x" * 40_000, "was cut at Excel's limit"),
        (datetime.datetime(2024, 1, 2), "holds a date, of the kind that Excel makes of 1/2"),
    ],
    ids=["formula", "error", "long", "date"],
)
def test_a_text_that_excel_has_lost_is_refused(file, cell, message):
    book = book_of(results=[HEADER, ["a", cell]])
    book["results"]["B2"].number_format = "d-mmm"
    book.save(file)
    with pytest.raises(InputError, match=f"row 2: the cell B2 {message}"):
        read(file)


def test_one_sheet_must_have_the_columns(file):
    book_of(first=[HEADER], second=[HEADER]).save(file)
    with pytest.raises(InputError, match="'first', 'second' all have the columns"):
        read(file)
    book_of(notes=[["x"]], results=[["source", "proof"]]).save(file)
    with pytest.raises(InputError, match=r"sheet 'results' has no column 'target'.*--target NAME"):
        read(file)


def test_the_limit_is_on_the_unpacked_size(file, monkeypatch):
    book_of(results=[HEADER, ["x" * 30_000, "y"]]).save(file)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 2 * file.stat().st_size)
    with pytest.raises(InputError, match="bytes at most, unpacked"):
        read(file)
