"""Training's fast paths on small random models, against transformers' eager pass in fp32, one row at a time."""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.gpu.results import Result, checked
from data_pipeline.core.example import Row
from data_pipeline.core.storage import Location
from trainers.causal import weights
from trainers.causal.settings import CausalSettings
from trainers.lm.losses import scored_tokens, summed_loss, token_losses
from trainers.modeling import output_layer
from trainers.modeling.hardware import cast, choose_precision, chosen_kernels
from trainers.modeling.process_state import temporarily
from trainers.training.group import Group

VOCABULARY, TOKENS_AT_ONCE, LOSS_SCALE = 264, 16, 64.0
# Of the norm of a difference over that of the plain path's values.
TOLERANCES = {"fp32": 1e-4, "bf16": 0.05, "fp16": 0.01}
_DECODER = {
    **{"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "initializer_range": 0.1},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16},
}
_SIDES = {"layers": 1, "ffn_dim": 96, "attention_heads": 4}
MODELS: dict[str, dict[str, Any]] = {
    "qwen3": _DECODER | {"tie_word_embeddings": True},
    "mistral": _DECODER | {"sliding_window": 6},
    "gemma3_text": _DECODER
    | {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
    | {"query_pre_attn_scalar": 40, "final_logit_softcapping": 3.0},
    "bart": {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in _SIDES.items()}
    | {"d_model": 64, "init_std": 0.1, "dropout": 0.0},
}
FROZEN = ("mistral",)
"""Under an adapter."""


def _models(kind: str, device: torch.device, precision: str) -> tuple[Any, Any]:
    """Ours and the library's, with weights that are rounded alike."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=VOCABULARY, **MODELS[kind])
    ours = weights.from_config(copy.deepcopy(config))
    plain = weights.auto_class(config).from_config(config, attn_implementation="eager")
    if kind in FROZEN:
        ours, plain = (weights.with_adapter(m, CausalSettings(name=kind, dropout=0.0)) for m in (ours, plain))
    for name, values in ours.state_dict().items():
        if "lora_B" in name or values.squeeze().ndim == 1:  # or all would be 0 or 1
            values.add_(torch.randn_like(values), alpha=0.1)
    plain.load_state_dict(cast(ours, torch.device("cpu"), precision).state_dict())
    return ours.to(device).train(), plain.to(device).train()


def _rows(longest: int) -> list[Row]:
    """Three share an opening, which is all of one. The last shares nothing."""
    rng = np.random.default_rng(0)
    opening, own = rng.integers(3, VOCABULARY, 9).tolist(), functools.partial(rng.integers, 3, VOCABULARY)
    prompts = [opening + own(longest).tolist(), opening, opening[:4] + own(3).tolist(), [2], own(11).tolist()]
    answers = [own(length).tolist() for length in (longest, 1, 12, 1, 7)]
    return [{"prompt": p, "answer": a, "scored": []} for p, a in zip(prompts, answers, strict=True)]


def _plain_losses(model: Any, row: Row) -> Tensor:
    prompt, answer = (torch.tensor([row[side]], device=model.device) for side in ("prompt", "answer"))
    if model.config.is_encoder_decoder:
        logits = model(input_ids=prompt, labels=answer).logits[0]
    else:
        logits = model(input_ids=torch.cat([prompt, answer], 1)).logits[0, len(row["prompt"]) - 1 : -1]
    return torch.nn.functional.cross_entropy(logits, answer[0], reduction="none")


def _gradient(model: Any, loss: Tensor) -> Tensor:
    found = torch.autograd.grad(loss * LOSS_SCALE, [p for p in model.parameters() if p.requires_grad])
    return torch.cat([part.flatten().float() for part in found])


class _Operators(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(function.overloadpacket.__name__)
        return function(*args, **(kwargs or {}))


@contextmanager
def _no_waits(device: torch.device) -> Iterator[None]:
    """CUDA raises an error at a wait."""
    set_mode = torch.cuda.set_sync_debug_mode if device.type == "cuda" else lambda _: None
    set_mode("error")
    try:
        yield
    finally:
        set_mode("default")


@chosen_kernels(tf32=False)
def check_fast_paths(kind: str, device: torch.device, precision: str, longest: int = 20) -> Result:
    """Losses and gradients are the plain path's, and other tokens in one row change no bit of another's loss."""
    (ours, plain), rows = _models(kind, device, precision), _rows(longest)
    expected = torch.cat([_plain_losses(plain, row) for row in rows])
    limits = dict.fromkeys(output_layer.LOGITS_AT_ONCE, TOKENS_AT_ONCE * VOCABULARY)
    with temporarily(output_layer.LOGITS_AT_ONCE, **limits):
        with _Operators() as ran:
            each = token_losses(ours, rows, device)
        changed: list[Row] = [
            {"prompt": [*rows[0]["prompt"][:-1], 2], "answer": [2] * longest, "scored": []},
            *rows[1:],
        ]
        moved = (token_losses(ours, changed, device) != each).split(list(map(scored_tokens, rows)))
        with _no_waits(device):
            summed = _gradient(ours, summed_loss(ours, rows, device) / len(each))
    factors = torch.rand_like(expected) / len(each)
    pairs = {
        "loss_gap": (each, expected),
        "gradient_gap": (summed, _gradient(plain, expected.mean())),
        "weighted_gradient_gap": (
            _gradient(ours, each @ factors),
            _gradient(plain, torch.cat([_plain_losses(plain, row) for row in rows]) @ factors),
        ),
    }
    gaps = {
        name: float(((found - right).norm() / right.norm()).detach()) for name, (found, right) in pairs.items()
    }
    must_flash = device.type == "cuda" and precision != "fp32" and torch.cuda.get_device_capability(device)[0] >= 8
    flash, rows_moved = "_flash_attention_forward" in ran.names, sum(bool(row.any()) for row in moved)
    is_near = all(gap <= TOLERANCES[precision] for gap in gaps.values())
    passed = is_near and rows_moved == 1 and (flash or not must_flash)
    return gaps | {"rows_moved": rows_moved, "flash_attention": flash, "passed": passed}


def check_all(folder: Location, group: Group) -> list[Result]:
    """On a GPU, the longest row spans several of the kernel's blocks."""
    device, on_gpu = group.device, group.device.type == "cuda"
    precisions = ["fp32", choose_precision("auto", device), "fp16"] if on_gpu else ["fp32"]
    return [
        checked(label, check_fast_paths, kind, device, precision, 300 if on_gpu else 20)
        for kind in MODELS
        for precision in dict.fromkeys(precisions)
        for label in [{"fast_paths": kind, "precision": precision}]
    ]
