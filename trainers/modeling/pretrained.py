"""Pretrained models from the hub or a folder: safetensors only, and no remote code."""

import functools
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import safe_open
from transformers import AutoConfig, AutoTokenizer, GenerationConfig
from transformers.utils import (
    CHAT_TEMPLATE_DIR,
    GENERATION_CONFIG_NAME,
    SAFE_WEIGHTS_INDEX_NAME,
    SAFE_WEIGHTS_NAME,
)
from transformers.utils.hub import cached_file, get_checkpoint_shard_files

from data_pipeline.core.errors import InputError, first_line, lack_of_memory
from data_pipeline.core.hashing import digest
from data_pipeline.core.hub import hub_failure
from data_pipeline.core.local_copies import scratch
from data_pipeline.core.mirror import MODELS, mirrored
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import DEFINITION
from trainers.modeling import tensor_files
from trainers.modeling.deferred import DEFERRING, deferred, load, reader
from trainers.modeling.names import is_hub_model
from trainers.modeling.process_state import no_hub_kernels, temporarily
from trainers.modeling.weight_files import check_layout

FINGERPRINT_VALUES = 256
ANY_LENGTH = 1 << 30
WEIGHT_ENDINGS = (".safetensors", ".bin", ".pt", ".pth", ".h5", ".msgpack", ".gguf", ".onnx")
DROPOUT_KEYS = (
    *("dropout", "attention_dropout", "activation_dropout", "dropout_rate"),
    *("hidden_dropout_prob", "attention_probs_dropout_prob"),
)


def with_dropout(config: Any, rate: float | None) -> Any:
    if rate is not None:
        config.update({key: rate for key in DROPOUT_KEYS if hasattr(config, key)})
    return config


def positions_of(config: Any, side: str = "decoder") -> int:
    """The context length. LED has one for each side, and MPT a name of its own."""
    names = (f"max_{side}_position_embeddings", "max_position_embeddings", "max_seq_len")
    return next(filter(None, (getattr(config, name, None) for name in names)), ANY_LENGTH)


@contextmanager
def _naming_the_model(name: str | Path, revision: str | None) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if is_hub_model(str(name)) and (told := hub_failure(error, MODELS, "model.name", str(name), revision)):
            raise told from error
        if lack_of_memory(error) or not isinstance(error, OSError | ValueError):
            raise
        raise InputError(f"model.name={name} cannot be loaded: {first_line(error)}") from error


@functools.cache
def _fetched(address: str) -> str:
    if not (folder := Location.of(address)).is_folder():
        raise InputError(f"model.name={address}: no such folder.")
    return str(folder.fetch())


def _address(name: str | Path, revision: str | None) -> str:
    return str(mirrored(MODELS, str(name), revision=revision) or name)


def _local_name(name: str | Path, revision: str | None) -> str:
    """What transformers is given for a model: its hub id, or a folder on this machine."""
    address = _address(name, revision)
    return _fetched(address) if "://" in address else address


def _without_weights(name: str, revision: str | None) -> str:
    """As `_local_name`, for what reads the small files alone. `plan` and `submit` must not download a model."""
    if "://" not in (address := _address(name, revision)) or not (remote := Location.of(address)).is_folder():
        return _local_name(name, revision)
    folder = Path(tempfile.mkdtemp(dir=scratch()))
    for child in remote.children():
        if child.name == CHAT_TEMPLATE_DIR or not (child.name.endswith(WEIGHT_ENDINGS) or child.is_folder()):
            (folder / child.name).symlink_to(child.fetch())
    return str(folder)


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    with _naming_the_model(name, revision):
        return AutoTokenizer.from_pretrained(
            _without_weights(name, revision),
            revision=revision,
            trust_remote_code=False,
            clean_up_tokenization_spaces=False,
        )


def save_tokenizer(name: str, folder: Path, revision: str | None = None) -> None:
    tokenizer = load_tokenizer(name, revision)
    # With no files to read, transformers builds a tokenizer that knows its special tokens and nothing else.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise InputError(f"model.name={name} has no tokenizer files.")
    tokenizer.save_pretrained(folder)
    if not (folder / DEFINITION).exists():
        raise InputError(f"model.name={name}: its tokenizer has no {DEFINITION} form, which proofmill needs.")


def _weight_files(name: str | Path, revision: str | None) -> list[str]:
    source, found, errors = _local_name(name, revision), None, []
    with _naming_the_model(name, revision):
        for wanted in (SAFE_WEIGHTS_NAME, SAFE_WEIGHTS_INDEX_NAME):
            try:
                found = found or cached_file(source, wanted, revision=revision)
            except OSError as error:
                errors.append(error)
        # A file that is plainly not there gives an error with no cause.
        if not found and (failed := [error for error in errors if error.__cause__ or error.errno]):
            raise failed[0]
        if not found:
            raise InputError(f"model.name={name}: no safetensors weights found. Pickled ones are not loaded.")
        whole = found.endswith(SAFE_WEIGHTS_NAME)
        files = [found] if whole else list(get_checkpoint_shard_files(source, found, revision=revision)[0])
    for file in map(Path, files):
        if source == name and is_hub_model(source):
            check_layout(file, file, f"Delete {file.resolve()}, and it is downloaded again.")
        else:
            check_layout(file, Location.of(_address(name, revision)) / file.name, "Restore it from a copy.")
    return files


