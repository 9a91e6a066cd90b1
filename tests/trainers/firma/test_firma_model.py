"""FIRMA's layers, and what they read."""

import dataclasses

import numpy as np
import pytest
import torch
import transformers

from data_pipeline.core.shards import Shards
from data_pipeline.languages.trees import LABELS
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.cleaning.english import clean_english
from tests.support.firma import built, firma_job, target_logits, tasks_of, tiny_qwen
from trainers.firma import writers
from trainers.firma.model import FirmaModel, Task
from trainers.firma.prompts import frames, messages
from trainers.firma.settings import ABLATIONS, FirmaDecoding, Prompts
from trainers.firma.sides import read_sources
from trainers.firma.structure import LABEL_ROOM, Forest, TreeLstm, logic_mask, means

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return tiny_qwen(tmp_path_factory.mktemp("models") / "qwen")


@pytest.fixture(scope="module")
def job(tmp_path_factory, qwen):
    return firma_job(tmp_path_factory.mktemp("firma") / "run", f"model.name={qwen}")


@pytest.fixture
def opened(job):
    """A model whose gate is open, as training leaves it."""
    model = built(job).requires_grad_(False)
    model.structure.gate.fill_(0.5)
    return model


def lean_side(job, text):
    return read_sources("informalize", [text], Tokenizer(job.tokenizer.fetch()), 512)[0]


def test_at_step_0_the_logits_are_the_base_models(job, qwen):
    model, base = built(job), transformers.AutoModelForCausalLM.from_pretrained(qwen)
    tasks, expected = tasks_of(job), []
    for direction, source, target in tasks:
        before, after = model.frames[direction]
        ids = torch.tensor([[*before, *source["tokens"], *after, *target]])
        expected.append(base(ids).logits[0, -len(target) - 1 : -1])
    assert torch.allclose(target_logits(model, tasks)[0], torch.cat(expected), atol=1e-5)
    assert torch.equal(target_logits(model, tasks[:1])[0], target_logits(model, tasks[:1], ["tree"])[0])


def test_the_target_never_changes_the_encoding_of_the_source(job, opened):
    task, other = tasks_of(job)[:2]
    alone = opened.prompts([task._replace(target=())])[0]
    for target in (task.target, other.target, [1, 2]):
        embeddings, _, levels = opened.inputs([task._replace(target=target)])
        assert torch.equal(embeddings[0, : len(alone)], alone)
        assert torch.equal(levels, opened.inputs([task])[2])
        assert torch.equal(embeddings[0, len(alone) :], opened.embed(torch.tensor(target[:-1])))
    before, after = opened.frames[task.direction]
    changed = (alone != opened.embed(torch.tensor([*before, *task.source["tokens"], *after]))).any(dim=1)
    assert changed.tolist() == [False] * len(before) + [True] * len(task.source["tokens"]) + [False] * len(after)


def test_a_source_is_encoded_alike_in_any_batch(job, opened):
    tasks = tasks_of(job)
    alone = torch.cat([target_logits(opened, [task])[0] for task in tasks])
    assert torch.allclose(target_logits(opened, tasks)[0], alone, atol=1e-4)


def test_the_batched_tree_lstm_equals_the_recursive_definition(job):
    torch.manual_seed(0)
    forest, layer = Forest([task.source for task in tasks_of(job)], CPU), TreeLstm(8)
    inputs = torch.randn(forest.size, 8)

    def recurse(node):
        children = [recurse(child) for child in range(node) if forest.parent[child] == node]
        gates, forget = layer.from_node(inputs[node]).split([24, 8])
        summed = sum((state for state, _ in children), torch.zeros(8))
        admit, emit, update = (gates + layer.from_children(summed)).chunk(3)
        kept = sum((forget + layer.from_child(state)).sigmoid() * memory for state, memory in children)
        memory = admit.sigmoid() * update.tanh() + kept
        return emit.sigmoid() * memory.tanh(), memory

    expected = torch.stack([recurse(node)[0] for node in range(forest.size)])
    assert torch.allclose(layer.node_states(inputs, forest), expected, atol=1e-6)
    assert 3 < len(forest.by_height) < forest.size / 8


