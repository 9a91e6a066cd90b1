import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.languages.wiki.mentions import cited_titles, page_title
from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer
from trainers.grounded.constraint import MentionConstraint
from trainers.modeling.pretrained import save_tokenizer

NAMES = ["Ab", "Ab Cd", "Abé", "Cd", "ℝ is Dense", "lemma-one", "A (b)", "Sum of {x}"]
PIECES = ["[[", "[", "]]", "]", "|", "\\", "\\ref{", "ref", "{", "}", " ", "\n", "x", ".", "#", "_", "Zz", *NAMES]


@pytest.fixture(scope="module", params=["learnt", "facebook/bart-base", "google-t5/t5-small"])
def tokenizer(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    if request.param == "learnt":
        learn_tokenizer(folder, ["By [[Ab]], [[Ab Cd|x]]. ([[[Cd]]]) \\ref{lemma-one}}"] * 9, 300)
    else:
        request.getfixturevalue("corpora")  # where the corpora are, so are the models
        save_tokenizer(request.param, folder)
    return Tokenizer(folder)


@pytest.fixture(scope="module")
def constraint(tokenizer):
    return MentionConstraint(NAMES, tokenizer)


def allowed(constraint, state, tokenizer):
    constraint.restrict(state, scores := torch.zeros(tokenizer.size))
    return scores.isfinite()


@given(st.lists(st.sampled_from(PIECES), max_size=25), st.integers(0, 99))
def test_whatever_a_model_wants_it_cites_listed_names_only(tokenizer, constraint, pieces, seed):
    rng, state, written = random.Random(seed), constraint.start, []
    for token in tokenizer.encode(["".join(pieces)])[0]:
        choices = allowed(constraint, state, tokenizer)
        written.append(token if choices[token] else rng.choice(choices.nonzero()[:, 0].tolist()))
        if written[-1] == tokenizer.eos_id:
            break
        state = constraint.after(state, written[-1])
    assert set(cited_titles(tokenizer.decode([written])[0])) <= set(map(page_title, NAMES))


MENTIONS = [form % name for name in NAMES for form in ("[[%s]]", "[[%s|any text]]")] + ["\\ref{lemma-one}"]


@given(st.lists(st.sampled_from([*MENTIONS, " ", ".", "(", ")", "x", "$a[i]$", "[0, 1] ", "\\frac{1}{2}"])))
def test_a_text_that_cites_listed_names_is_never_hindered(tokenizer, constraint, pieces):
    spelt = [piece for piece in pieces if tokenizer.decode(tokenizer.encode([f"x{piece}x"])) == [f"x{piece}x"]]
    state = constraint.start
    for token in tokenizer.encode(["".join(spelt)])[0]:
        assert allowed(constraint, state, tokenizer)[token]
        state = constraint.after(state, token)


def test_with_no_names_no_mention_can_be_opened(tokenizer):
    constraint = MentionConstraint([], tokenizer)
    state, hindered = constraint.start, []
    for token in tokenizer.encode(["By [[Ab]]"])[0]:
        hindered.append(not allowed(constraint, state, tokenizer)[token])
        state = constraint.after(state, token)
    assert not hindered[0]
    assert any(hindered)
