from collections import Counter

import numpy as np
import pytest

from benchmarks.jobs import run
from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer
from tests.support.jobs import make_job
from tests.support.models import tiny, tiny_naturalproofs
from trainers.grounded import Grounded
from trainers.grounded.denoising import noised, tasks

ROW = {"title": "T", "source": "T\nA [[Set|set]].", "reference": "By [[L]] and [[M|m]]."}
WHOLE = "Title: T Contents: A [[Set|set]]. Proof: By [[L]] and [[M|m]]."


@pytest.fixture(scope="module")
def bytewise(tmp_path_factory):
    learn_tokenizer(folder := tmp_path_factory.mktemp("bytes"), [], 258)
    return Tokenizer(folder)


def test_the_six_tasks(bytewise):
    found = {
        task: bytewise.decode(pair) for task, pair in tasks(ROW, np.random.default_rng(0), bytewise, 500).items()
    }
    source, target = found.pop("masked language modelling")
    kept, hidden = source.removeprefix("Fill in the tokens. ").split(" <mask>"), target.split(" <mask>")
    assert "".join(letter + text for letter, text in zip(hidden, kept, strict=True)) == WHOLE
    assert len(hidden) - 1 == round(0.15 * len(WHOLE))
    assert found == {
        "language modelling": ["", WHOLE],
        "reference generation": ["List the references. Title: T Contents: A [[Set|set]].", "[[L]] [[M]]"],
        "predict contents": ["Write the contents. Title: T", "A [[Set|set]]."],
        "predict title": ["Write the title. Contents: A [[Set|set]].", "T"],
        "reference infilling": [
            "Fill in the references. Title: T Contents: A <mask>. Proof: By <mask> and <mask>.",
            " <mask> [[Set|set]] <mask> [[L]] <mask> [[M|m]]",
        ],
    }


def test_tasks_are_drawn_evenly_from_those_that_a_row_allows(bytewise):
    def drawn(row):
        settings = Grounded.Settings()
        return Counter(noised(row, np.random.default_rng(n), bytewise, settings)["task"] for n in range(600))

    assert len(counts := drawn(ROW)) == 6
    assert 70 < min(counts.values()) <= max(counts.values()) < 130
    assert set(drawn({"title": "T", "source": "T", "reference": ""})) == {
        "language modelling",
        "masked language modelling",
    }


def test_denoising_reads_each_training_page_and_no_other(tmp_path, group):
    recipe, corpus = "grounded/fid-gold-denoise", tiny_naturalproofs(tmp_path / "corpus.json")
    job = make_job(tmp_path / "run", "train.max_steps=28", recipe=recipe, base=tiny(recipe, corpus))
    history = run(job, group)
    assert sum(line["examples"] for line in history if line["phase"] == "denoising") == 48 + 6
    [extra] = (job.output / "checkpoints" / "phase-0-from-step-0").children()
    assert [row["title"].partition(":")[0] for row in Shards([extra])] == ["Definition"] * 6
