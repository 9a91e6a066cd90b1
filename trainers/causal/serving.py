"""Which engine generates for a language model, on how many GPUs, and what a server of vLLM loads."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.causal import weights
from trainers.causal.settings import CausalDecoding, CausalSettings
from trainers.contract.protocols import EngineChoice, Site
from trainers.decoding.vllm.client import Served, VllmEngine
from trainers.decoding.vllm.server import installed_version
from trainers.decoding.vllm.settings import LORA_RANKS, EngineDecoding, VllmSettings
from trainers.modeling import pretrained
from trainers.modeling.hardware import DTYPES
from trainers.modeling.names import SCRATCH

KNOWN_KINDS = (
    *("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text"),
    *("phi3", "granite", "olmo2", "smollm3"),
)
"""vLLM has these, and takes an adapter on each of their linear layers. It has many more, without that promise."""
WEIGHTS_SHARE = 0.7
"""Of a GPU's memory. The rest is for the keys and values."""


def _gpu_bytes(device: str) -> int | None:
    return torch.cuda.get_device_properties(0).total_memory if device == "cuda" else None


def _look(task: tuple[VllmSettings, str]) -> tuple[str, int | None]:
    settings, device = task
    return installed_version(settings), _gpu_bytes(device)


def _config(settings: CausalSettings, folder: Location | Path | None) -> Any:
    if folder and not settings.reads_base():
        return pretrained.model_config(str(folder))
    if settings.name == SCRATCH:
        return weights.scratch_config(settings, settings.vocabulary, None)
    return pretrained.model_config(settings.name, settings.revision)


def _weight_bytes(config: Any, is_half: bool, in_4_bits: bool = False) -> float:
    with torch.device("meta"):
        count = sum(weight.numel() for weight in weights.from_config(config).parameters())
    return count * (0.6 if in_4_bits else 2 if is_half else 4)  # the embeddings are not quantized


def _is_half(decoding: CausalDecoding, site: Site) -> bool:
    precision = getattr(decoding, "precision", "fp32")
    return precision != "fp32" and (precision != "auto" or site.device == "cuda")


def _fewest(size: float, gpu_bytes: int, possible: Sequence[int]) -> int | None:
    return next((gpus for gpus in possible if size <= WEIGHTS_SHARE * gpus * gpu_bytes), None)


def _can_split(config: Any, gpus: int) -> bool:
    heads = (text := config.get_text_config()).num_attention_heads
    shared, inner = getattr(text, "num_key_value_heads", None) or heads, getattr(text, "intermediate_size", None)
    return not (heads % gpus or (shared % gpus and gpus % shared) or (isinstance(inner, int) and inner % gpus))


def gpus_for(config: Any, is_half: bool, gpu_bytes: int | None, most: int, asked: int | None) -> int:
    """How many share one server's model."""
    possible = [gpus for gpus in range(1, most + 1) if _can_split(config, gpus)]
    if asked and asked not in possible:
        raise InputError(
            f"eval.gpus={asked} must divide the model's heads, and be at most the job's workers "
            f"on one node. It can be {', '.join(map(str, possible))}."
        )
    if asked or not gpu_bytes:
        return asked or 1
    if enough := _fewest(size := _weight_bytes(config, is_half), gpu_bytes, possible):
        return enough
    raise InputError(
        f"The weights take {size / 2**30:,.1f} GiB, which is over {WEIGHTS_SHARE:.0%} of {possible[-1]} "
        f"GPU{'s' * (possible[-1] > 1)} with {gpu_bytes / 2**30:,.1f} GiB. Add workers, or lower eval.precision."
    )


