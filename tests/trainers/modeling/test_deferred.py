"""Deferred weights, against what transformers and safetensors load and save on their own."""

import copy
import json

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from data_pipeline import InputError
from tests.support.architectures import tiny_model
from trainers.causal import weights
from trainers.causal.settings import CausalSettings
from trainers.modeling import deferred as deferring
from trainers.modeling import tensor_files
from trainers.modeling.deferred import deferred, deferring_weights, is_deferred, load_onto, reader
from trainers.modeling.pretrained import load_pretrained, save_pretrained

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(deferring, "PIECE", 1001)
    monkeypatch.setattr(tensor_files, "SHARD_BYTES", 40_000)


def both_ways(kind, folder, **options):
    torch.manual_seed(1)
    expected, after = load_pretrained(kind, folder, **options), torch.rand(())
    torch.manual_seed(1)
    with deferring_weights():
        model = load_pretrained(kind, folder, **options)
    assert torch.rand(()) == after  # so an adapter or a head starts from the same values
    return model, expected


def assert_same(model, expected):
    ours, theirs = ({**dict(m.named_parameters()), **dict(m.named_buffers())} for m in (model, expected))
    assert list(ours) == list(theirs)  # a tied weight is listed once
    for name, tensor in ours.items():
        assert (type(tensor), tensor.requires_grad) == (type(theirs[name]), theirs[name].requires_grad)
        torch.testing.assert_close(tensor, theirs[name], rtol=0, atol=0)


def stored(folder):
    return {name: tensor for file in folder.glob("*.safetensors") for name, tensor in load_file(file).items()}


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        ("qwen3", "float32"),
        ("mixtral", "float32"),
        ("qwen3_moe", "bfloat16"),
        ("bart", "float32"),
        ("t5", "float16"),
    ],
)
def test_a_model_is_loaded_and_saved_in_shards_without_being_read_whole(tmp_path, kind, dtype):
    (original := tiny_model(kind).bfloat16()).save_pretrained(tmp_path / "base", max_shard_size=30_000)
    model, expected = both_ways(auto := weights.auto_class(original.config), tmp_path / "base", dtype=dtype)
    save_pretrained(model, tmp_path / "ours")
    assert all(map(is_deferred, model.parameters()))
    assert not any(map(is_deferred, model.buffers()))
    assert_same(load_onto(model, CPU), expected)

    expected.save_pretrained(tmp_path / "theirs")
    torch.testing.assert_close(stored(tmp_path / "ours"), stored(tmp_path / "theirs"), rtol=0, atol=0)
    assert len(list(tmp_path.glob("ours/model-*"))) > 1
    for name in ("config.json", "generation_config.json"):
        assert (tmp_path / "ours" / name).read_text() == (tmp_path / "theirs" / name).read_text()
    assert_same(auto.from_pretrained(tmp_path / "ours", dtype=dtype), expected)


def test_an_adapter_starts_from_the_same_values_and_reads_no_frozen_weight(tmp_path):
    tiny_model("qwen3").save_pretrained(tmp_path / "base")
    lora = CausalSettings(name=str(tmp_path / "base"), lora_rank=2)
    torch.manual_seed(1)
    expected = weights.build(lora, None, "cpu", "bf16")
    torch.manual_seed(1)
    with deferring_weights():
        model = weights.build(lora, None, "cpu", "bf16")
    weights.save(model, lora, tmp_path)
    assert all(is_deferred(parameter) != parameter.requires_grad for parameter in model.parameters())
    assert_same(load_onto(model, CPU), expected)


def test_a_missing_head_starts_from_the_same_values(tmp_path):
    tiny_model("llama").save_pretrained(tmp_path)
    model, expected = both_ways(AutoModelForSequenceClassification, tmp_path)
    assert [name for name, p in model.named_parameters() if not is_deferred(p)] == ["score.weight"]
    assert_same(load_onto(model, CPU), expected)


