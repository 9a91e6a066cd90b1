import csv
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

import evaluators
from evaluators.reports.files import results_text
from evaluators.reports.formats import comma_separated, latex_text, markdown
from evaluators.reports.tables import Table
from evaluators.reports.terminal import print_results
from tests.evaluators.commands import proofmill
from tests.support.commands import read_jsonl
from tests.support.jobs import write_jsonl
from tests.support.scoring import noisy_copies, rows_of

hostile = st.lists(st.sampled_from([*"\\`*_[]<>|&~$#!{}%^=+-@a1 \n\"',()", "<script>", "&amp;"]), min_size=1).map(
    "".join
)


@pytest.fixture(scope="module")
def result():
    good, bad = noisy_copies(60, [0.1, 0.4], topic=["a_b", "c&d"] * 30)
    return evaluators.compare({"my_model": good, "=base%": bad}, metrics="bleu,edit", by="topic")


@given(hostile.filter(str.strip))
def test_markdown_shows_any_text_as_it_is(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    *_, cell, last = (
        token
        for token in parser.parse(markdown([Table("t", ["a", "b"], [[text, "z"]])]))
        if token.type == "inline"
    )
    assert {child.type for child in cell.children} == {"text"}
    assert ("".join(child.content for child in cell.children), last.content) == (" ".join(text.split()), "z")


@given(hostile)
def test_latex_is_left_no_special_character(text):
    harmless = r"\\text(backslash|asciicircum|asciitilde|less|greater|bar)\{\}|\\[#$%&_{}]|\{[\[*]\}"
    assert not set(re.sub(harmless, "", latex_text(text))) & set("\\#$%&_{}^~[*<>|\n")


@given(hostile)
def test_a_csv_cell_is_never_a_formula(text):
    [_, [cell, number]] = csv.reader(
        io.StringIO(comma_separated([Table("t", ["a", "b"], [[text, -1.5]])]), newline="")
    )
    assert cell in (text, f"'{text}")
    assert not cell.lstrip().startswith(tuple("=+-@"))
    assert number == "-1.5"


def test_a_latex_table_for_a_paper(result):
    text, best = results_text(result, "", "latex"), result["systems"]["my_model"]
    assert r"topic & n & system & bleu & edit $\downarrow$ \\" in text
    row = next(line for line in text.splitlines() if line.startswith(r"(all) & 60 & my\_model"))
    assert re.findall(r"\\textbf\{(.*?)\}", row) == [f"{best[metric]['value']:.2f}" for metric in ("bleu", "edit")]
    assert r"c\&d & 30 & =base\% & " in text
    assert [text.count(rule) for rule in (r"\toprule", r"\midrule", r"\bottomrule")] == [2, 2, 2]


def test_a_table_written_to_a_file_keeps_each_row_on_one_line(result):
    wide = json.loads(json.dumps(result).replace('"edit"', '"ref_hallucinated"'))
    print_results(Console(file=(stream := io.StringIO()), width=80), wide, "")
    rows = [line for line in stream.getvalue().splitlines() if "my_model - =base%" in line]
    assert [row.split()[0] for row in rows] == ["bleu", "ref_hallucinated"] * 3
    assert all(re.search(r"\[\S+, \S+\]", row) for row in rows)


def test_the_csv_holds_every_number_unrounded(result):
    lines = list(csv.DictReader(io.StringIO(results_text(result, "", "csv"))))
    assert len(lines) == 3 * (4 + 2)
    line = next(
        line for line in lines if (line["stratum"], line["metric"], line["minus"]) == ("a_b", "edit", "'=base%")
    )
    pair = result["strata"]["a_b"]["pairs"][1]
    assert [float(line[key]) for key in ("value", "p_t", "p_adjusted")] == [
        pair["difference"],
        pair["p"]["t"],
        pair["p_adjusted"],
    ]


def test_predictions_stay_text_in_every_file(tmp_path):
    texts = ["<script>alert(1)</script>", "=cmd(1)", "%&_"]
    write_jsonl(tmp_path / "a.jsonl", rows_of(texts, ["x", "=cmd(1)", "y"], topic=["\x1b[31m", "[bold]", "b"]))
    for suffix in ("csv", "tex", "jsonl"):
        done = proofmill(
            "score", "a.jsonl", "--by", "topic", "--rows", f"rows.{suffix}", "-o", "out/a.json", cwd=tmp_path
        )
    assert "\x1b" not in done.stdout
    assert "topic = [bold]" in done.stdout
    assert [line["prediction"] for line in csv.DictReader((tmp_path / "rows.csv").open())] == [
        texts[0],
        "'=cmd(1)",
        texts[2],
    ]
    assert r"\%\&\_" in (tmp_path / "rows.tex").read_text()
    assert [(line["prediction"], line["exact"]) for line in read_jsonl(tmp_path / "rows.jsonl")] == list(
        zip(texts, [0, 100, 0], strict=True)
    )
    assert json.loads((tmp_path / "out/a.json").read_text())["n"] == 3
