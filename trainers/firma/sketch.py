"""FIRMA's model with no weights, for `plan`."""

import torch
import transformers
from torch.nn import functional

from trainers.family import Extent
from trainers.firma.model import FirmaModel
from trainers.firma.settings import FirmaSettings
from trainers.firma.weights import build, with_adapter
from trainers.pretrained import model_config
from trainers.settings import SCRATCH
from trainers.sketch import Sketch

# A chat template and a prompt, as a pretrained tokenizer spells them.
FRAME_TOKENS = 40


def sketch(settings: FirmaSettings, extent: Extent) -> Sketch:
    """The loss is the language model's. FIRMA's own layers are narrow, and their activations are left out."""
    packed = []
    if settings.name == SCRATCH:
        model = build(settings, extent.tokenizer, "meta", "fp32")
    else:
        base = transformers.AutoModelForCausalLM.from_config(model_config(settings.name), dtype=torch.float32)
        linear = (layer for layer in base.modules() if isinstance(layer, torch.nn.Linear))
        if settings.quantization == "4bit":
            packed = [layer.weight for layer in linear if layer is not base.get_output_embeddings()]
        model = FirmaModel(with_adapter(base, settings), settings, extent.tokenizer)
    sides = extent.source or settings.window // 2, extent.target or settings.window // 2
    tokens = min(FRAME_TOKENS + sum(sides), settings.window)

    def loss(rows: int) -> torch.Tensor:
        inputs = model.embed(torch.zeros(rows, tokens, dtype=torch.long, device="meta")).requires_grad_()
        scored = min(max(sides), tokens)
        logits = model.language(inputs_embeds=inputs, use_cache=False, logits_to_keep=scored).logits.float()
        return functional.cross_entropy(logits.flatten(0, 1), logits.new_zeros(rows * scored, dtype=torch.long))

    wanted = settings.loss_weights()
    return Sketch(model, loss, tokens, 2 + 2 * ("round_trip" in wanted) + ("validity" in wanted), packed)