def _check_model(settings: CausalSettings, config: Any, is_half: bool, is_auto: bool) -> None:
    is_known = config.model_type in KNOWN_KINDS
    if config.is_encoder_decoder:
        raise InputError("It serves no encoder-decoder.")
    if is_auto and not is_known:
        raise InputError(f"It is not known to serve a model of the type {config.model_type}.")
    if settings.has_adapter() and is_half and not (is_known and settings.lora_rank <= LORA_RANKS[-1]):
        raise InputError(
            f"It is not known to take an adapter of rank {settings.lora_rank} on a model of the type "
            f"{config.model_type}. With eval.precision=fp32 it gets the merged weights."
        )
    if is_auto and settings.quantization != "none":
        raise InputError("It would need a copy of the 4-bit weights in 16 bits.")
    if is_auto and settings.has_adapter() and not is_half:
        raise InputError("In fp32 it would need a merged copy of the weights (eval.precision).")


def built_in(
    settings: CausalSettings, decoding: CausalDecoding, folder: Location | None, site: Site
) -> EngineChoice:
    """Where no count leaves the cache its share, all the GPUs of a node are tried."""
    most, gpus = site.workers_on_a_node if site.device == "cuda" else 1, decoding.gpus
    if settings.endpoint:
        return EngineChoice()
    if gpus and gpus > most:
        has = f"at most {most} on one node (cluster.workers)" if site.device == "cuda" else "none"
        raise InputError(f"eval.gpus={gpus}, and this job has {has}.")
    if not gpus and most > 1:
        size = _weight_bytes(_config(settings, folder), _is_half(decoding, site), settings.quantization != "none")
        [gpu_bytes] = site.map(lambda: _gpu_bytes, [site.device])
        gpus = _fewest(size, gpu_bytes or 0, range(1, most)) or most
    note = f"Each copy of the model takes {gpus} GPUs." if gpus and gpus > 1 else ""
    return EngineChoice(note=note, workers=gpus or 1)


def choose(
    settings: CausalSettings, decoding: Any, folder: Location | None, site: Site, obstacle: str = ""
) -> EngineChoice:
    """`obstacle` is the family's own reason why vLLM cannot do the job. `decoding` is also an `EngineDecoding`."""
    is_auto, vllm = decoding.engine == "auto", decoding.vllm
    if decoding.engine == "transformers" or (is_auto and site.device == "cpu"):
        return built_in(settings, decoding, folder, site)
    is_half = _is_half(decoding, site)
    try:
        if obstacle or decoding.beams > 1:
            raise InputError(obstacle or f"It does not search for eval.beams={decoding.beams}.")
        _check_model(settings, config := _config(settings, folder), is_half, is_auto)
        [(version, gpu_bytes)] = site.map(lambda: _look, [(vllm, site.device)])
        gpus = gpus_for(config, is_half, gpu_bytes, site.workers_on_a_node, decoding.gpus)
    except InputError as error:
        if is_auto:
            own = built_in(settings, decoding, folder, site)
            return replace(own, note=f"Generating with transformers, and not vLLM. {error} {own.note}".strip())
        raise InputError(f"eval.engine=vllm cannot be used. {error}") from error
    note = f"Generating with vLLM {version}" + f", on {gpus} GPUs for each server" * (gpus > 1)
    return EngineChoice(f"vllm {version}", f"{note}.", gpus, tuple(vllm.words()[1]))


def serve(
    settings: CausalSettings, decoding: EngineDecoding, tokenizer: Tokenizer, precision: str, choice: EngineChoice
) -> VllmEngine:
    """vLLM's adapters need 16 bits, and it has no NF4. So those weights are first written as it can read them."""
    folder = tokenizer.folder
    is_apart = settings.has_adapter() and precision != "fp32"
    is_merged = settings.has_adapter() and not is_apart

    def weights_in(scratch: Path) -> Path:
        if not settings.reads_base():
            return folder
        if settings.quantization == "none" and not is_merged:
            return pretrained.weights_folder(settings.name, settings.revision)
        model = weights.unpacked(settings, folder if is_merged else None)
        model.to(DTYPES[precision]).save_pretrained(copy := scratch / "model")
        return copy

    positions = pretrained.positions_of(_config(settings, folder).get_text_config())
    served = Served(
        weights_in, precision, positions, folder if is_apart else None, settings.lora_rank, choice.workers
    )
    return VllmEngine(served, tokenizer, decoding.vllm, choice.name)
