import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from data_pipeline.languages.wiki.mentions import cited_titles, find_mentions
from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    learn_tokenizer(folder := tmp_path_factory.mktemp("tokenizer"), ["Let x be a set."] * 5, 300)
    return Tokenizer(folder)


@given(st.text(st.characters(exclude_categories=["Cs"])))
@example("∀ x : ℝ , x² ≠ -1")
@example("n ! = f .succ")
@example(r"\frac{a}{b}")
@example("theorem t : 1 = 1 := by\n    rfl  ")
@example("<pad> struck out</s> and more")
def test_text_survives_a_learned_tokenizer(tokenizer, text):
    [ids] = tokenizer.encode([text])
    assert tokenizer.eos_id not in ids
    assert tokenizer.decode([[*ids, tokenizer.eos_id, tokenizer.pad_id]]) == [text]


def test_mentions():
    text = r"[[A b|x]], [[A_b#Part]], [[Def:C|$[0, 1]$ or $|x|$]], \ref{d_e}, $[[1], [2]]$, [[#Here]], [[cut"
    assert cited_titles(text) == ["A b", "Def:C", "d_e"]


titles = st.from_regex(r"[A-Za-z0-9:()'é]{1,12}( [A-Za-z]{1,8}){0,3}", fullmatch=True)
forms = st.sampled_from(["[[%s]]", "[[%s|words]]", "\\ref{%s}"])


@given(st.lists(st.tuples(titles, forms, st.text("ab $\n|{}", max_size=5))))
def test_every_written_mention_is_found_where_it_stands(parts):
    text = "".join(form % title + after for title, form, after in parts)
    found = [(mention.title, text[mention.start : mention.end]) for mention in find_mentions(text)]
    assert found == [(title, form % title) for title, form, _ in parts]
