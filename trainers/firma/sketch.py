"""FIRMA's model with no weights, for `plan`."""

from typing import Any

import torch
import transformers
from torch.nn import functional

from evaluators.metrics.options import FORMALIZE
from trainers.contract.family import Extent
from trainers.contract.settings import SCRATCH
from trainers.firma.model import FirmaModel, Task
from trainers.firma.prompts import Frame
from trainers.firma.settings import FirmaSettings
from trainers.firma.weights import build, with_adapter
from trainers.modeling.packing import is_plain_decoder
from trainers.modeling.pretrained import model_config
from trainers.modeling.sketch import Sketch

# A chat template and a prompt, as a pretrained tokenizer spells them, and the part before the source.
FRAME_TOKENS, OPENING_TOKENS = 40, 32


def sketch(settings: FirmaSettings, extent: Extent) -> Sketch:
    """The loss is the language model's. FIRMA's own layers are narrow, and their activations are left out."""
    packed = []
    if settings.name == SCRATCH:
        model = build(settings, extent.tokenizer, "meta", "fp32")
    else:
        config = model_config(settings.name, settings.revision)
        base = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32, trust_remote_code=False)
        linear = (layer for layer in base.modules() if isinstance(layer, torch.nn.Linear))
        if settings.quantization == "4bit":
            packed = [layer.weight for layer in linear if layer is not base.get_output_embeddings()]
        model = FirmaModel(with_adapter(base, settings), settings, extent.tokenizer)
    sides = extent.source or settings.window // 2, extent.target or settings.window // 2
    tokens = min(FRAME_TOKENS + sum(sides), settings.window)
    scored = min(max(sides), tokens)
    model.frames[FORMALIZE] = Frame([0] * min(OPENING_TOKENS, tokens - scored), [])
    source: Any = None  # its embeddings are given

    def loss(rows: int) -> torch.Tensor:
        inputs = model.embed(torch.zeros(rows, tokens, dtype=torch.long, device="meta")).requires_grad_()
        if is_plain_decoder(model.language.config):
            logits = model.packed_logits([Task(FORMALIZE, source, [0] * scored)] * rows, inputs, [tokens] * rows)
        else:
            logits = model.language(inputs_embeds=inputs, use_cache=False, logits_to_keep=scored).logits.flatten(
                0, 1
            )
        return functional.cross_entropy(logits.float(), logits.new_zeros(rows * scored, dtype=torch.long))

    wanted = settings.loss_weights()
    rows = 2 + 2 * ("round_trip" in wanted) + ("validity" in wanted)
    return Sketch(model, loss, tokens, rows, packed, counted_tokens=max(tokens - FRAME_TOKENS, 1))