def weights_folder(name: str, revision: str | None = None) -> Path:
    """Where the model is on this machine, for a program that is to download nothing."""
    fetch_model(name, revision)
    return Path(_weight_files(name, revision)[0]).parent


@no_hub_kernels()
def model_config(name: str | Path, revision: str | None = None) -> Any:
    """It downloads no weights. A folder has no revisions, so it ignores one."""
    address = _address(name, revision)
    with _naming_the_model(name, revision):
        source = (Location.of(address) / "config.json").fetch().parent if "://" in address else address
        # A model's own choice of attention can name a kernel on the hub.
        return AutoConfig.from_pretrained(
            source, revision=revision, trust_remote_code=False, attn_implementation=None
        )


def eos_ids(name: str, revision: str | None = None) -> list[int]:
    """The tokens at which the model's own `generate` stops."""
    try:
        settings = GenerationConfig.from_pretrained(_without_weights(name, revision), revision=revision)
    except OSError:
        settings = GenerationConfig.from_model_config(model_config(name, revision))
    ends = settings.eos_token_id
    return [] if ends is None else ends if isinstance(ends, list) else [ends]


def fetch_model(name: str, revision: str | None = None) -> Any:
    """Bring the weights into the local cache, once and not in every worker, and return the model's config."""
    config = model_config(name, revision)
    _weight_files(name, revision)
    return config


@contextmanager
def _given_deferred(files: list[str]) -> Iterator[None]:
    """transformers still renames, converts, ties and initialises, as it would with the values at hand."""
    from transformers import modeling_utils

    convert, ours = (
        modeling_utils.convert_and_load_state_dict_in_model,
        tensor_files.open_tensors(map(Path, files)),
    )

    def convert_ours(*, state_dict: dict[str, Any], **others: Any) -> Any:
        return convert(state_dict={name: ours.get(name, theirs) for name, theirs in state_dict.items()}, **others)

    with temporarily(vars(modeling_utils), convert_and_load_state_dict_in_model=convert_ours):
        yield


def _can_defer(config: Any, options: dict[str, Any]) -> bool:
    """Not weights that are quantized as they load, nor those of other files than the usual ones."""
    configs = (config, config.get_text_config(decoder=True))
    unusual = any(
        getattr(own, key, None) for own in configs for key in ("quantization_config", "transformers_weights")
    )
    return not unusual and not options.keys() & {"quantization_config", "subfolder", "variant"}


@no_hub_kernels()
def load_pretrained(
    kind: Any, name: str | Path, revision: str | None = None, dropout: float | None = None, **options: Any
) -> Any:
    """`kind.from_pretrained`, for a class of transformers such as `AutoModel`."""
    config = with_dropout(model_config(name, revision), dropout)
    files = _weight_files(str(name), revision)
    with _naming_the_model(name, revision), ExitStack() as stack:
        if DEFERRING.get() and _can_defer(config, options):
            options.pop("device_map", None)  # it would reserve the whole model's memory there
            stack.enter_context(_given_deferred(files))
        loaded = kind.from_pretrained(
            _local_name(name, revision),
            revision=revision,
            config=config,
            use_safetensors=True,
            use_kernels=False,
            trust_remote_code=False,
            **options,
        )
    for buffer in (loaded[0] if options.get("output_loading_info") else loaded).buffers():
        load(buffer)
    return loaded


def save_pretrained(model: Any, folder: Path) -> None:
    """`model.save_pretrained`, which would read a large model whole."""
    if not tensor_files.is_large(model):
        model.save_pretrained(folder)
        return
    from transformers.core_model_loading import revert_weight_conversion

    model.save_pretrained(folder, state_dict={})
    (folder / SAFE_WEIGHTS_NAME).unlink(missing_ok=True)
    state = {
        name: deferred(tensor.shape, tensor.dtype, reader(tensor), read_only=True)
        for name, tensor in tensor_files.distinct_tensors(model).items()
        if name not in (model._keys_to_ignore_on_save or ())
    }
    tensor_files.save_shards(revert_weight_conversion(model, state), folder)


def from_config(kind: Any, config: Any, dropout: float | None = None) -> Any:
    """`kind.from_config`: a model with random weights, in fp32."""
    return kind.from_config(with_dropout(config, dropout), dtype="float32", trust_remote_code=False)


def copy_model(name: str, folder: Path, revision: str | None = None) -> None:
    """Fill a folder with all that is read of a model."""
    fetch_model(name, revision).save_pretrained(folder)
    save_tokenizer(name, folder, revision)
    files = _weight_files(name, revision)
    for optional in (GENERATION_CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME):
        with suppress(OSError):
            files += filter(None, [cached_file(_local_name(name, revision), optional, revision=revision)])
    for file in map(Path, files):
        shutil.copyfile(file, folder / file.name)


def weights_fingerprint(name: str, revision: str | None = None) -> str:
    """A hash of the first row of every tensor. It tells a model from its fine-tunes without reading gigabytes."""
    rows = {}
    for file in _weight_files(name, revision):
        with safe_open(file, "pt") as tensors:
            for key in tensors.keys():  # noqa: SIM118 - it is no mapping
                if (tensor := tensors.get_slice(key)).get_shape():
                    rows[key] = tensor[:1].flatten()[:FINGERPRINT_VALUES].float().tolist()
    return digest(rows)
