"""A decoding pass through Llama's layers, on the model's own linear modules, in half of the library's operations.

With few rows, or on a GPU, a step's time goes into starting operations more than into their arithmetic.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from trainers.causal.paged_attention import Pass

KINDS = ("llama", "mistral", "qwen2", "qwen3")


def _normed(norm: Any, states: Tensor) -> Tensor:
    return functional.rms_norm(states, states.shape[-1:], norm.weight, norm.variance_epsilon)


def last_logits(model: Any, inputs: dict[str, Tensor], paged: Pass, count: int) -> Tensor:
    """Those of the last `count` tokens of the pass."""
    decoder, config = model.model, model.config
    states = (decoder.embed_tokens(inputs["input_ids"]) if "input_ids" in inputs else inputs["inputs_embeds"])[0]
    cos, sin = (part[0, :, None] for part in decoder.rotary_emb(states, paged.positions[None]))
    half = sin.shape[2] // 2
    sin[..., :half].neg_()
    for number, layer in enumerate(decoder.layers):
        own, mlp, read = layer.self_attn, layer.mlp, _normed(layer.input_layernorm, states)
        shape = len(read), -1, own.head_dim
        query, key, value = (
            own.q_proj(read).view(shape),
            own.k_proj(read).view(shape),
            own.v_proj(read).view(shape),
        )
        if config.model_type == "qwen3":
            query, key = _normed(own.q_norm, query), _normed(own.k_norm, key)
        query, key = (part.roll(half, 2).mul_(sin).addcmul_(part, cos) for part in (query, key))
        window = config.sliding_window if config.model_type == "mistral" else vars(own).get("sliding_window")
        found = paged.attend(number, query, key, value, own.scaling, window)
        if number == len(decoder.layers) - 1:  # of a prompt's tokens, only the keys and values are wanted
            states, found = states[-count:], found[-count:]
        states = own.o_proj(found.flatten(1)).add_(states)
        read = _normed(layer.post_attention_layernorm, states)
        states = mlp.down_proj(mlp.act_fn(mlp.gate_proj(read)).mul_(mlp.up_proj(read))).add_(states)
    return torch.Tensor.float(model.lm_head(_normed(decoder.norm, states)))
