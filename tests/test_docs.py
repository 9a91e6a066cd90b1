"""The manual's examples, as they are printed."""

import json
import os
import re
import subprocess

import pytest

from tests.support.commands import PROOFMILL, ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    return re.findall(rf"(?ms)^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose)
    targets = [(page.parent / file if file else page, anchor) for file, anchor in links]
    assert [
        link for link in targets if not link[0].exists() or (link[1] and link[1] not in anchors(link[0]))
    ] == []


@pytest.mark.slow
def test_a_fourth_family_outside_the_repository_is_searched_trained_and_evaluated(tmp_path):
    page = ROOT / "docs/extending.md"
    for text in blocks(page, "python", "yaml"):
        (file := tmp_path / text.split()[1]).parent.mkdir(exist_ok=True)
        file.write_text(text)
    assert len((tmp_path / "my_models/gru.py").read_text().splitlines()) < 100
    environment = os.environ | {"PATH": f"{os.path.dirname(PROOFMILL)}:{os.environ['PATH']}"}  # noqa: PTH120
    subprocess.run(["bash", "-ec", *blocks(page, "sh")], cwd=tmp_path, env=environment, check=True)
    trials = json.loads((tmp_path / "runs/gru/search.json").read_text())["trials"]
    assert sorted(trial["params"]["model.width"] for trial in trials) == [32, 64, 128]
    training = json.loads((tmp_path / "runs/best-gru/model/training.json").read_text())
    assert training["best_valid_loss"] < training["initial_valid_loss"] / 3
    scores = json.loads((tmp_path / "runs/best-gru/eval/test/scores.json").read_text())
    assert (scores["n"], scores["metrics"]["chrf"]["value"] > 20) == (30, True)
