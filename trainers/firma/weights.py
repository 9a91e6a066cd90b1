"""Building, saving and loading the model. Frozen weights are not saved: `model.name` gives them again."""

import heapq
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, load_model, save_file, save_model

from data_pipeline.core.errors import InputError, first_line, lack_of_memory
from data_pipeline.core.example import Row
from data_pipeline.core.hashing import fingerprint
from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.settings import SCRATCH
from trainers.firma.model import FirmaModel, Prompted
from trainers.firma.prompts import Shot
from trainers.firma.settings import SCRATCH_POSITIONS, FirmaSettings
from trainers.modeling.hardware import DTYPES
from trainers.modeling.pretrained import load_pretrained, weights_fingerprint
from trainers.modeling.remote_code import forbid_hub_kernels

DESCRIPTION, OWN_LAYERS, ADAPTER = "firma.json", "firma.safetensors", "adapter_model.safetensors"
SHORT_PAIR = 300
"""In characters."""


def build(
    settings: FirmaSettings, tokenizer: Tokenizer, device: str, precision: str, shots: Sequence[Shot] = ()
) -> FirmaModel:
    if settings.name == SCRATCH:
        return FirmaModel(_from_scratch(settings, tokenizer), settings, tokenizer, shots)
    language = with_adapter(_pretrained(settings.name, settings, device, precision), settings)
    return FirmaModel(language, settings, tokenizer, shots)


def _before_bitsandbytes() -> None:
    """On some CPUs, importing it asks the hub for a kernel, and warns if it gets none. peft imports it."""
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    forbid_hub_kernels()


def with_adapter(language: Any, settings: FirmaSettings) -> Any:
    if not settings.has_adapter():
        return language
    _before_bitsandbytes()
    import peft

    adapter = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        lora_dropout=settings.dropout,
        target_modules="all-linear",
    )
    return peft.get_peft_model(language, adapter)


def baseline(settings: FirmaSettings, tokenizer: Tokenizer, examples: Shards, seed: int) -> Prompted:
    """Its shots are short training pairs. No tokenizer has a say in them, so all baselines get the same."""
    if settings.shots > len(examples):
        raise InputError(f"model.shots={settings.shots}: there are only {len(examples):,} training pairs.")

    def turn(row: Row) -> tuple[int, int]:
        return max(len(row["source"]) + len(row["reference"]), SHORT_PAIR), fingerprint(str(seed), row["id"])

    pairs = examples.rows(range(len(examples)) if settings.shots else (), ["id", "source", "reference"])
    chosen = heapq.nsmallest(settings.shots, pairs, key=turn)
    shots = [{"id": row["id"], "english": row["source"], "lean": row["reference"]} for row in chosen]
    if settings.name != SCRATCH:
        return Prompted(shots)
    torch.manual_seed(seed)
    return build(settings, tokenizer, "cpu", "fp32", shots)


def _from_scratch(settings: FirmaSettings, tokenizer: Tokenizer) -> Any:
    config = transformers.LlamaConfig(
        vocab_size=tokenizer.size,
        hidden_size=settings.width,
        intermediate_size=2 * settings.width,
        num_hidden_layers=settings.layers,
        num_attention_heads=settings.heads,
        max_position_embeddings=SCRATCH_POSITIONS,
        initializer_range=settings.width**-0.5,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_id,
    )
    return transformers.AutoModelForCausalLM.from_config(config)


def _pretrained(name: str, settings: FirmaSettings, device: str, precision: str) -> Any:
    options: dict[str, Any] = {"dtype": torch.float32}
    if settings.has_adapter() or settings.baseline:
        options = {"dtype": DTYPES[precision], "device_map": device}
    if settings.quantization == "4bit":
        _before_bitsandbytes()
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=DTYPES[precision],
        )
    model, found = load_pretrained(
        transformers.AutoModelForCausalLM, name, settings.revision, output_loading_info=True, **options
    )
    if missing := sorted(found["missing_keys"]):
        raise InputError(f"model.name={name} is not a whole causal language model: it lacks {missing[0]}.")
    for module in model.modules():
        # On a CPU with AVX-512 BF16, the first validation would repack 4-bit weights, for good, for a kernel
        # of bitsandbytes that has no backward pass and ignores the precision.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return model


