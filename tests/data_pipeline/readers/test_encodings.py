import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster import load_recipe
from data_pipeline import InputError
from data_pipeline.core.storage import Location
from data_pipeline.readers.charsets import BLOCK_BYTES
from data_pipeline.readers.tables import read_lines, read_text

WESTERN = [
    "Gödel",
    "x² ± ½",
    "„Gauß“ – so",
    "é",
    "3 × 4 ÷ 2",
    "L’Hôpital",
    "«\xa0vérifié\xa0»",
    "¬",
    "\\frac{1}{2}$$",
]
ANY = [*WESTERN, "∀ x : ℝ, x ≥ 0", "𝔽", "定理", "GÃ¶del", "\x1b[31m", "\x08eta", "~{a~}", "+AGE-", "%PDF-", "a\0b"]
DECLARATIONS = ["# coding: cp1252\n", '<?xml version="1.0" encoding="windows-1252"?>', '<meta charset="utf-16">']


def stored(folder, content):
    (folder / "a.txt").write_bytes(content)
    return Location.of(folder / "a.txt")


def texts(pieces):
    return st.lists(st.sampled_from([*pieces, "\n", "\r\n", "\r"]), max_size=12).map(" ".join)


@given(
    st.tuples(texts(ANY), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    | st.tuples(texts(WESTERN), st.just("cp1252")),
    st.sampled_from([None, "\n"]),
)
def test_lines_are_those_that_python_reads_when_told_the_encoding(tmp_path_factory, written, newline):
    text, encoding = written
    file = stored(tmp_path_factory.getbasetemp(), text.encode(encoding))
    assert list(read_lines(file, newline)) == io.StringIO(text, newline).readlines()
    assert read_text(file) == io.StringIO(text, None).read()


@pytest.mark.parametrize("start", DECLARATIONS)
@pytest.mark.parametrize("word", ["é", "Gödel", "x ≤ y", "¬"])
def test_a_text_that_names_an_encoding_is_still_utf8(tmp_path, start, word):
    assert read_text(stored(tmp_path, (start + word).encode())) == start + word


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_needs_no_bom(tmp_path, encoding):
    for text in ("id,prediction\n1,x = 1\n", "id,prediction\n1,∀ x : ℝ, x ≥ 0\n"):
        assert read_text(stored(tmp_path, text.encode(encoding))) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("shift", [-3, -2, -1, 0])
def test_a_character_may_come_late_and_lie_across_two_blocks(tmp_path, encoding, shift):
    line = "x" * (3 * BLOCK_BYTES + shift)
    for end in ("–ö", "\r\nö"):
        assert read_text(stored(tmp_path, (line + end).encode(encoding))) == line + end.replace("\r", "")


def test_one_nul_does_not_settle_the_encoding(tmp_path):
    text = "a\0b\n" + "plain line\n" * BLOCK_BYTES + "Gödel"
    assert read_text(stored(tmp_path, text.encode())) == text


@pytest.mark.parametrize(
    "content",
    [
        "a\nx ≤".encode()[:-1],
        "a\nGödel, Erd".encode() + b"\xc5s",
        b"a\nx \xe2\x89 y",
        "ö\n".encode("cp1252") + "ö".encode(),
        "é\n".encode("cp1252") + "α".encode(),
        "a\nТеорема".encode("cp1251"),
        "a\n对于所有实数".encode("gbk"),
        "a\nb".encode("utf-16")[:-1],
    ],
)
def test_damage_and_other_encodings_are_refused_by_line(tmp_path, content):
    with pytest.raises(InputError, match=r"a\.txt is not UTF-8, .* see line 2\."):
        read_text(stored(tmp_path, content))


@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_a_second_encoding_far_down_is_refused(tmp_path, encodings):
    first, second = ("Gödel\n".encode(encoding) for encoding in encodings)
    with pytest.raises(InputError, match=r"see line 50001\."):
        list(read_lines(stored(tmp_path, first * 50_000 + second)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_recipe_is_read_in_the_same_way(tmp_path, encoding):
    (tmp_path / "a.yaml").write_text("extends: demo/nmt\r\noutput: Gödel\r\n", encoding)
    assert load_recipe(tmp_path / "a.yaml").output.endswith("Gödel")
