import json

import pytest
import torch
import transformers

from benchmarks.jobs import prepared, run
from cluster.config.loading import load_recipe
from cluster.config.recipes import family_of
from data_pipeline import InputError
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.readers.pages import Page, Pages
from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer
from tests.support.jobs import make_job, write_jsonl
from tests.support.models import tiny_model_folder
from trainers.grounded import Grounded
from trainers.grounded.examples import make_examples
from trainers.grounded.model import token_losses
from trainers.grounded.settings import GroundedDecoding
from trainers.training.predictor import Predictor


@pytest.fixture(scope="module")
def bytewise(tmp_path_factory):
    """A tokenizer with a token for each byte, so that lengths can be counted by eye."""
    learn_tokenizer(folder := tmp_path_factory.mktemp("bytes"), [], 258)
    return Tokenizer(folder)


def example(tokenizer, record, pages=("A", "B", "Lemma"), **settings):
    record = {
        "id": "1",
        "title": "T",
        "source": "S",
        "target": "P",
        "references": None,
        "reference_texts": None,
    } | record
    [made] = make_examples([record], tokenizer, Pages(map(Page, pages), ""), Grounded.Settings(**settings))
    return made


def passages(tokenizer, made):
    return tokenizer.decode(made.columns["passages"])


def test_passages_have_the_papers_format(bytewise):
    record = {"references": ["A", "B"], "reference_texts": ["a text", ""]}
    made = example(bytewise, record)
    assert sorted(passages(bytewise, made)) == [
        "Title: T Contents: S Reference-title: A Reference-contents: a text",
        "Title: T Contents: S Reference-title: B",
    ]
    assert made.notes == ["reference_without_text"]
    assert passages(bytewise, example(bytewise, record, references=0)) == ["Title: T Contents: S"]
    alone = example(bytewise, {"references": []})
    assert (passages(bytewise, alone), alone.notes) == (
        ["Title: T Contents: S"],
        ["cites_nothing", "no_references"],
    )


def test_which_references_are_given_does_not_follow_the_proof(bytewise):
    mentions = [f"[[R{n}]]" for n in range(12)]
    forward, backward = (example(bytewise, {"target": " ".join(order)}) for order in (mentions, mentions[::-1]))
    assert forward.columns["passages"] == backward.columns["passages"]
    assert (len(forward.columns["passages"]), forward.notes[0]) == (8, "references_left_out")


def test_titles_share_one_passage_and_none_is_cut_in_two(bytewise):
    record = {"references": ["A", "B"], "reference_texts": ["unread", "unread"]}
    made = example(bytewise, record, titles_only=True)
    assert passages(bytewise, made) == [
        "Title: T Contents: S" + "".join(f" Reference-title: {title}" for title in made.columns["given"])
    ]
    assert sorted(made.columns["given"]) == ["A", "B"]
    made = example(bytewise, record, titles_only=True, passage_tokens=50)
    assert passages(bytewise, made) == [f"Title: T Contents: S Reference-title: {made.columns['given'][0]}"]
    assert made.notes == ["references_left_out"]


def test_retrieved_references_take_the_place_of_the_gold_ones(bytewise):
    made = example(bytewise, {"target": "[[A]]", "retrieved": ["Lemma", "B", "A"]}, references=2)
    assert [text.partition("Reference-title: ")[2] for text in passages(bytewise, made)] == ["Lemma", "B"]


def test_a_long_statement_costs_neither_the_target_nor_the_references_title(bytewise):
    made = example(bytewise, {"source": "s" * 100, "target": "12345", "references": []}, passage_tokens=32)
    assert (made.source_tokens, made.target_tokens, made.columns["labels"][-1]) == (32, 6, bytewise.eos_id)
    assert "source_truncated" in made.notes
    made = example(bytewise, {"source": "s" * 300, "references": ["Lemma"], "reference_texts": ["text"]})
    assert passages(bytewise, made)[0].endswith("sss Reference-title: Lemma")
    assert made.source_tokens == 200