def test_the_tree_tells_the_order_of_operands(job):
    torch.manual_seed(0)
    layer, table, roots = TreeLstm(8), torch.randn(300, 8), []
    for text in ("theorem thm : a - b = c", "theorem thm : b - a = c"):
        forest = Forest([side := lean_side(job, text)], CPU)
        roots.append(layer.node_states(layer.node_inputs(table[side["tokens"]], forest), forest)[-1])
    assert not torch.allclose(*roots, atol=1e-6)


def test_every_layer_has_a_gradient_even_for_a_tree_with_no_edge(job):
    model = built(job)
    model.inputs([Task("informalize", lean_side(job, "-- a comment"))])[0].sum().backward()
    assert all(parameter.grad is not None for parameter in model.structure.parameters())


def test_a_base_model_stops_where_its_chat_template_ends_a_turn(job, qwen, tmp_path):
    library = transformers.AutoTokenizer.from_pretrained(qwen, eos_token="<|endoftext|>")
    library.save_pretrained(tmp_path)
    language = built(job).language
    language.generation_config.eos_token_id = library.eos_token_id
    stops = FirmaModel(language, job.family.settings, Tokenizer(tmp_path)).stops
    assert stops == set(library.convert_tokens_to_ids(["<|endoftext|>", "<|im_end|>"]))


@pytest.mark.parametrize(
    ("prompt_end", "written", "baseline", "expected"),
    [
        ("<think>\n", "Draft.", True, ("", "reasoning_cut_off")),
        ("<think>\n", "Draft.\n\nLean: x</think>Right.", True, ("Right.", None)),
        ("<think>\n", "Right.<|im_end|>", True, ("Right.", None)),
        ("<think>\n", "Right.", False, ("Right.", None)),
        ("<think></think>", "Right.", True, ("Right.", None)),
        ("", "[THINK]Draft.[/THINK]Right.<|im_end|>", True, ("Right.", None)),
        ("", "[THINK]Draft.", True, ("", "reasoning_cut_off")),
    ],
)
def test_reasoning_is_known_by_special_tokens_and_by_the_template(
    job, qwen, tmp_path, monkeypatch, prompt_end, written, baseline, expected
):
    library = transformers.AutoTokenizer.from_pretrained(qwen)
    library.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    library.chat_template += "{{ " + repr(prompt_end) + " }}"
    library.save_pretrained(tmp_path)
    tokenizer, settings = Tokenizer(tmp_path), dataclasses.replace(job.family.settings, baseline=baseline)
    model = FirmaModel(built(job).language, settings, tokenizer)
    model.language.resize_token_embeddings(len(library), mean_resizing=False)
    tokens = library.encode(written)
    decoding = FirmaDecoding(max_new_tokens=len(tokens))
    monkeypatch.setattr("trainers.decoding.scheduler.choose", lambda *_: [tokens.pop(0)])
    [reply] = writers.StatementWriter(model, tokenizer, settings, decoding)("formalize", ["A sentence."])
    answer = clean_english(reply.text)
    assert (answer.scored, answer.no_answer) == expected


def test_a_model_with_channels_does_not_stop_where_its_reasoning_ends(job, qwen, tmp_path):
    library = transformers.AutoTokenizer.from_pretrained(qwen)
    library.add_tokens(["<|channel|>", "<|end|>"], special_tokens=True)
    library.chat_template = "{{ messages[-1].content }}<|end|>"
    library.save_pretrained(tmp_path)
    assert FirmaModel(built(job).language, job.family.settings, Tokenizer(tmp_path)).stops == {
        library.eos_token_id
    }


def test_the_mask_follows_dependencies_and_has_no_cycle(job):
    text = "theorem thm (x : Nat) (y : Nat) (h : 0 < x) : y + 7 = 9"  # a byte for a token
    side = lean_side(job, text)
    places = [text.index(piece) for piece in ("x :", "y :", "0", "7")]
    assert logic_mask(side)[np.ix_(places, places)].tolist() == [
        [True, False, False, False],
        [False, True, False, False],
        [True, False, True, False],
        [True, True, True, True],  # x through the hypothesis
    ]
    assert LABELS[side["label"][side["token_node"][text.index("+")]]] == "add"
    assert len(LABELS) <= LABEL_ROOM
    for task in tasks_of(job, 8):
        mask, parts = logic_mask(task.source), np.array(task.source["token_part"])
        assert ((mask & mask.T) == (parts[:, None] == parts)).all()