@pytest.mark.parametrize("difference", [0, 1])
def test_tied_weights_that_are_stored_twice_are_tied_if_they_are_equal(tmp_path, difference):
    tiny_model("qwen3").save_pretrained(tmp_path)
    tensors = stored(tmp_path)
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    tensors["lm_head.weight"][-1, -1] += difference
    save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    model, expected = both_ways(AutoModelForCausalLM, tmp_path)
    assert all(map(is_deferred, model.parameters()))
    assert (model.lm_head.weight is model.get_input_embeddings().weight) == (not difference)
    assert_same(load_onto(model, CPU), expected)


def test_code_that_uses_the_values_gets_them(tmp_path):
    tiny_model("qwen3").save_pretrained(tmp_path)
    models = both_ways(AutoModelForCausalLM, tmp_path)
    twins = [copy.deepcopy(model).bfloat16() for model in models]
    assert all(map(is_deferred, twins[0].parameters()))
    for model in models:
        torch.manual_seed(0)
        model.resize_token_embeddings(300)
        model.state_dict()["model.norm.weight"].mul_(2)
        model.model.layers[0].mlp.up_proj.weight.data[0] = 0
        ids = torch.arange(5)[None]
        model(ids, labels=ids).loss.backward()
    assert_same(*models)
    torch.testing.assert_close(*([p.grad for p in model.parameters()] for model in models), rtol=0, atol=0)
    assert_same(load_onto(twins[0], CPU), twins[1])


def given_as_data(weight):
    (other := torch.nn.Parameter(torch.zeros(2, 3))).data = weight
    return other


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize(
    "use",
    [given_as_data, lambda w: torch.tensor(w), lambda w: torch.asarray(w, copy=True), torch.ones(1).new_tensor],
)
def test_so_do_the_functions_that_ask_no_subclass(use):
    values = torch.arange(6.0).view(2, 3)
    with deferring_weights():
        made = use(deferred(values.shape, values.dtype, reader(values)))
    assert torch.equal(made, values)


OPERATIONS = (
    lambda t, dim: torch.cat([t, t.transpose(dim, dim).chunk(2, dim)[-1]], dim),
    lambda t, dim: torch.stack([t, t.transpose(0, -1).reshape(t.shape)], dim=dim),
    lambda t, dim: torch.split(t, 2, dim=dim)[-1].squeeze(dim) if t.ndim > 1 else t[...],
    lambda t, dim: torch.transpose(t, dim0=dim, dim1=-1).contiguous(),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.data())
def test_any_range_of_a_rearranged_tensor_is_read_right(shape, data):
    expected = torch.arange(torch.Size(shape).numel()).view(shape)
    tensor = deferred(shape, expected.dtype, reader(expected), read_only=True)
    for operation in data.draw(st.lists(st.sampled_from(OPERATIONS), min_size=1, max_size=3)):
        dim = data.draw(st.integers(-expected.ndim, expected.ndim - 1))
        tensor, expected = operation(tensor, dim), operation(expected, dim)
    start = data.draw(st.integers(0, expected.numel() - 1))
    stop = data.draw(st.integers(start + 1, expected.numel()))
    assert is_deferred(tensor)
    assert tensor.shape == expected.shape
    assert torch.equal(reader(tensor)(start, stop), expected.flatten()[start:stop])


def test_a_large_model_of_any_class_goes_through_shards(tmp_path):
    def build(rows):
        model = torch.nn.Sequential(
            torch.nn.Embedding(rows, 100), torch.nn.BatchNorm1d(100), torch.nn.Linear(100, rows)
        )
        model[2].weight = model[0].weight
        model[1].register_buffer("turns", torch.randn(3, dtype=torch.complex64))
        return model

    tensor_files.save_model(expected := build(101), tmp_path)
    assert len(set(json.loads((tmp_path / tensor_files.INDEX).read_text())["weight_map"].values())) == 2
    tensor_files.load_model(model := build(101), tmp_path)
    assert_same(model, expected)
    with pytest.raises(InputError, match=r"do not fit .* 0.weight differs"):
        tensor_files.load_model(build(102), tmp_path)


def test_a_file_that_is_cut_after_it_was_opened_is_refused(tmp_path):
    save_file({"weight": torch.ones(10)}, file := tmp_path / "model.safetensors")
    tensor = tensor_files.open_model(tmp_path)["weight"]
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="is damaged"):
        tensor.sum()
