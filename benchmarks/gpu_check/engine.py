"""The built-in engine on small random models, one for each of its caches, against their plain forward pass."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.gpu.results import Result, checked
from data_pipeline.core.storage import Location
from trainers.causal import weights
from trainers.causal.generation import continue_prompts
from trainers.causal.paged_batch import PASS_TOKENS
from trainers.causal.settings import CausalSettings
from trainers.decoding.engine import Request, Sampling
from trainers.modeling.hardware import cast, choose_precision, chosen_kernels
from trainers.training.group import Group

VOCABULARY, TOGETHER, TOP_K = 300, 5, 3
SAMPLING = Sampling((), top_p=0.9, top_k=TOP_K)
# In logits, whose standard deviation is over 1.
TOLERANCES = {"fp32": 1e-3, "bf16": 0.4, "fp16": 0.1}
SMALL = {
    **{"vocab_size": VOCABULARY, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.15},
    **{"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 1, "tie_word_embeddings": False},
}
MODELS: dict[str, dict[str, Any]] = {
    "qwen3": {},  # paged, on the engine's own layers
    "gemma2": {"sliding_window": 6, "attn_logit_softcapping": 2.0, "attn_implementation": "eager"},
    "bloom": {},  # padded
    "bart": {"init_std": 0.15, "encoder_layers": 1, "decoder_layers": 1, "decoder_attention_heads": 4}
    | {"encoder_ffn_dim": 96, "decoder_ffn_dim": 96, "max_position_embeddings": 2 * PASS_TOKENS},
}


def _model(kind: str, device: torch.device, precision: str) -> Any:
    """With an adapter that acts, as it is left unmerged in 16 bits."""
    torch.manual_seed(0)
    model = weights.from_config(transformers.AutoConfig.for_model(kind, **SMALL | MODELS[kind]))
    model = weights.with_adapter(model, settings := CausalSettings(name=kind))
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            weight.normal_(std=0.1)
    return cast(weights.merged(model, settings, precision), device, precision).eval()


def _requests(longest: int) -> list[Request]:
    """Two prompts share an opening. The limits are unlike, so sequences join while others are under way."""
    rng = np.random.default_rng(0)
    prompts = [rng.integers(2, VOCABULARY, length).tolist() for length in (longest, 20, 3)]
    prompts.append(prompts[1] + prompts[2])
    return [Request(prompt, 8 - row, [None, (row, 1), (row, 2)]) for row, prompt in enumerate(prompts)]


def _gap(model: Any, request: Request, tokens: list[int], rank: int) -> float:
    """The most by which a token's logit lies under the one of this rank."""
    prompt, written = (torch.tensor([ids], device=model.device) for ids in (request.prompt, tokens))
    if model.config.is_encoder_decoder:
        logits = model(input_ids=prompt, labels=written).logits[0]
    else:
        logits = model(input_ids=torch.cat([prompt, written], 1)).logits[0, -len(tokens) - 1 : -1]
    return float((logits.topk(rank).values[:, -1] - logits.gather(1, written.T)[:, 0]).max())


@torch.no_grad()
@chosen_kernels(tf32=False)
def check_engine(kind: str, device: torch.device, precision: str) -> Result:
    """Each greedy token is the likeliest, and each sampled one is within top-k, beyond rounding."""
    model, requests = _model(kind, device, precision), _requests(PASS_TOKENS + 30 if device.type == "cuda" else 30)
    written = continue_prompts(model, requests, SAMPLING, TOGETHER)
    asked = [(request, TOP_K if seed else 1) for request in requests for seed in request.seeds]
    gap = max(_gap(model, request, tokens, rank) for (request, rank), tokens in zip(asked, written, strict=True))
    distinct = len(set(map(tuple, written)))
    passed = gap <= TOLERANCES[precision] and distinct > len(requests)
    return {"largest_gap": gap, "distinct_replies": distinct, "passed": passed}


def check_all(folder: Location, group: Group) -> Iterator[Result]:
    device = group.device
    precisions = ["fp32", choose_precision("auto", device), "fp16"] if device.type == "cuda" else ["fp32", "bf16"]
    for kind in MODELS:
        for precision in dict.fromkeys(precisions):
            yield checked({"engine": kind, "precision": precision}, check_engine, kind, device, precision)
