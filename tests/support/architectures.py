"""Tiny models of the common architectures, with random weights, no dropout, and a byte for a token."""

import torch
import transformers

from data_pipeline.tokenization.tokenizer import CHAT_TEMPLATE
from tests.support.models import tiny_model_folder
from tests.support.services.servers import tiny_chat_model

VOCABULARY, WINDOW = 259, 6
_DECODER = {
    **{"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "initializer_range": 0.2},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8},
    **{"bos_token_id": None, "eos_token_id": 257, "pad_token_id": 256},  # as in `tiny_chat_model`
}
_WINDOWED = _DECODER | {
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"],
    "query_pre_attn_scalar": 12,
    "tie_word_embeddings": False,  # or these would repeat their last token for ever
}
_SEQ2SEQ = {"d_model": 32, "pad_token_id": 0, "eos_token_id": 1}  # as in `tiny_model_folder`
_SIDES = (("layers", 2), ("ffn_dim", 48), ("attention_heads", 4))
_CONFIGS = {
    "llama": _DECODER,
    "qwen2": _DECODER,
    "qwen3": _DECODER | {"tie_word_embeddings": True},
    "gemma": _DECODER | {"tie_word_embeddings": False},
    "gemma2": _WINDOWED | {"final_logit_softcapping": 3.0, "attn_logit_softcapping": 2.0},
    "gemma3_text": _WINDOWED,
    "gpt2": {
        **{"n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.2},
        **{"bos_token_id": 256, "eos_token_id": 257, "resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0},
    },
    "t5": _SEQ2SEQ
    | {"d_ff": 48, "d_kv": 8, "num_heads": 4, "num_layers": 2, "dropout_rate": 0.0, "decoder_start_token_id": 0},
    "bart": _SEQ2SEQ
    | {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in _SIDES}
    | {"init_std": 0.2, "dropout": 0.0, "bos_token_id": 258, "decoder_start_token_id": 1}
    | {"forced_eos_token_id": None},
}
KINDS, ENCODER_DECODERS = tuple(_CONFIGS), ("t5", "bart")
DECODERS = tuple(kind for kind in KINDS if kind not in ENCODER_DECODERS)
_EXPERTS = {"num_experts_per_tok": 2, "sliding_window": WINDOW}
_OTHERS = {
    **dict.fromkeys(("mistral", "phi3"), _DECODER | {"sliding_window": WINDOW}),
    "mixtral": _DECODER | _EXPERTS | {"num_local_experts": 4},
    "qwen3_moe": _DECODER | _EXPERTS | {"num_experts": 4, "moe_intermediate_size": 16, "use_sliding_window": True},
    "granite": _DECODER | {"logits_scaling": 2.0, "embedding_multiplier": 3.0},
    "smollm3": _DECODER | {"no_rope_layer_interval": 2},
}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def tiny_config(kind, **changes):
    """Beside `KINDS` it takes the multimodal `gemma3`, and any decoder that has Llama's keys."""
    if kind == "gemma3":
        text, vision = (
            tiny_config("gemma3_text", **changes).to_dict(),
            _VISION | {"image_size": 8, "patch_size": 4},
        )
        return transformers.Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    keys = (_CONFIGS | _OTHERS).get(kind, _DECODER)
    return transformers.AutoConfig.for_model(kind, **keys | {"vocab_size": VOCABULARY} | changes)


def tiny_model(kind, **changes):
    """As transformers alone builds it, in evaluation mode. Each call gives the same weights."""
    config = tiny_config(kind, **changes)
    auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    return auto.from_config(config).eval()


def tiny_folder(folder, kind, chat=True, **changes):
    """`tiny_model` as the hub would hold it. An encoder-decoder never has a chat template."""
    if kind in ENCODER_DECODERS:
        tiny_model_folder(folder, kind)
    else:
        tiny_chat_model(folder)
        if not chat:
            (folder / CHAT_TEMPLATE).unlink()
    tiny_model(kind, **changes).save_pretrained(folder)
    return folder