def test_a_cut_target_has_no_end_token_and_is_scored_against_the_whole(bytewise):
    made = example(bytewise, {"target": "123456789"}, target_tokens=4, references=0)
    assert bytewise.decode([made.columns["labels"]]) == ["1234"]
    assert (made.reference, made.notes) == ("123456789", ["target_truncated", "cites_nothing"])


@pytest.fixture(scope="module", params=["bart", "t5"])
def pretrained(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    job = make_job(root / "run", f"model.name={tiny_model_folder(root / 'model', request.param)}")
    tokenizer = Tokenizer(job.tokenizer.fetch())
    return job.family, job.family.build_model(tokenizer).eval(), tokenizer, Shards(job.train).rows(range(12))


def test_closed_book_losses_are_those_of_transformers(pretrained):
    family, model, tokenizer, rows = pretrained
    row = rows[0] | {"passages": rows[0]["passages"][:1]}
    labels = torch.tensor([tokenizer.prefix + row["labels"]])
    logits = model(input_ids=torch.tensor(row["passages"]), labels=labels).logits[0]
    expected = torch.nn.functional.cross_entropy(logits, labels[0], reduction="none")[len(tokenizer.prefix) :]
    assert family.target_losses(model, [row], tokenizer) == [pytest.approx(expected.sum().item(), rel=1e-5)]


@pytest.mark.parametrize("beams", [1, 3])
def test_a_row_gives_the_same_in_a_batch_as_alone(pretrained, beams):
    family, model, tokenizer, rows = pretrained
    rows = [row | {"passages": [p[: 3 + 7 * n] for p in row["passages"]]} for n, row in enumerate(rows)]
    assert {len(row["passages"]) for row in rows} == {1, 2}
    alone = [family.target_losses(model, [row], tokenizer)[0] for row in rows]
    assert family.target_losses(model, rows, tokenizer) == pytest.approx(alone, rel=1e-5)
    texts = [family.generate(model, [row], tokenizer, GroundedDecoding(beams, 8))[0] for row in rows]
    assert family.generate(model, rows, tokenizer, GroundedDecoding(beams, 8)) == texts


def test_the_decoder_reads_every_passage_in_any_order(pretrained):
    family, model, tokenizer, rows = pretrained
    row = next(row for row in rows if len(row["passages"]) == 2)
    first, second = row["passages"]
    both, swapped, only_first, only_second = family.target_losses(
        model, [row | {"passages": p} for p in ([first, second], [second, first], [first], [second])], tokenizer
    )
    assert both == pytest.approx(swapped, rel=1e-6)
    assert both not in (pytest.approx(only_first, rel=1e-6), pytest.approx(only_second, rel=1e-6))


def test_padding_is_encoded_no_further_than_the_batch_needs(pretrained):
    _, model, tokenizer, rows = pretrained
    shapes = []
    last = (
        model.get_encoder().layers[-1]
        if (packs := model.config.model_type == "bart")
        else model.encoder.final_layer_norm
    )
    with last.register_forward_hook(lambda *call: shapes.append(call[2].shape)):
        token_losses(model, rows, tokenizer)
    lengths = [len(passage) for row in rows for passage in row["passages"]]
    assert [tuple(shape[:2]) for shape in shapes] == [(1, sum(lengths)) if packs else (len(lengths), max(lengths))]


def test_a_model_whose_padding_is_its_end_token_learns_to_stop_and_may_repeat_itself(tmp_path, group):
    folder = tiny_model_folder(tmp_path / "model", "bart", pad="</s>")
    pairs = (("x", "abc"), ("yy", "ababab"))
    rows = [{"source": s, "target": t, "split": split} for split in ("train", "valid", "test") for s, t in pairs]
    overrides = [
        "data.leakage=report",  # it is to learn these very rows
        "train.max_steps=150",
        "train.learning_rate=0.01",
        "train.validate_every=150",
        "train.zero_stage=0",
    ]
    job = make_job(
        tmp_path / "run",
        f"model.name={folder}",
        f"data.path={write_jsonl(tmp_path / 'd.jsonl', rows)}",
        *overrides,
    )
    examples = Shards(job.train).rows([0, 1])
    run(job, group)
    predictor = Predictor(job.family, job.output / "model", "cpu", "fp32", GroundedDecoding(2, 30))
    assert predictor.tokenizer.pad_id == predictor.tokenizer.eos_id
    assert len(token_losses(predictor.model, examples, predictor.tokenizer)) == 11
    assert sum(row["labels"].count(predictor.tokenizer.eos_id) for row in examples) == 2
    assert predictor.generate(examples) == ["abc", "ababab"]


def prepared_with(model, cache):
    recipe = load_recipe("demo/grounded", [f"model.name={model}", "data.synthetic_rows=30"])
    return prepared(recipe, Location.of(cache) / "run")[1].examples["train"]


def test_the_cache_sees_a_token_added_under_the_same_name(tmp_path):
    folder = tiny_model_folder(tmp_path / "model", "bart")
    first = prepared_with(folder, tmp_path)
    written = first.files[0].fetch().stat().st_mtime_ns
    assert prepared_with(folder, tmp_path).files[0].fetch().stat().st_mtime_ns == written
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["blacksquare"])
    tokenizer.save_pretrained(folder)
    assert (
        prepared_with(folder, tmp_path).summary["tokens"]["target"]["max"]
        == first.summary["tokens"]["target"]["max"] - 10
    )


