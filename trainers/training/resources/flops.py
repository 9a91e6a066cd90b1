"""The FLOPs that a model needs for its rows, and the most that a card can do. It imports no DeepSpeed.

The count is of the model and not of its kernels: padding, and what is computed twice to save memory, add nothing.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch

from trainers.contract.protocols import RowLengths

# NVIDIA's stated peaks, in TFLOPs without sparsity: 16-bit with sums in fp32, TF32, and fp32.
# The first name that is in the card's own counts.
PEAKS: dict[str, tuple[float, float | None, float]] = {
    "H200 NVL": (835, 417, 60),
    "H200": (989, 494, 67),
    "H100 NVL": (835, 417, 60),
    "H100 PCIe": (756, 378, 51),
    "H100": (989, 494, 67),
    "A100": (312, 156, 19.5),
    "A10": (125, 62.5, 31.2),
    "L40S": (362, 183, 91.6),
    "L4": (121, 60, 30.3),
    "RTX 4090": (165.2, 82.6, 82.6),
    "RTX 3090": (71, 35.6, 35.6),
    "V100 PCIe": (112, None, 14),
    "V100": (125, None, 15.7),
    "T4": (65, None, 8.1),
}
# These carry the name of a card, and have a part of its speed or more.
OTHER_CARDS = re.compile(r"\b(MIG|Laptop|Ti|D)\b")
# In a decoder, the matrices that the encoder's output goes through.
READS_SOURCE = re.compile(r"(encoder_attn|cross_attn|EncDecAttention)\.[kv](_proj)?\b")


def peak_flops(card: str, precision: str, tf32: bool = False) -> float | None:
    """A second, for a card as CUDA or `plan` names it. None if it is not known."""
    words = f" {card.lower().replace('-', ' ')} "
    peaks = next((peaks for name, peaks in PEAKS.items() if f" {name.lower()} " in words), None)
    if not peaks or OTHER_CARDS.search(card):
        return None
    narrow, rounded, full = peaks
    return 1e12 * (narrow if precision != "fp32" else rounded if tf32 and rounded else full)


def device_peak(device: torch.device, precision: str, tf32: bool = False) -> float | None:
    return peak_flops(torch.cuda.get_device_name(device), precision, tf32) if device.type == "cuda" else None


def _per_token(module: Any) -> int:
    """In the module's own matrices. A product costs 2 for each weight, as does each gradient that it needs."""
    if isinstance(module, torch.nn.Embedding):
        return 0
    total = 0
    for weight in module.parameters(recurse=False):
        shape = getattr(weight, "ds_shape", weight.shape)  # ZeRO 3 leaves the weight itself empty
        if len(shape) > 1:
            # A 4-bit weight has the shape of its bytes.
            is_linear = isinstance(module, torch.nn.Linear)
            size = module.in_features * module.out_features if is_linear else math.prod(shape)
            total += size * (6 if weight.requires_grad else 4)
    return total


def _causal_pairs(length: int, window: int | None) -> int:
    seen = min(length, window or length)
    return seen * (seen + 1) // 2 + (length - seen) * seen


class _Stack:
    """An encoder or a decoder of transformers."""

    def __init__(self, stack: Any, side: str, head: Any) -> None:
        config, apart = stack.config.get_text_config(), set(head.modules())
        self.per_token = self.per_source_token = 0
        for name, module in stack.named_modules():
            flops = 0 if module in apart else _per_token(module)
            if READS_SOURCE.search(name):
                self.per_source_token += flops
            elif "experts" in name.split("."):
                experts = getattr(config, "num_local_experts", None) or config.num_experts
                self.per_token += flops * config.num_experts_per_tok // experts
            else:
                self.per_token += flops
        layers = getattr(config, f"{side}_layers", None) or config.num_hidden_layers
        heads = getattr(config, f"{side}_attention_heads", None) or config.num_attention_heads
        # For a query and a key in one layer: two products, each with two gradients.
        self.per_pair = 12 * heads * (getattr(config, "head_dim", None) or config.hidden_size // heads)
        window = getattr(config, "sliding_window", None)
        kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * layers
        self.windows = Counter(window if kind == "sliding_attention" else None for kind in kinds)
        self.layers: int = layers

    def causal(self, length: int) -> int:
        pairs = sum(layers * _causal_pairs(length, window) for window, layers in self.windows.items())
        return int(length * self.per_token + pairs * self.per_pair)

    def unmasked(self, queries: int, keys: int) -> int:
        return int(queries * keys * self.layers * self.per_pair)


class ModelFlops:
    """Of the matrix products and the attention in a forward and a backward pass."""

    def __init__(self, model: Any) -> None:
        head = model.get_output_embeddings()
        self._per_scored = sum(map(_per_token, head.modules()))
        self._decoder = _Stack(model.get_decoder(), "decoder", head)
        self._encoder = _Stack(model.get_encoder(), "encoder", head) if model.config.is_encoder_decoder else None

    @classmethod
    def within(cls, model: torch.nn.Module) -> "ModelFlops | None":
        """For the language model of transformers that it holds, on any device. None if it has none to count."""
        part: Any
        for part in model.modules():
            if hasattr(type(part), "get_decoder") and part.get_output_embeddings() is not None:
                try:
                    return cls(part)
                except AttributeError:  # its configuration does not speak of layers, heads or experts in that way
                    return None
        return None

    def _of_row(self, row: RowLengths) -> int:
        encoder, decoder, source = self._encoder, self._decoder, sum(row.sources)
        scores = self._per_scored * (row.target if row.scored is None else row.scored)
        if not encoder:  # nothing reads the last token
            return scores + decoder.causal(max(source + row.target - 1, 0)) - row.shared * decoder.per_token
        own = sum(encoder.unmasked(length, length) for length in row.sources) + decoder.causal(row.target)
        across = source * decoder.per_source_token + decoder.unmasked(row.target, source)
        return scores + source * encoder.per_token + own + across

    def __call__(self, rows: Iterable[RowLengths]) -> int:
        return sum(map(self._of_row, rows))
