import sys

import pytest

from data_pipeline import InputError
from data_pipeline.core.user_code import CodeName


def load(text):
    return CodeName.parse(str(text)).load("family=")


def test_a_file_needs_no_path_and_an_edit_is_seen(tmp_path):
    path, file = list(sys.path), tmp_path / "my file.py"
    file.write_text("\ufeffclass A: size = 1")
    first = load(f"{file}:A")
    assert load(f"{file}:A") is first
    file.write_text("\ufeffclass A: size = 2")
    assert (first.size, load(f"{file}:A").size, sys.path) == (1, 2, path)


def test_a_file_named_as_a_library_does_not_replace_it(tmp_path):
    (tmp_path / "json.py").write_text("import json\ntext = json.dumps([1])")
    assert load(f"{tmp_path}/json.py:text") == "[1]"


def test_a_module_is_imported():
    assert load("data_pipeline.core.errors:InputError") is InputError


@pytest.mark.parametrize("text", ["bleu", "judge=1..5", "a.py:", ":A", "a.py:1x"])
def test_other_texts_name_no_code(text):
    assert CodeName.parse(text) is None


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "no such file"),
        ("class Gru: pass", "there is no GRU in it. Did you mean Gru"),
        ("x = 1\ny = 1 / 0", "line 2: ZeroDivisionError"),
        ("x = 1\ndef f(:", r"SyntaxError: .*line 2"),
        ("import beside_it", "No module named 'beside_it'. A file is loaded without"),
    ],
)
def test_a_mistake_is_named(tmp_path, source, message):
    if source:
        (tmp_path / "gru.py").write_text(source)
    for _ in range(2):
        with pytest.raises(InputError, match=f"family=.*gru.py:GRU: {message}"):
            load(f"{tmp_path}/gru.py:GRU")


def test_a_file_that_exits_is_refused(tmp_path):
    (tmp_path / "script.py").write_text("import sys\nsys.exit(0)\n")
    with pytest.raises(InputError, match="line 2: SystemExit"):
        CodeName(str(tmp_path / "script.py"), "metric").load("--metrics ")
