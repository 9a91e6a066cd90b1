"""Pretrained models from the hub or a folder: safetensors only, and no remote code."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from data_pipeline.errors import InputError, first_line
from data_pipeline.hashing import digest
from data_pipeline.mirror import MODELS, mirrored
from data_pipeline.storage import Location
from data_pipeline.tokenizer import DEFINITION

FINGERPRINT_VALUES = 256
DROPOUT_KEYS = (
    *("dropout", "attention_dropout", "activation_dropout", "dropout_rate"),
    *("hidden_dropout_prob", "attention_probs_dropout_prob"),
)


def with_dropout(config: Any, rate: float | None) -> Any:
    if rate is not None:
        config.update({key: rate for key in DROPOUT_KEYS if hasattr(config, key)})
    return config


@contextmanager
def _naming_the_model(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"model.name={name} cannot be loaded: {first_line(error)}") from error


@functools.cache
def _fetched(address: str) -> str:
    if not (folder := Location.of(address)).is_folder():
        raise InputError(f"model.name={address}: no such folder.")
    return str(folder.fetch())


def local_name(name: str | Path) -> str:
    """What transformers is given for a model: its hub id, or a folder on this machine."""
    address = str(mirrored(MODELS, str(name)) or name)
    return _fetched(address) if "://" in address else address


def save_tokenizer(name: str, folder: Path) -> None:
    from transformers import AutoTokenizer

    with _naming_the_model(name):
        tokenizer = AutoTokenizer.from_pretrained(
            local_name(name), trust_remote_code=False, clean_up_tokenization_spaces=False
        )
    # With no files to read, transformers builds a tokenizer that knows its special tokens and nothing else.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise InputError(f"model.name={name} has no tokenizer files.")
    tokenizer.save_pretrained(folder)
    if not (folder / DEFINITION).exists():
        raise InputError(f"model.name={name}: its tokenizer has no {DEFINITION} form, which proofmill needs.")


def _weight_files(name: str) -> list[str]:
    from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
    from transformers.utils.hub import cached_file, get_checkpoint_shard_files

    source = local_name(name)
    with suppress(OSError):
        if whole := cached_file(source, SAFE_WEIGHTS_NAME):
            return [whole]
    index = None
    with suppress(OSError):
        index = cached_file(source, SAFE_WEIGHTS_INDEX_NAME)
    if index is None:
        raise InputError(f"model.name={name}: no safetensors weights found. Pickled ones are not loaded.")
    return list(get_checkpoint_shard_files(source, index)[0])


def model_config(name: str | Path) -> Any:
    """It downloads no weights."""
    from transformers import AutoConfig

    address = str(mirrored(MODELS, str(name)) or name)
    with _naming_the_model(str(name)):
        source = (Location.of(address) / "config.json").fetch().parent if "://" in address else address
        return AutoConfig.from_pretrained(source, trust_remote_code=False)


def fetch_model(name: str) -> Any:
    """Bring the weights into the local cache, once and not in every worker, and return the model's config."""
    config = model_config(name)
    with _naming_the_model(name):
        _weight_files(name)
    return config


def copy_model(name: str, folder: Path) -> None:
    """Fill a folder with all that is read of a model. Its weights are links."""
    from transformers.utils import GENERATION_CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME
    from transformers.utils.hub import cached_file

    fetch_model(name).save_pretrained(folder)
    save_tokenizer(name, folder)
    files = _weight_files(name)
    for optional in (GENERATION_CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME):
        with suppress(OSError):
            files += filter(None, [cached_file(local_name(name), optional)])
    for file in map(Path, files):
        (folder / file.name).symlink_to(file)


def weights_fingerprint(name: str) -> str:
    """A hash of the first row of every tensor. It tells a model from its fine-tunes without reading gigabytes."""
    from safetensors import safe_open

    rows = {}
    with _naming_the_model(name):
        for file in _weight_files(name):
            with safe_open(file, "pt") as tensors:
                for key in tensors.keys():  # noqa: SIM118 - it is no mapping
                    if (tensor := tensors.get_slice(key)).get_shape():
                        rows[key] = tensor[:1].flatten()[:FINGERPRINT_VALUES].float().tolist()
    return digest(rows)
