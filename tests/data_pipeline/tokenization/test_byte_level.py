import gzip
import json

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.readers.naturalproofs import STEP_SEPARATOR
from data_pipeline.tokenization import byte_level
from data_pipeline.tokenization.tokenizer import DEFINITION, Tokenizer, add_token, learn_tokenizer
from trainers.modeling.pretrained import save_tokenizer

PARTS = [*" \t\n\r'stmd$\\n{}a1_∀é\x1c\xa0", "  ", "'re", "'ll", "</s>", STEP_SEPARATOR, "the", " x", "10"]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=12).map("".join)


def as_the_library(tokenizer, texts):
    return [ids for ids, _ in tokenizer.encode_with_spans(texts)]


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt")
    learn_tokenizer(folder, [a + b + c for a in PARTS for b in PARTS for c in PARTS], 3000)
    add_token(folder, STEP_SEPARATOR)
    return Tokenizer(folder)


@given(st.lists(TEXTS, max_size=20))
def test_cached_words_give_the_librarys_ids_and_the_text_back(learnt, texts):
    assert learnt.spells_any_text
    assert learnt.encode(texts) == as_the_library(learnt, texts)
    assert learnt.decode(learnt.encode(texts)) == texts


def test_a_full_cache_starts_again(learnt, monkeypatch):
    monkeypatch.setattr(byte_level, "MOST_WORDS", 3)
    fresh, texts = Tokenizer(learnt.folder), ["a b c d e a b 1 2 3"]
    assert fresh.encode(texts) == as_the_library(fresh, texts)
    assert len(fresh._words) <= 3


@pytest.mark.parametrize(
    "change",
    [
        lambda backend: setattr(backend, "normalizer", tokenizers.normalizers.Lowercase()),
        lambda backend: setattr(
            backend, "pre_tokenizer", tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
        ),
        lambda backend: backend.add_tokens([tokenizers.AddedToken("qed", lstrip=True)]),
        lambda backend: backend.add_special_tokens(["the"]),
    ],
)
def test_a_tokenizer_that_may_change_a_text_is_not_plain(learnt, change):
    change(backend := tokenizers.Tokenizer.from_file(str(learnt.folder / DEFINITION)))
    assert not byte_level.is_plain(backend)


def test_bart_on_real_proofs(corpora, tmp_path):
    save_tokenizer("facebook/bart-base", tmp_path)
    add_token(tmp_path, STEP_SEPARATOR)
    theorems = json.loads(gzip.decompress((corpora / "proofwiki/proofwiki_relinked.json.gz").read_bytes()))
    proofs = [proof for theorem in theorems["dataset"]["theorems"][::10] for proof in theorem["proofs"]]
    texts = [STEP_SEPARATOR.join(proof["contents"]) for proof in proofs]
    assert (bart := Tokenizer(tmp_path)).spells_any_text
    assert bart.encode(texts) == as_the_library(bart, texts)