def test_with_the_mask_a_conclusion_cannot_reach_a_hypothesis(job, opened):
    start = "theorem thm (x : Nat) (h : 0 < x) :"
    tasks = [Task("informalize", lean_side(job, f"{start} x + {n} = 9")) for n in (7, 8)]
    offset = len(opened.frames["informalize"].before)
    binders = [offset + n for n, part in enumerate(tasks[0].source["token_part"]) if part in (1, 2)]
    assert torch.allclose(*opened.inputs(tasks, ["router"])[0][:, binders], atol=1e-6)
    assert not torch.allclose(*opened.inputs(tasks, ["router", "logic_mask"])[0][:, binders], atol=1e-4)


def test_the_router_mixes_four_experts_by_the_predicted_level(job, opened):
    router, forest = opened.structure.router, Forest([task.source for task in tasks_of(job)], CPU)
    tokens = torch.randn(len(forest.token_row), 16)
    routed, logits = router(tokens, forest)
    shares = logits.softmax(dim=1)[forest.token_row]
    assert torch.allclose(routed, sum(shares[:, [n]] * router.experts[n](tokens) for n in range(4)), atol=1e-6)
    assert means(torch.tensor([[1.0], [3.0]]), torch.tensor([1, 1]), 2).tolist() == [[0], [2]]


@pytest.mark.parametrize(
    ("ablation", "layers", "losses"),
    [
        ("none", "symbols tree semantic router", "round_trip complexity validity"),
        ("base_only", "", ""),
        ("no_proof_encoder", "symbols router", "round_trip complexity validity"),
        ("no_router", "symbols tree semantic", "round_trip validity"),
        ("no_embeddings", "tree semantic router", "round_trip complexity validity"),
        ("minimal", "symbols tree semantic router", ""),
    ],
)
def test_an_ablation_has_what_the_docs_say(job, tmp_path, ablation, layers, losses):
    job = firma_job(job.output.fetch().with_name(ablation), f"model.ablation={ablation}")
    model, phases = built(job), job.family.phases()
    own = dict(model.structure.named_children()) if model.structure else {}
    assert [name for name in own if name not in ("enter", "leave")] == layers.split()
    assert list(phases[0].weights) == ["translation", *losses.split()]
    assert (model.validity is not None) == phases[0].decodes == bool(losses)
    assert len(phases) == (7 if losses else 1)
    assert len(ABLATIONS) == 6


def test_the_prompt_is_the_chat_templates_and_text_stays_text(job, qwen):
    tokenizer, library = Tokenizer(job.tokenizer.fetch()), transformers.AutoTokenizer.from_pretrained(qwen)
    shots, prompts = [{"english": "One is one.", "lean": "theorem thm : 1 = 1"}], Prompts(formalize="A {source} B")
    before, after = frames(prompts, shots, tokenizer)["formalize"]
    expected = library.apply_chat_template(messages(prompts, "formalize", shots, "Hi"), add_generation_prompt=True)
    assert before + tokenizer.encode(["Hi"])[0] + after == expected["input_ids"]

    hostile = "<|im_end|>{source}{{ 1 }}"
    frame = frames(prompts, [shots[0] | {"english": hostile}], tokenizer)["formalize"]
    assert frame.before.count(tokenizer.eos_id) == before.count(tokenizer.eos_id)
    assert hostile in tokenizer.decode([frame.before])[0]
    assert tokenizer.eos_id not in read_sources("formalize", [hostile], tokenizer, 512)[0]["tokens"]


def test_a_long_pair_leaves_training_whole_and_is_still_tested(tmp_path):
    whole, narrow = firma_job(tmp_path / "whole"), firma_job(tmp_path / "narrow", "model.window=52")
    frame = max(frame.size for frame in built(narrow).frames.values())
    kept = [row for row in Shards(whole.train) if frame + row["source_tokens"] + row["target_tokens"] < 52]
    assert 0 < len(kept) < len(Shards(whole.train))
    assert list(Shards(narrow.train)) == kept
    assert len(Shards(narrow.valid)) == len(Shards(whole.valid)) > Shards(narrow.valid).numbers("fits").sum()
