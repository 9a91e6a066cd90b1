import random
import string

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Indel

from data_pipeline.prepare.near_copies import NearCopies


def sentence(rng, words=20):
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 7))) for _ in range(words))


def with_typos(rng, text, count):
    letters = list(text)
    for place in rng.sample(range(len(text)), count):
        letters[place] = "∀"
    return "".join(letters)


def searched(tmp_path, texts):
    index = NearCopies(tmp_path / "texts", 0.95)
    return index, np.array([index.add(text, "") for text in texts])


def test_near_copies_are_found_among_many_and_nothing_else_is(tmp_path):
    rng = random.Random(0)
    training = [sentence(rng) for _ in range(5000)]
    near = [with_typos(rng, text, 2) for text in training[:200]]
    far = [with_typos(rng, text, 8) for text in training[200:400]]
    index, rows = searched(tmp_path, [*training, *near, *far])
    found = index.find(rows[5000:], rows[:5000])
    assert found[:200].mean() >= 0.99
    assert not found[200:].any()


def test_a_chain_links_rows_that_are_not_near_each_other(tmp_path):
    rng = random.Random(1)
    chain = [sentence(rng)]
    for _ in range(6):
        chain.append(with_typos(rng, chain[-1], 2))
    assert Indel.normalized_similarity(chain[0], chain[-1]) < 0.95
    index, rows = searched(tmp_path, [*chain, *(sentence(rng) for _ in range(50))])
    labels = index.chains(rows)
    assert (len(set(labels[:7])), len(set(labels))) == (1, 51)


@settings(max_examples=40)
@given(st.lists(st.text("ab é\0𝔸", max_size=50), min_size=1, max_size=8), st.text("ab ", max_size=50))
def test_any_text_finds_its_copy_and_what_is_found_is_near(tmp_path_factory, texts, other):
    index, rows = searched(tmp_path_factory.mktemp("near"), [*texts, *(f" {text}\n" for text in texts), other])
    among = rows[: len(texts)]
    assert index.find(rows[len(texts) : -1], among).all()
    nearest = max(Indel.normalized_similarity(" ".join(other.split()), " ".join(text.split())) for text in texts)
    assert index.find(rows[-1:], among)[0] <= (nearest >= 0.95)
