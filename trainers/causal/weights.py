"""Building, saving and loading a language model. Frozen weights are not saved: `model.name` gives them again."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as CAUSAL
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES as MASKED
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES as SEQ2SEQ
from transformers.pytorch_utils import Conv1D

from data_pipeline.core.errors import InputError, first_line, lack_of_memory
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.causal.settings import SCRATCH_POSITIONS, CausalSettings
from trainers.modeling import encoder_decoder, pretrained, spreading
from trainers.modeling.hardware import DTYPES, fuse_norms
from trainers.modeling.linear import speed_up_linear_layers
from trainers.modeling.names import SCRATCH
from trainers.modeling.packing import PACKED_KINDS, allow_packing
from trainers.modeling.process_state import no_hub_kernels

ADAPTER = "adapter_model.safetensors"
# These read the weights of two layers directly, which would pass over an adapter.
MAMBA_KINDS = ("mamba", "mamba2", "falcon_mamba", "falcon_h1", "nemotron_h")
READ_DIRECTLY = ("out_proj", "dt_proj")


class Base(TypedDict):
    """The frozen weights that a saved model needs."""

    name: str
    fingerprint: str


def fetch(settings: CausalSettings, folder: Path | None, any_kind: bool = False) -> int:
    """Download a pretrained model, refuse it unless it is causal and has attention, and give its context length.

    `any_kind` also takes encoder-decoders, and causal models with no attention.
    """
    config = pretrained.fetch_model(
        str(folder) if folder and not settings.reads_base() else settings.name, settings.revision
    )
    if any_kind and config.is_encoder_decoder and config.model_type in SEQ2SEQ:
        return pretrained.positions_of(config.get_text_config(decoder=True))
    is_encoder = config.model_type in MASKED and not getattr(config, "is_decoder", False)
    if config.is_encoder_decoder or is_encoder or config.model_type not in CAUSAL:
        other = ", nor an encoder-decoder for text, as T5 and BART are" * any_kind
        raise InputError(
            f"model.name={settings.name} is not a causal language model, as Qwen and Llama are{other}."
        )
    if not (any_kind or getattr(config.get_text_config(), "num_attention_heads", None)):
        raise InputError(f"model.name={settings.name} has no attention, so it cannot be decoded in batches.")
    return pretrained.positions_of(config.get_text_config())


def build(settings: CausalSettings, tokenizer: Tokenizer, device: str, precision: str) -> Any:
    """The model before training. Frozen weights are in `precision`, and 4-bit ones are on `device` at once."""
    if settings.name != SCRATCH:
        return with_adapter(_pretrained(settings.name, settings, device, precision), settings)
    return from_config(scratch_config(settings, tokenizer.size, tokenizer.eos_id))


def scratch_config(settings: CausalSettings, vocabulary: int, eos_id: int | None) -> Any:
    return transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=settings.width,
        intermediate_size=2 * settings.width,
        num_hidden_layers=settings.layers,
        num_attention_heads=settings.heads,
        max_position_embeddings=SCRATCH_POSITIONS,
        initializer_range=settings.width**-0.5,
        bos_token_id=None,
        eos_token_id=eos_id,
    )


def auto_class(config: Any) -> Any:
    return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM


def from_config(config: Any) -> Any:
    return _for_text(pretrained.from_config(auto_class(config), config))


def _for_text(model: Any) -> Any:
    """Text never reaches a multimodal model's towers for images and sound, so they are frozen."""
    for module in set(model.modules()) - _reading_text(model):
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(False)
    fuse_norms(model)
    return allow_packing(model, (*PACKED_KINDS, *encoder_decoder.PACKED_KINDS))


def _reading_text(model: Any) -> set[Any]:
    if model.config.is_encoder_decoder or model.config.get_text_config() is model.config:
        return set(model.modules())
    parts = model.get_decoder(), model.get_input_embeddings(), model.get_output_embeddings()
    return {module for part in parts for module in part.modules()}


def _linear_layers(model: Any) -> dict[str, Any]:
    """All but the output layer. GPT-2's are `Conv1D`, whose weights are transposed."""
    head = model.get_output_embeddings()
    layers = ((name, layer) for name, layer in model.named_modules() if layer is not head)
    return {name: layer for name, layer in layers if isinstance(layer, torch.nn.Linear | Conv1D)}


def without_weights(settings: CausalSettings, tokenizer: Tokenizer) -> tuple[Any, list[torch.Tensor]]:
    """For `plan`, under the meta device: the model, and its weights that would be held in 4 bits."""
    if settings.name == SCRATCH:
        return build(settings, tokenizer, "meta", "fp32"), []
    base = from_config(pretrained.model_config(settings.name, settings.revision))
    quantized = [layer.weight for layer in _linear_layers(base).values()]
    return with_adapter(base, settings), quantized if settings.quantization == "4bit" else []


@no_hub_kernels()
def _peft() -> Any:
    """It imports bitsandbytes, which on some CPUs asks the hub for a kernel, and warns if it gets none."""
    logger = logging.getLogger("bitsandbytes.backends.cpu.ops")
    was_disabled, logger.disabled = logger.disabled, True
    import bitsandbytes  # noqa: F401
    import peft

    logger.disabled = was_disabled
    return peft