def _own_layers(model: FirmaModel) -> torch.nn.Module:
    layers = {"structure": model.structure, "validity": model.validity}
    return torch.nn.ModuleDict({name: layer for name, layer in layers.items() if layer is not None})


def _shape(settings: FirmaSettings) -> dict[str, Any]:
    """The settings without which the saved weights are another model."""
    keys = ["lora_rank", "lora_alpha"] * settings.has_adapter() + ["width", "layers", "heads"] * bool(
        settings.parts()
    )
    shape = {f"model.{key}": getattr(settings, key) for key in keys}
    return shape | {
        "the list of parts": sorted(settings.parts()) + ["validity head"] * settings.has_validity_head()
    }


def save(model: Prompted, settings: FirmaSettings, folder: Path) -> None:
    base = (
        {"name": settings.name, "fingerprint": weights_fingerprint(settings.name, settings.revision)}
        if settings.is_frozen()
        else None
    )
    description = json.dumps(
        {"base": base, "shape": _shape(settings), "shots": model.shots}, indent=2, ensure_ascii=False
    )
    (folder / DESCRIPTION).write_text(description, encoding="utf-8")
    if not isinstance(model, FirmaModel):
        return
    if settings.has_adapter():
        import peft

        save_file(peft.get_peft_model_state_dict(model.language, save_embedding_layers=False), folder / ADAPTER)
        config = model.language.peft_config["default"]
        config.target_modules = sorted(config.target_modules)  # a set would be written in another order each time
        config.base_model_name_or_path = settings.name  # and not this node's copy of it
        config.revision = settings.revision
        config.save_pretrained(folder)
    else:
        model.language.save_pretrained(folder)
    if model.structure or model.validity:
        save_model(_own_layers(model), str(folder / OWN_LAYERS))


def read_shots(folder: Path) -> list[Shot]:
    return list(json.loads((folder / DESCRIPTION).read_bytes())["shots"])


def load(folder: Path, settings: FirmaSettings, tokenizer: Tokenizer, device: str, precision: str) -> Prompted:
    if settings.endpoint:
        return Prompted(read_shots(folder))
    if settings.is_frozen():
        model = build(settings, tokenizer, device, precision, read_shots(folder))
    else:
        language = _pretrained(str(folder), settings, device, precision)
        model = FirmaModel(language, settings, tokenizer, read_shots(folder))
    try:
        if settings.has_adapter():
            import peft

            peft.set_peft_model_state_dict(model.language, load_file(folder / ADAPTER))
        if model.structure or model.validity:
            load_model(_own_layers(model), folder / OWN_LAYERS)
    except (OSError, RuntimeError) as error:
        if lack_of_memory(error):
            raise
        raise InputError(
            f"The weights in {folder} do not fit this recipe's model.* keys: {first_line(error)}"
        ) from error
    return model


def check_base(folder: Path, settings: FirmaSettings) -> None:
    """Refuse to put what was saved into another shape, or on other frozen weights, than it was made with."""
    description = json.loads((folder / DESCRIPTION).read_bytes())
    base = description["base"]
    if bool(base) != settings.is_frozen():
        saved = "an adapter alone" if base else "a whole model, and no adapter"
        raise InputError(f"{folder} holds {saved}. Set model.lora_rank and model.name as its run had them.")
    for key, ours in _shape(settings).items():
        if (theirs := description["shape"].get(key, ours)) != ours:
            raise InputError(f"{folder} holds another model: {key} is {theirs} there and {ours} here.")
    if base and base["fingerprint"] != weights_fingerprint(settings.name, settings.revision):
        raise InputError(
            f"model.name={settings.name} does not have the weights that {base['name']} had when {folder} was made."
        )
