"""Examples of the `lm` family: the window, the context length, plain text and encoder-decoders."""

import functools
import json

import pytest
import tokenizers
import transformers
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline import Dropped, InputError
from data_pipeline.tokenization.tokenizer import ModelFacts, Tokenizer
from tests.support.architectures import tiny_folder
from trainers.lm import Lm
from trainers.lm.losses import scored_tokens
from trainers.lm.settings import LmSettings

END_OF_TEXT, END_OF_TURN = 256, 257


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    @functools.cache
    def model(kind, **changes):
        name, folder = (
            tiny_folder(tmp_path_factory.mktemp(kind) / "model", kind, **changes),
            tmp_path_factory.mktemp("t"),
        )
        Lm(LmSettings(name=str(name))).write_tokenizer(folder, [])
        return str(name), Tokenizer(folder)

    def examples(kind, source, target, split="train", messages=None, config=(), **keys):
        name, tokenizer = examples.last = model(kind, **dict(config))
        record = {"id": "7", "source": source, "target": target, "split": split, "messages": messages}
        return list(Lm(LmSettings(name=name, **keys)).make_examples([record], tokenizer))

    return examples


def test_the_name_of_the_unknown_token_hides_no_lost_symbol(tmp_path):
    """T5 has no `<`, and its unknown token is `<unk>`."""
    pieces = [(piece, 0.0) for piece in ("<unk>", "</s>", "x", "y")]
    backend = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, unk_id=0))
    backend.add_special_tokens(["<unk>", "</s>"])
    backend.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": "</s>"}))
    ModelFacts(encoder_decoder=True).save(tmp_path)
    [example] = Lm(LmSettings()).make_examples([{"id": "1", "source": "x", "target": "x<y"}], Tokenizer(tmp_path))
    assert example.unwritable == "<"


def test_the_tokenizers_files_describe_the_model(make, tmp_path):
    make("gpt2", "Q", "A", config={"n_positions": 64})
    tokenizer = make.last[1]
    assert tokenizer.model == ModelFacts(False, 64, [END_OF_TURN])
    assert "model_facts.json" in [file.name for file in tokenizer.files()]
    template = tmp_path / "thinks"
    tiny_folder(template, "qwen3")
    (template / "chat_template.jinja").write_text("{{ enable_thinking }}{{ messages }}")
    for number, (texts, thinking) in enumerate([(["A"], False), (["<think>R</think>A"], True)]):
        Lm(LmSettings(name=str(template))).write_tokenizer(tmp_path / str(number), texts)
        assert Tokenizer(tmp_path / str(number)).model.thinking is thinking


def test_a_long_row_leaves_training_and_is_scored_within_the_context_length(make):
    small = functools.partial(make, "gpt2", config={"n_positions": 64})
    [short] = small("Q", "A")
    length = short.source_tokens + short.target_tokens
    assert small("Q", "A" * (65 - length))[0].columns["fits"]
    assert small("Q", "A" * (66 - length)) == [Dropped("7", "longer than model.window=64", tokens=65)]
    [kept] = small("Q", "A" * 10, "test", window=length)
    assert (kept.notes, kept.target_tokens, kept.columns["fits"]) == (["over_length"], 11, 0)
    [cut], [typed] = small("Q" * 99, "A" * 99, "test"), small("Q" * 99, "", None)
    assert (cut.notes, cut.reference) == (["source_truncated", "target_truncated"], "A" * 99)
    assert (cut.source_tokens, cut.target_tokens) == (48, 16)
    assert cut.columns["prompt"] == typed.columns["prompt"]
    assert cut.columns["prompt"][-13:] == short.columns["prompt"][-13:]
    with pytest.raises(InputError, match=r"model\.window=65 is more than the context length.*64"):
        small("Q", "A", window=65)


def test_an_adapter_ends_its_answers_as_the_base_model_can(make):
    base = functools.partial(make, "qwen2", "Q", "A", config={"eos_token_id": END_OF_TEXT})
    earlier = ["user", "q", "assistant", "a", "user", "Q"]
    [adapted], [whole] = base(messages=earlier), base(messages=earlier, lora_rank=0)
    assert (adapted.columns["answer"][-1], scored_tokens(adapted.columns)) == (END_OF_TEXT, 3)
    assert (whole.columns["answer"][-1], scored_tokens(whole.columns)) == (END_OF_TURN, 4)
    assert make("qwen2", "Q", "A")[0].columns["answer"][-1] == END_OF_TURN


def test_the_recipes_system_turn_is_for_rows_with_none(make):
    rows = [make("qwen2", "Q", "A", messages=own, system="S") for own in (None, ["system", "own", "user", "Q"])]
    assert [[turn["content"] for turn in row.columns["conversation"]] for [row] in rows] == [
        ["S", "Q"],
        ["own", "Q"],
    ]


@given(text=st.text("a \nℝ𝔽", min_size=1, max_size=40))
def test_plain_text_is_cut_into_chunks_and_every_token_is_scored(make, text):
    chunks = make("qwen2", text, text, messages=[], window=16)
    tokenizer = make.last[1]
    tokens = [token for chunk in chunks for token in chunk.columns["prompt"][1:] + chunk.columns["answer"]]
    assert tokens == [*tokenizer.encode([text])[0], tokenizer.eos_id]
    assert sum(scored_tokens(chunk.columns) for chunk in chunks) == len(tokens)
    assert "".join(chunk.source + chunk.reference for chunk in chunks) == text
    assert len({chunk.id for chunk in chunks}) == len(chunks)
    for chunk in chunks:
        assert chunk.source_tokens + chunk.target_tokens <= 16
        assert tokenizer.decode([chunk.columns["answer"]]) == [chunk.reference]


@pytest.mark.parametrize("kind", ["t5", "bart"])
def test_an_encoder_decoder_gets_its_tokenizers_own_inputs_and_labels(make, kind):
    [example] = make(kind, " Q ℝ\n", "A b")
    expected = transformers.AutoTokenizer.from_pretrained(make.last[0])(" Q ℝ\n", text_target="A b")
    assert (example.columns["prompt"], example.columns["answer"]) == (expected["input_ids"], expected["labels"])
    both = make(kind, "Q", "A", messages=["user", "q", "assistant", "a", "user", "Q"])
    assert make.last[1].decode([own.columns["answer"] for own in both]) == ["a", "A"]
    with pytest.raises(InputError, match="Row 7: plain text needs a causal model"):
        make(kind, "T", "T", messages=[])