def with_adapter(model: Any, settings: CausalSettings) -> Any:
    if not settings.has_adapter():
        return model
    layers, reading = _linear_layers(model), _reading_text(model)
    targets = [name for name, layer in layers.items() if layer in reading]
    if model.config.model_type in MAMBA_KINDS:
        targets = [name for name in targets if not name.endswith(READ_DIRECTLY)]
    adapter = _peft().LoraConfig(
        task_type="SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM",
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        lora_dropout=settings.dropout,
        target_modules="all-linear" if len(targets) == len(layers) else targets,
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
    )
    return _peft().get_peft_model(model, adapter)


def _spread(config: Any, devices: Sequence[str]) -> dict[str, str]:
    with torch.device("meta"):
        model = from_config(config)
    return spreading.device_map(model, devices, READ_DIRECTLY * (config.model_type in MAMBA_KINDS))


def _pretrained(
    name: str, settings: CausalSettings, device: str, precision: str, others: Sequence[str] = ()
) -> Any:
    options: dict[str, Any] = {"dtype": torch.float32}
    if settings.has_adapter() or settings.baseline:
        options = {"dtype": DTYPES[precision], "device_map": device}
    if settings.quantization == "4bit":
        _peft()
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=DTYPES[precision],
        )
    kind = auto_class(config := pretrained.model_config(name, settings.revision))
    if others:
        options |= {"dtype": DTYPES[precision], "device_map": _spread(config, [device, *others])}
    model, found = pretrained.load_pretrained(kind, name, settings.revision, output_loading_info=True, **options)
    if others:
        spreading.connect(model, options["device_map"], device)
    if missing := sorted(found["missing_keys"]):
        raise InputError(f"model.name={name} is not a whole language model: it lacks {missing[0]}.")
    for module in model.modules():
        # On a CPU with AVX-512 BF16, the first validation would repack 4-bit weights, for good, for a kernel
        # of bitsandbytes that has no backward pass and ignores the precision.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return _for_text(model)


def save(model: Any, settings: CausalSettings, folder: Path) -> None:
    """As peft or transformers loads it."""
    if not settings.has_adapter():
        pretrained.save_pretrained(model, folder)
        return
    save_file(_peft().get_peft_model_state_dict(model, save_embedding_layers=False), folder / ADAPTER)
    config = model.peft_config["default"]
    config.target_modules = sorted(config.target_modules)  # a set would be written in another order each time
    config.base_model_name_or_path = settings.name  # and not this node's copy of it
    config.revision = settings.revision
    config.save_pretrained(folder)


@contextmanager
def naming_a_misfit(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        if lack_of_memory(error):
            raise
        raise InputError(
            f"The weights in {folder} do not fit this recipe's model.* keys: {first_line(error)}"
        ) from error


def load(folder: Path, settings: CausalSettings, device: str, precision: str, others: Sequence[str] = ()) -> Any:
    """What `save` wrote, ready to train further; or to generate, with part of its weights on `others`."""
    name = settings.name if settings.reads_base() else str(folder)
    model = with_adapter(_pretrained(name, settings, device, precision, others), settings)
    if settings.has_adapter():
        with naming_a_misfit(folder):
            _peft().set_peft_model_state_dict(model, load_file(folder / ADAPTER))
    return model


def merged(model: Any, settings: CausalSettings, precision: str) -> Any:
    """A merged adapter generates faster; but in fewer bits its small changes would be rounded away."""
    if not settings.has_adapter() or settings.quantization != "none":
        return model
    if precision == "fp32":
        return model.merge_and_unload()
    speed_up_linear_layers(model)  # on a GPU, a step's time goes into starting operations
    return model


@no_hub_kernels()
def unpacked(settings: CausalSettings, adapter: Path | None) -> Any:
    """`model.name` with an adapter added in, on the CPU and in fp32, where none of it is rounded away.

    Weights that training held in 4 bits have those rounded values, since the adapter was fitted to them.
    """
    model = _pretrained(settings.name, settings, "cpu", "fp32")
    if settings.quantization != "none":
        model = model.dequantize()
    if not adapter:
        return model
    model = with_adapter(model, settings)
    with naming_a_misfit(adapter):
        _peft().set_peft_model_state_dict(model, load_file(adapter / ADAPTER))
    return model.merge_and_unload()


def base_of(settings: CausalSettings) -> Base | None:
    if not settings.reads_base():
        return None
    return {"name": settings.name, "fingerprint": pretrained.weights_fingerprint(settings.name, settings.revision)}


def check_base(saved: Base | None, settings: CausalSettings, folder: Path) -> None:
    """Refuse to put what `folder` holds on other frozen weights than it was made with."""
    ours = base_of(settings)
    if bool(saved) != bool(ours):
        held = "an adapter alone" if saved else "a whole model, and no adapter"
        raise InputError(f"{folder} holds {held}. Set model.lora_rank and model.name as its run had them.")
    if saved and ours and saved["fingerprint"] != ours["fingerprint"]:
        raise InputError(
            f"model.name={settings.name} does not have the weights that {saved['name']} had "
            f"when {folder} was made."
        )
