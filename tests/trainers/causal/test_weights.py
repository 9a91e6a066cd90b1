"""Models of each architecture are built, saved, loaded and merged: whole, with LoRA and with QLoRA."""

import pytest
import torch
import transformers

from data_pipeline import InputError
from tests.support.architectures import tiny_folder
from trainers.causal import weights
from trainers.causal.settings import CausalSettings

IDS = torch.arange(3, 14)[None]
WAYS = {"whole": {"lora_rank": 0}, "lora": {}, "qlora": {"quantization": "4bit"}}


def logits(model):
    return model.eval()(input_ids=IDS, labels=IDS).logits


@pytest.mark.parametrize(
    ("kind", "way"),
    [("t5", "whole"), ("gpt2", "lora"), ("gpt2", "qlora"), ("bart", "lora"), ("t5", "qlora"), ("mamba", "lora")]
    + [("gemma3", way) for way in ("whole", "lora")],
)
def test_what_is_trained_is_loaded_again(tmp_path, kind, way):
    base = tiny_folder(tmp_path / "base", kind)
    settings = CausalSettings(name=str(base), **WAYS[way])
    assert weights.fetch(settings, None, any_kind=True) >= 1024
    model = weights.build(settings, None, "cpu", "fp32")
    untrained = logits(model)
    untrained.square().mean().backward()
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            assert parameter.grad is not None, name
            parameter.data += 0.03 * torch.randn_like(parameter)
    trained = logits(model)
    assert not torch.allclose(trained, untrained, atol=0.01)
    (folder := tmp_path / "saved").mkdir()
    weights.save(model, settings, folder)
    loaded = weights.load(folder, settings, "cpu", "fp32")
    torch.testing.assert_close(logits(weights.merged(loaded, settings, "fp32")), trained, atol=1e-4, rtol=1e-4)


def test_a_model_of_another_kind_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"not a causal language model, as Qwen and Llama are\.$"):
        weights.fetch(CausalSettings(name=str(tiny_folder(tmp_path / "t5", "t5"))), None)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=9, **sizes)).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="nor an encoder-decoder"):
        weights.fetch(CausalSettings(name=str(tmp_path)), None, any_kind=True)
