import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, opened
from tests.support.commands import proofmill, proofmill_json
from tests.support.jobs import write_jsonl
from tests.support.scoring import noisy_copies, rows_of

pytestmark = pytest.mark.skipif(not chromium(), reason="Chromium is not on PATH")

ATTACK = "</script><script>alert(1)</script><img src=x onerror=alert(2)> {{ 7*7 }}"


def ids(page):
    return [text.split()[0] for text in page.locator("article h3").all_text_contents()]


def test_a_comparison(tmp_path):
    a, b = noisy_copies(450, [0.1, 0.2], topic=["algebra", ATTACK, "topology"] * 150)
    a[431]["prediction"] = b[431]["prediction"] = ATTACK
    a[7]["prediction"], b[7]["prediction"] = a[7]["reference"], "w1 nothing alike"
    a[9] |= {"prediction": r"∀ x ≤ \frac{1}{2}", "reference": r"∃ x ≤ \frac{1}{2}", "source": "Say it"}
    b[9] |= {"reference": a[9]["reference"], "prediction": a[9]["reference"]}
    files = [write_jsonl(tmp_path / name, rows) for name, rows in (("<b>.jsonl", a), ("b.jsonl", b))]
    result = proofmill_json(
        "compare", *files, "--by", "topic", "--metrics", "rouge_l,edit", "-o", tmp_path / "page.html"
    )
    with opened(tmp_path / "page.html") as page:
        expect(page.locator(".legend")).to_contain_text("<b>.jsonl")
        expect(page.locator("#scores table")).to_contain_text(
            f"{result['systems'][files[0]]['edit']['value']:.2f}"
        )
        expect(page.locator("#differences table")).to_contain_text(f"{result['pairs'][0]['difference']:+.2f}")
        assert [page.locator(f"#{name} circle").count() for name in ("scores", "differences", "strata")] == [
            4,
            2,
            12,
        ]
        dots = [float(dot.get_attribute("cx")) for dot in page.locator("#scores circle").all()]
        assert dots[0] > dots[1]
        assert dots[2] < dots[3]

        assert ids(page)[0] == "r431"
        page.uncheck("#marks")
        expect(page.locator("article pre").nth(1)).to_have_text(ATTACK)
        assert page.locator("img").count() == 0
        page.check("#marks")
        page.select_option("#order", "different")
        expect(page.locator("article h3").first).to_contain_text("r7 ")
        first_page = ids(page)
        page.click("#next")
        expect(page.locator("#status")).to_have_text("21 to 40 of 450.")
        expect(page.locator("article h3").first).not_to_contain_text("r7 ")
        assert not set(ids(page)) & set(first_page)

        page.select_option("#stratum", ATTACK)
        expect(page.locator("#status")).to_have_text("1 to 20 of 150.")
        page.select_option("#stratum", "")
        page.fill("#search", r"\FRAC{1}")
        expect(page.locator("#status")).to_have_text("1 to 1 of 1.")
        assert (ids(page), page.locator("article pre").first.text_content()) == (["r9"], "Say it")
        assert page.locator("article ins, article del").all_text_contents() == ["∀", "∃"]
        page.fill("#search", '","')
        expect(page.locator("#status")).to_have_text("No rows.")


def test_a_run_of_one_row_on_a_phone(tmp_path):
    (tmp_path / "run/eval/test").mkdir(parents=True)
    (tmp_path / "run/run.json").write_text("{}")
    (tmp_path / "run/data.json").write_text(json.dumps({"sources": [{"synthetic": True}]}))
    write_jsonl(tmp_path / "run/eval/test/predictions.jsonl", rows_of([["a " * 3000, ""]], ["b " * 3000]))
    history = [{"step": step, "loss": 1000 / step} for step in range(1, 5001)]
    write_jsonl(tmp_path / "run/history.jsonl", [*history, {"step": 5001, "loss": 0.2, "valid_loss": 0.3}])
    proofmill("score", tmp_path / "run", "-o", tmp_path / "page.html")
    with opened(tmp_path / "page.html", viewport={"width": 380, "height": 700}) as page:
        heights = [
            float(point.split(",")[1]) for point in page.locator("polyline").get_attribute("points").split()
        ]
        assert heights == sorted(heights)
        assert len(heights) == 400
        expect(page.locator("header")).to_contain_text("synthetic data")
        expect(page.locator("article")).to_contain_text("Too long to mark differences")
        assert page.locator("html").bounding_box()["width"] == page.locator("body").evaluate(
            "() => document.documentElement.scrollWidth"
        )
