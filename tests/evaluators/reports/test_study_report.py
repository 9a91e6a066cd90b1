import csv
import io
import re

import pytest
from rich.console import Console

from data_pipeline.core.storage import Location
from evaluators.reports.study.page import print_study, study_tables, write_study
from evaluators.reports.tables import with_interval
from evaluators.scoring.options import Options
from evaluators.scoring.seeds import compare_variants
from tests.support.data.variants import written
from tests.support.scoring import noisy_copies
from tests.support.services.browser import opened

HOSTILE = "=<script>alert(1)</script>&"
NAMES = ["full", "no hierarchical encoder", "no_router", "[bold]no curriculum", HOSTILE, "base"]
METRICS = ["overall", "formalize_sentence_bleu", "formalize_rouge_l", "informalize_sentence_bleu", "edit", "exact"]
PUBLISHED = {
    "source": "Table 7 of a paper",
    "note": "On 50 rows.",
    "systems": {"full": {"overall": 27.7, "meteor": 1.0}, "base": {"overall": 4.4}, "not run": {"overall": 9.0}},
    "strata": {"2": {"full": {"edit": 3.25}}},
}


def study_of(folder, variants, **arguments):
    files = written(folder, **variants)
    found = compare_variants(files, Options(metrics=METRICS, by="level", resamples=200), **arguments)
    about = {"title": "Ablations", "output": "out", "seeds": [7, 8, 9], "synthetic": True, "published": PUBLISHED}
    return found | about | {"runs": files}


def translations(runs):
    columns = {"pair": [n // 2 for n in range(40)], "direction": ["formalize", "informalize"] * 20}
    return noisy_copies(40, [0.05 + 0.03 * n for n in range(runs)], level=[1, 1, 2, 2] * 10, **columns)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    runs = translations(16)
    variants = {name: runs[3 * n : 3 * n + 3] for n, name in enumerate(NAMES)}
    return study_of(tmp_path_factory.mktemp("runs"), variants, per_stratum=("level", 5))


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    write_study(Location.of(found := tmp_path_factory.mktemp("report")), study)
    return found


def test_the_published_figure_is_beside_ours(study):
    scores, differences, seeds, strata, _, sample, _, sample_strata, _ = study_tables(study)
    for table, results in ((scores, study), (sample, study["sample"])):
        assert table.header[:5] == ["variant", "runs", "overall", "published", "formalize_sentence_bleu"]
        assert [row[3].text for row in table.rows] == ["27.70", "–", "–", "–", "–", "4.40"]
        assert table.rows[1][2] == with_interval(results["systems"][NAMES[1]]["overall"], "overall")
        assert "synthetic" in table.title
        assert "Published: Table 7 of a paper. On 50 rows." in table.notes[0]
    for table in (strata, sample_strata):
        at = table.header.index("published")
        assert table.header[at - 1] == "edit ↓"
        assert [(row[0], row[2], row[at].text) for row in table.rows if row[at].text != "–"] == [
            ("2", "full", "3.25")
        ]
    assert "Published, but not measured here, and so not shown: meteor." in scores.notes
    assert len(differences.rows) == 15
    assert "seeds and rows" in differences.notes[0]
    assert seeds.header[3:] == ["seed 7", "seed 8", "seed 9"]
    assert [cell.text for cell in seeds.rows[0][3:]] == [
        f"{x:.2f}" for x in study["systems"]["full"]["overall"]["seeds"]
    ]


def test_in_100_columns_no_figure_or_name_is_broken(study):
    print_study(Console(file=(stream := io.StringIO()), width=100), study)
    lines = stream.getvalue().splitlines()
    assert max(map(len, lines)) <= 100
    rows = [" ".join(line.split()) for line in lines]
    for name, found in study["systems"].items():
        for metric, entry in found.items():
            figure = with_interval(entry, metric)
            assert any(row.startswith(name) and f"{figure.text} {figure.interval}" in row for row in rows)
    assert any(row.startswith("The data is synthetic") for row in rows)


def test_the_files(study, folder):
    with (folder / "table.csv").open(newline="") as stream:
        lines = list(csv.DictReader(stream))
    first, expected = lines[0], study["systems"]["full"]["overall"]
    assert [float(first[key]) for key in ("value", "seed_9", "published")] == [
        expected["value"],
        expected["seeds"][2],
        27.7,
    ]
    assert len(lines) == 2 * 3 * (6 + 15) * 6
    assert next(float(line["p_adjusted"]) for line in lines if line["minus"]) == study["pairs"][0]["p_adjusted"]
    assert f"'{HOSTILE}" in {line["system"] for line in lines}
    assert "<script>" not in (folder / "table.md").read_text() + (latex := (folder / "table.tex").read_text())
    assert r"no\_router & 3 & " in latex
    assert max(map(len, re.findall(r"\\begin\{tabular\}\{(\w+)\}", latex))) <= 9


@pytest.mark.slow
def test_the_page_has_a_dot_for_each_seed(study, folder):
    with opened(folder / "report.html", ready="h2") as page:
        assert HOSTILE in page.inner_text(".legend")
        plot = page.locator("svg").first
        assert plot.locator(".seed").count() == 15
        full, expected = plot.locator("g").first, study["systems"]["full"]["overall"]
        start, end = (float(full.locator("line").get_attribute(name)) for name in ("x1", "x2"))
        scale = (expected["high"] - expected["low"]) / (end - start)
        dots = [
            expected["low"] + scale * (float(dot.get_attribute("cx")) - start)
            for dot in full.locator(".seed").all()
        ]
        assert dots == pytest.approx(expected["seeds"], abs=0.2)


@pytest.mark.parametrize(("counts", "control"), [((1,), None), ((1, 1), None), ((2, 4), "v0")])
def test_odd_studies_are_shown(tmp_path, counts, control):
    runs = translations(4)
    study = study_of(tmp_path, {f"v{n}": runs[:count] for n, count in enumerate(counts)}, control=control)
    study |= {"published": None, "synthetic": False}
    write_study(Location.of(tmp_path), study)
    print_study(Console(file=(stream := io.StringIO())), study)
    for text in (stream.getvalue(), (tmp_path / "table.md").read_text(), (tmp_path / "report.html").read_text()):
        assert "published" not in text
        assert "synthetic" not in text
        assert ("run 4" in text) == ("each variant minus v0" in text) == bool(control)
        assert ("One run only" in text) != bool(control)
