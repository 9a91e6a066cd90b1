import math

import pytest
import torch

from benchmarks.jobs import run
from data_pipeline.core.shards import Shards
from data_pipeline.readers.pages import Page, Pages
from data_pipeline.tokenization.tokenizer import Tokenizer
from tests.support.jobs import column, make_job, run_here
from tests.support.models import tiny, tiny_naturalproofs
from trainers import Step
from trainers.grounded.retrieval.lexical import bm25_scores

RECIPE = "grounded/retriever"


@pytest.fixture
def corpus(tmp_path):
    return tiny_naturalproofs(tmp_path / "corpus.json")


def test_bm25_is_lucenes_formula_over_stems_and_commands():
    pages = Pages([Page("Groups", r"the \cup"), Page("Ring", "group group ideal"), Page("Field")], "")

    def weight(count, length, pages_with_it):
        rarity = math.log(1 + (3 - pages_with_it + 0.5) / (pages_with_it + 0.5))
        return rarity * count / (count + 1.5 * (0.25 + 0.75 * length / (7 / 3)))

    found, nothing = bm25_scores(pages, 3, [r"The group $\cup$ group", "?"]).tolist()
    assert found == pytest.approx([weight(1, 2, 2) + weight(1, 2, 1), weight(2, 4, 2), 0])
    assert nothing == [0, 0, 0]


def test_a_theorem_with_no_title_is_known_by_its_statement():
    pages = Pages([Page("A", "x = y"), Page("B", "z")], "")
    assert [pages.of_theorem(title, "x  = y") for title in ("B", "")] == [[1], [0]]


def test_the_losses_are_the_softmaxes_over_the_batch_and_over_all_pages(tmp_path, corpus, group):
    job = make_job(tmp_path / "run", recipe=RECIPE, base=tiny(RECIPE, corpus))
    family, tokenizer = job.family, Tokenizer(job.tokenizer.fetch())
    model = family.build_model(tokenizer).eval().requires_grad_(False)
    golds = ([0], [1], [1], [])
    rows = [row | {"gold": gold} for row, gold in zip(Shards(job.train).rows(range(4)), golds, strict=True)]
    pairwise, joint = (
        Step(name, 1, {name: 1}, tokenizer, group.device, (0,), group, None, lambda: rows)
        for name in ("pairwise", "joint")
    )
    scores = model.queries(rows, tokenizer) @ model.encode_pages(family.corpus.training_pages, tokenizer).T
    expected = torch.nn.functional.cross_entropy(scores[:3, :2], torch.tensor([0, 1, 1]), reduction="none")
    assert family.counts(rows, pairwise) == {"pairwise": 3}
    # A micro-batch of one row still has the whole batch's negatives.
    assert [family.losses(model, [row], pairwise)["pairwise"].item() for row in rows] == pytest.approx(
        [*expected.tolist(), 0], abs=1e-5
    )

    family.phases()[1].begin(model, joint)
    row, prior = rows[0] | {"gold": [7, 9]}, torch.tensor([page.citations + 0.5 for page in model.known]).log()
    logits = (scores[0] + prior).index_fill(0, torch.tensor(row["itself"]), -math.inf)
    assert family.losses(model, [row], joint)["joint"].item() == pytest.approx(
        -logits.log_softmax(0)[[7, 9]].mean().item(), rel=1e-4
    )


def test_a_run_stopped_in_either_phase_goes_on_exactly(tmp_path, corpus, group):
    whole, broken = (
        make_job(tmp_path / name, "train.max_steps=8", recipe=RECIPE, base=tiny(RECIPE, corpus)) for name in "ab"
    )
    for step in (2, 4, 6):
        run(broken, group, stop_at=step)
    assert column(run(broken, group), "loss") == column(run(whole, group), "loss")


def test_it_learns_what_frequency_cannot(tmp_path, group):
    """In the demo's corpus a property has 4 lemmas of 32, and a proof cites one for each property claimed."""
    size = ["data.synthetic_rows=1000", "train.max_steps=60", "train.validate_every=30"]
    trained, counted = (
        run_here("demo/retriever", tmp_path / method, group, *size, f"model.method={method}")["scores"]["test"][
            "metrics"
        ]["recall10"]
        for method in ("dense", "frequency")
    )
    assert trained["low"] > 80 > 50 > counted["high"]
