"""Where rows have a near copy in training, scores are shown with and without them."""

import csv
import io

import pytest
from rich.console import Console

import evaluators
from cluster.runtime.tracking import summary_figures
from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from evaluators.reports.study.page import print_study, write_study
from evaluators.reports.terminal import print_results
from evaluators.scoring.options import Options
from evaluators.scoring.seeds import compare_variants
from tests.evaluators.commands import proofmill
from tests.support.data.variants import written
from tests.support.jobs import write_jsonl
from tests.support.scoring import noisy_copies

QUICK = {"metrics": "bleu,exact", "resamples": 200}
FRESH = noisy_copies(30, [0.2, 0.3, 0.4, 0.5], topic=["a", "b"] * 15, level=[1] * 30)
COPY = {"prediction": "a b c d", "reference": "a b c d", "topic": "c", "level": 1, "near_copy": True}
MARKED = [[*rows, *(COPY | {"id": f"copy {n}"} for n in range(10))] for rows in FRESH]
HEADING = "ithout the 10 rows that have a near copy in training"


def test_it_is_the_document_of_the_other_rows():
    result = evaluators.score(MARKED[0], by="topic", **QUICK)
    alone = evaluators.score(FRESH[0], by="topic", **QUICK)
    assert (result["n"], result["near_copies"], result["without_near_copies"]) == (40, 10, alone)
    assert result["metrics"]["exact"]["value"] == pytest.approx(25 + 0.75 * alone["metrics"]["exact"]["value"])
    assert not {"near_copies", "without_near_copies"} & set(alone)


def test_a_row_that_one_system_may_have_learned_is_left_out_for_all():
    unmarked = [row | {"near_copy": None} for row in MARKED[0]]
    result = evaluators.compare([unmarked, MARKED[1]], **QUICK)
    assert result["without_near_copies"] | {"names": result["names"]} == evaluators.compare(FRESH[:2], **QUICK)


def test_a_mark_is_a_flag():
    with pytest.raises(InputError, match="row 1: near_copy must be true, false or empty"):
        evaluators.score([COPY | {"near_copy": "perhaps"}])


@pytest.mark.parametrize(
    ("systems", "flags"),
    [(MARKED[:1], []), (MARKED[:2], ["--by=topic", "--by=level"]), ([MARKED[0][30:]] * 2, [])],
)
def test_every_output_shows_both(tmp_path, systems, flags):
    files = [write_jsonl(tmp_path / f"{n}.jsonl", rows) for n, rows in enumerate(systems)]
    outputs = [tmp_path / f"out.{suffix}" for suffix in ("md", "tex", "html", "csv")]
    command = "compare" if files[1:] else "score"
    shown = proofmill(command, *files, *flags, "--metrics=bleu", "--resamples=200", *(f"-o{o}" for o in outputs))
    bleu = evaluators.score(systems[0], **QUICK)["without_near_copies"]["metrics"]["bleu"]["value"]
    *texts, table = shown.stdout, *(file.read_text() for file in outputs)
    for text in texts:
        assert HEADING in text
        assert bleu is None or f"{bleu:.2f}" in text
    line = next(row for row in csv.DictReader(io.StringIO(table)) if row["stratum"] == "(all) without near copies")
    assert (int(line["n"]), line["value"]) == (len(systems[0]) - 10, f"{bleu or ''}")


def test_a_runs_summary_shows_both():
    console, result = Console(file=io.StringIO()), evaluators.score(MARKED[0], **QUICK)
    print_results(console, result, "test", brief=True)
    assert (
        f"{result['without_near_copies']['metrics']['bleu']['value']:.2f}"
        in console.file.getvalue().split(HEADING)[1]
    )


def test_a_study_shows_both(tmp_path):
    def study(runs):
        return compare_variants(written(tmp_path, a=runs[:2], b=runs[2:]), Options(by="topic", **QUICK))

    alone, result = study(FRESH), study(MARKED)
    assert result["without_near_copies"] == alone | {"notes": []}
    result |= {"title": "Study", "seeds": [0, 1], "synthetic": True, "published": None, "runs": {}, "output": ""}
    write_study(Location.of(tmp_path), result)
    print_study(console := Console(file=io.StringIO()), result)
    files = (tmp_path / name for name in ("report.html", "table.md", "table.tex"))
    for text in (console.file.getvalue(), *(file.read_text() for file in files)):
        assert HEADING in text
        assert f"{alone['systems']['a']['bleu']['value']:.2f}" in text
    assert "\nall without near copies,(all),30,bleu,a," in (tmp_path / "table.csv").read_text()


def test_wandb_gets_both():
    result = evaluators.score(MARKED[0], metrics="bleu@1", resamples=200)
    assert summary_figures("test", result) == {
        "test/n": 40,
        "test/bleu@1": result["metrics"]["bleu@1"]["value"],
        "test/without_near_copies/n": 30,
        "test/without_near_copies/bleu@1": evaluators.score(FRESH[0], **QUICK)["metrics"]["bleu"]["value"],
    }
