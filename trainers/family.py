"""The seam between a family of models and everything else.

A recipe is checked against a family's settings, and `proofmill config` must answer at once. So this module
imports torch for annotations only, and the built-in families import it inside the methods that use it.
"""

from __future__ import annotations

import importlib
import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from data_pipeline.errors import InputError, first_line, suggest
from trainers.settings import SCRATCH, Decoding, ModelSettings

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    import torch

    from data_pipeline.example import Dropped, Example, FieldKind, Record, Row
    from data_pipeline.tokenizer import Tokenizer

BUILT_IN = {"grounded": "trainers.grounded:Grounded"}


@dataclass(frozen=True)
class Phase:
    """A stretch of training with its own data, loss weights and stop rule."""

    name: str
    weights: Mapping[str, float]
    """Each loss's weight. Validation judges the phase by the first. One of weight 0 is never asked for."""
    max_steps: int | None = None
    epochs: int | None = None
    patience: int | None = None
    """`epochs` and `patience` default to those of `train`."""
    trainable: Callable[[str], bool] | None = None
    """Which parameters train, by name. By default, those that the model itself leaves trainable."""
    fresh_optimizer: bool = True
    derive: Callable[[list[Row], Step], list[Row]] | None = None
    """Makes the phase's data from the training rows, some at a time, once, as the phase begins."""
    rewrite: Callable[[list[Row], Step], list[Row]] | None = None
    """Changes a worker's rows before each step, without gradient: noise, generation, a checker."""
    decodes: bool = False
    """Whether `derive` and `rewrite` need `Step.model`."""


@dataclass(frozen=True)
class Step:
    """What a family is told about the work in hand."""

    phase: str
    number: int
    """The optimizer step, from 1. It is 0 in validation and for `derive`."""
    weights: Mapping[str, float]
    """The losses that are wanted."""
    tokenizer: Tokenizer
    device: torch.device
    seed: tuple[int, ...]
    model: Any = None
    """The model so far, whole and in evaluation mode, for a phase that `decodes`."""

    def rng(self, row: Row) -> np.random.Generator:
        """Randomness for one example, the same whichever worker has it."""
        import numpy as np

        return np.random.default_rng([*self.seed, self.number, row["position"]])


class Family(ABC):
    """Supplies examples, a model, losses and a generator. The loop and the pools own everything else."""

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    """The `model` section of its recipes."""
    fields: ClassVar[Mapping[str, FieldKind]] = {}
    """Optional fields of a record, beside `id`, `source` and `target`."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def check(self, decoding: Decoding, folder: Path | None) -> None:  # noqa: B027
        """Raise InputError for settings that cannot work, and fetch what the model needs. Runs before Ray.

        `folder` holds the model, if it will come from `load_model` and not from `build_model`.
        """

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        """Save the tokenizer of `model.name`. `texts` streams the training data."""
        from data_pipeline.tokenizer import learn_tokenizer
        from trainers.pretrained import save_tokenizer

        if self.settings.name == SCRATCH:
            learn_tokenizer(folder, texts, self.settings.vocabulary)
        else:
            save_tokenizer(self.settings.name, folder)

    def example_settings(self) -> Mapping[str, Any]:
        """The settings that `make_examples` reads. Runs that agree on them share prepared data."""
        return asdict(self.settings)

    def example_key(self) -> str:
        from data_pipeline.hashing import code_digest, digest

        places = []
        for ancestor in type(self).__mro__:
            if issubclass(ancestor, Family) and ancestor is not Family:
                file = Path(inspect.getfile(ancestor))
                places.append(file.parent if sys.modules[ancestor.__module__].__package__ else file)
        return digest(type(self).__qualname__, dict(self.example_settings()), code_digest(*places))

    @abstractmethod
    def example_columns(self) -> Mapping[str, pa.DataType]:
        """The Arrow type of each key of `Example.columns`."""

    @abstractmethod
    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example | Dropped]:
        """Examples for each record, or the reason why it has none."""

    @abstractmethod
    def build_model(self, tokenizer: Tokenizer) -> torch.nn.Module:
        """The model before training, in fp32 on the CPU. Torch is seeded."""

    def save_model(self, model: torch.nn.Module, folder: Path) -> None:
        from safetensors.torch import save_model

        save_model(model, str(folder / "model.safetensors"))

    def load_model(self, folder: Path, tokenizer: Tokenizer) -> torch.nn.Module:
        from safetensors.torch import load_model

        model = self.build_model(tokenizer)
        load_model(model, folder / "model.safetensors")
        return model

    def checkpoint_activations(self, model: Any) -> None:
        if not getattr(model, "supports_gradient_checkpointing", False):
            raise InputError(f"train.activation_checkpointing=true: {type(model).__name__} does not support it.")
        model.gradient_checkpointing_enable({"use_reentrant": False})

    @abstractmethod
    def phases(self) -> list[Phase]: ...

    @abstractmethod
    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        """For each wanted loss, how many terms (tokens, say) its sum over these rows has."""

    @abstractmethod
    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        """Each wanted loss, summed and not averaged. Run the same modules whatever the rows, or ZeRO hangs."""

    @abstractmethod
    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[str]: ...

    def target_losses(self, model: Any, rows: list[Row], tokenizer: Tokenizer) -> list[float] | None:
        """Each row's negative log-likelihood over its `target_tokens`, if the family can give a perplexity."""
        return None


def find_family(name: str) -> type[Family]:
    """A built-in family, or `package.module:Class` from the user's own code."""
    module, _, attribute = BUILT_IN.get(name, name).partition(":")
    if not (module and attribute):
        raise InputError(
            f"family={name}: unknown. {suggest(name, BUILT_IN)} Name your own as package.module:Class."
        )
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, TypeError) as error:
        raise InputError(f"family={name}: {first_line(error)}. Is it installed, or on PYTHONPATH?") from error
    if not (inspect.isclass(found) and issubclass(found, Family)):
        raise InputError(f"family={name} is not a subclass of trainers.Family.")
    if inspect.isabstract(found):
        raise InputError(f"family={name} lacks the methods {', '.join(sorted(found.__abstractmethods__))}.")
    return found
