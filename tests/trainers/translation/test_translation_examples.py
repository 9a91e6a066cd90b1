import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.core.example import Dropped
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.translation.examples import CONTROLS, UNKNOWN_ID, learn_vocabulary, make_examples

WORDS = ["x", "c=", "'", ".", "\\/", "</s>", "<pad>", "é", *" ".join(CONTROLS.values()).split()]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    learn_vocabulary(folder := tmp_path_factory.mktemp("vocabulary"), [" ".join(WORDS)], 100)
    return Tokenizer(folder)


def example(tokenizer, source, target, split="train"):
    [made] = make_examples([{"id": "1", "source": source, "target": target, "split": split}], tokenizer, 3)
    return made


def test_the_commonest_tokens_are_kept_whatever_the_order(tmp_path):
    for texts in (["d c c", "b <unk> <unk>", "a"], ["a <unk> b", "c d c"]):
        learn_vocabulary(tmp_path, texts, 6)
        tokenizer = Tokenizer(tmp_path)
        assert tokenizer.decode(tokenizer.encode(["a b c d"])) == ["a <unk> c <unk>"]
        assert len({tokenizer.pad_id, tokenizer.eos_id, *tokenizer.mask, UNKNOWN_ID}) == 4


@given(st.lists(st.sampled_from([*WORDS, *CONTROLS.values()])).map(" ".join))
def test_text_comes_back_and_never_makes_a_control_token(tokenizer, text):
    [ids] = tokenizer.encode([text])
    assert all(token > UNKNOWN_ID for token in ids)
    assert tokenizer.decode([[*ids, tokenizer.eos_id, tokenizer.pad_id]]) == [text]


def test_only_training_rows_are_dropped_for_their_length(tokenizer):
    assert isinstance(example(tokenizer, "x", "x x x x"), Dropped)
    assert example(tokenizer, "x", "x x x").target_tokens == 4
    kept = example(tokenizer, "x", "x x\tx new", "test")
    assert (kept.reference, kept.columns["target_ids"][-2:]) == ("x x x new", [UNKNOWN_ID, tokenizer.eos_id])
    assert kept.notes == ["over_length", "unknown_tokens", "unknown_in_target"]


def test_a_row_in_one_language_has_no_ids_in_the_other(tokenizer):
    made = example(tokenizer, "", "x")
    assert (made.columns["source_ids"], made.source_tokens, made.notes) == ([], 0, ["target_only"])