def test_rows_that_a_tokenizer_damages_are_counted(tmp_path):
    split = prepared_with(tiny_model_folder(tmp_path / "model", "t5", lowercase=True), tmp_path)
    assert split.summary["notes"]["damaged_by_tokenizer"] == split.summary["examples"] == 24


@pytest.mark.usefixtures("corpora")  # where the corpora are, so are the models
def test_the_separator_that_t5_gains_has_an_embedding_of_its_own(tmp_path):
    family = family_of(load_recipe("demo/grounded", ["model.name=google-t5/t5-small"]))
    family.write_tokenizer(tmp_path, iter([]))
    tokenizer = Tokenizer(tmp_path)
    [[separator]] = tokenizer.encode(["\n\n"])
    torch.manual_seed(0)
    model = family.build_model(tokenizer)
    rows = model.get_output_embeddings().weight.detach()
    nearest = torch.cosine_similarity(rows, rows[separator][None]).topk(2)
    assert nearest.indices.tolist() == [separator, tokenizer.eos_id]
    assert nearest.values[1] < 0.9
    pretrained = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    assert torch.equal(rows[:separator], pretrained.shared.weight[:separator])

    family.save_model(model, tmp_path)
    assert torch.equal(family.load_model(tmp_path, tokenizer).shared.weight, rows)


def test_a_model_that_cannot_work_is_refused_before_training(tmp_path):
    def check(*overrides):
        recipe = load_recipe("demo/grounded", overrides)
        family_of(recipe).check(recipe.eval, None)

    folder = tiny_model_folder(tmp_path / "model", "bart")
    with pytest.raises(InputError, match=r"model\.target_tokens=2000: the model has room for 1022"):
        check(f"model.name={folder}", "model.target_tokens=2000")
    with pytest.raises(InputError, match=r"multiple of model\.heads=5"):
        check("model.heads=5")
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(InputError, match="not an encoder-decoder"):
        check(f"model.name={folder}")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="no safetensors weights"):
        check(f"model.name={folder}")


@pytest.mark.slow
def test_bart_base_spells_mathematics_and_all_of_proofwiki(tmp_path, corpora):
    recipe = load_recipe("grounded/fid-gold", [f"data.path={corpora}/proofwiki/proofwiki_relinked.json.gz"])
    _, data = prepared(recipe, Location.of(tmp_path) / "run")
    assert not any("damaged_by_tokenizer" in split.summary["notes"] for split in data.examples.values())
    tokenizer = Tokenizer(data.tokenizer.fetch())
    texts = ["∀ x : ℝ , x² ≠ -1", "n ! = f .succ", r"\frac{a}{b}", "by\n    simp", "a <mask> </s>"]
    assert tokenizer.decode(tokenizer.encode(texts)) == texts
    assert (tokenizer.prefix, tokenizer.suffix) == ([0], [2])
