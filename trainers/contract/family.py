"""The seam between a family of models and everything else.

A recipe is checked against a family's settings, and `proofmill config` must answer at once. So this module
imports torch for annotations only, and the built-in families import it inside the methods that use it.
"""

from __future__ import annotations

import importlib
import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from data_pipeline.core.errors import InputError, first_line, suggest
from trainers.contract.phase import Phase, Step
from trainers.contract.settings import OPTIONAL_DECODING, SCRATCH, Decoding, ModelSettings, TrainSettings

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.core.example import Dropped, Example, FieldKind, Record, Row
    from data_pipeline.core.shards import Indices, Mapper, Shards
    from data_pipeline.core.storage import Location
    from data_pipeline.prepare.corpus import Corpus
    from data_pipeline.prepare.records import Records
    from data_pipeline.readers.reader import Reader
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from trainers.modeling.sketch import Sketch

BUILT_IN = {
    "grounded": "trainers.grounded:Grounded",
    "retriever": "trainers.grounded:Retriever",
    "firma": "trainers.firma:Firma",
    "translation": "trainers.translation:Translation",
}
TRAINING_PAGES_ONLY = "training_pages_only"
"""True in the rows that a retriever is given for another model's training."""


@dataclass(frozen=True)
class Scoring:
    """How a family's predictions are scored."""

    metrics: tuple[str, ...] = ()
    """Scored after `eval.metrics`."""
    group: str | None = None
    """A column whose rows are resampled together, as those with one `source` are."""
    by: tuple[str, ...] = ()
    """The columns that make strata."""
    predictions: int = 1
    """How many a row has. With several, each of `eval.metrics` is also scored as the best of them, `METRIC@k`."""


@dataclass(frozen=True)
class Extent:
    """What `plan` knows of the data."""

    tokenizer: Tokenizer
    """A stand-in, with the size that a learned one has, or may have at most."""
    source: int | None = None
    target: int | None = None
    """The most tokens of a training example, once the run is prepared."""


class Family(ABC):
    """Supplies examples, a model, losses and a generator. The loop and the pools own everything else."""

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    """The `model` section of its recipes."""
    fields: ClassVar[Mapping[str, FieldKind]] = {}
    """Optional fields of a record, beside `id`, `source` and `target`."""
    typed_fields: ClassVar[Mapping[str, FieldKind] | None] = None
    """Those of a statement that `generate` is given, if they are others."""
    cites_pages: ClassVar[bool] = False
    """Whether it needs `corpus`. Its fields then include `title`, `references` and `reference_texts`."""
    corpus: Corpus
    """With `cites_pages`, it is set before any method that takes records, rows or a model is called."""
    default_retriever: ClassVar[str | None] = None
    """A recipe that needs no training, to find references for a statement that comes with none."""

    recipe_defaults: ClassVar[Mapping[str, Any]] = {}
    """Defaults of its own for keys outside `model`, laid out as in a recipe."""
    decoding_keys: ClassVar[tuple[str, ...]] = ()
    """Which of `OPTIONAL_DECODING` it supports."""
    cache: Location | None = None
    """A folder that all workers share, for answers that are costly to get again."""
    device, precision = "cpu", "fp32"
    """Where the model will run. Frozen weights can be loaded there at once."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def aim_at(self, device: str, precision: str) -> None:
        self.device, self.precision = device, precision

    def reader(self) -> Reader:
        """How rows become records."""
        from data_pipeline.readers.reader import Reader

        return Reader()

    def references_read(self) -> int:
        """Above 0, its recipes may have a retriever. Records then have `retrieved`: titles, best first."""
        return 0

    def ranked_pages(self) -> int:
        """Above 0, it is a retriever: it generates this many titles, one a line, and drops no record."""
        return 0

    def depends_on_seed(self) -> bool:
        """If `seed` cannot change its model, a study makes one run for all its seeds."""
        return True

    def check_settings(self, decoding: Decoding) -> None:
        """Raise InputError for what the recipe alone shows to be wrong. It must be quick, and load no model."""
        for key in OPTIONAL_DECODING:
            if key not in self.decoding_keys and (value := getattr(decoding, key)) != getattr(Decoding(), key):
                shown = "" if is_dataclass(value) else f"={value}"
                raise InputError(f"eval.{key}{shown}: this family does not support it.")

    def unused_keys(self, decoding: Decoding) -> dict[str, str]:
        """The keys and sections that change nothing with these settings, and why. Setting one is refused."""
        optional = [f"eval.{key}" for key in OPTIONAL_DECODING if key not in self.decoding_keys]
        return dict.fromkeys(optional, "this family does not support it")

    def check_training(self, train: TrainSettings) -> None:  # noqa: B027
        """The same, for what cannot be trained in this way."""

    def check_start(self, theirs: Any) -> None:  # noqa: B027
        """The same, if the weights of `model.init_from`, made with these settings, do not fit."""

    def check_tools(self, records: Records, decoding: Decoding | None, training: bool) -> None:  # noqa: B027
        """Raise InputError if the job needs a checker that is missing. `decoding` is None if it only trains."""

    def check(self, decoding: Decoding, folder: Path | None) -> None:  # noqa: B027
        """Raise InputError for settings that cannot work, and fetch what the model needs. Runs before Ray.

        `folder` holds the model, if it will come from `load_model` and not from `build_model`.
        """

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        """Save the tokenizer of `model.name`. `texts` streams the training data."""
        from data_pipeline.tokenization.tokenizer import learn_tokenizer
        from trainers.modeling.pretrained import save_tokenizer

        if self.settings.name == SCRATCH:
            learn_tokenizer(folder, texts, self.settings.vocabulary)
        else:
            save_tokenizer(self.settings.name, folder, self.settings.revision)

    def reads_base(self) -> bool:
        """Whether a trained model still needs the weights of `model.name`, as an adapter does."""
        return False

    def tokenizer_key(self) -> Any:
        """All that a learned tokenizer depends on, beside the data."""
        return type(self).__qualname__, self.settings.vocabulary

    def example_settings(self) -> Mapping[str, Any]:
        """The settings that `make_examples` reads. Runs that agree on them share prepared data."""
        return asdict(self.settings)

    def example_key(self) -> str:
        from data_pipeline.core.hashing import code_digest, digest, package_digest

        places = []
        for ancestor in type(self).__mro__:
            if issubclass(ancestor, Family) and ancestor is not Family:
                file = Path(inspect.getfile(ancestor))
                places.append(file.parent if sys.modules[ancestor.__module__].__package__ else file)
        pages = self.cites_pages and self.corpus.digest
        code = code_digest(*places), package_digest("trainers", "data_pipeline")
        return digest(type(self).__qualname__, dict(self.example_settings()), pages, code)

    @abstractmethod
    def example_columns(self) -> Mapping[str, pa.DataType]:
        """The Arrow type of each key of `Example.columns`."""

    @abstractmethod
    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example | Dropped]:
        """Examples for each record, or the reason why it has none."""

    @abstractmethod
    def build_model(self, tokenizer: Tokenizer) -> torch.nn.Module:
        """The model before training, in fp32 on the CPU. Torch is seeded."""

    def sketch(self, extent: Extent) -> Sketch:
        """For `plan`: the model with no weights. It is called with the meta device as torch's default."""
        from trainers.modeling.sketch import Sketch

        if self.settings.name != SCRATCH:
            raise InputError(
                f"{type(self).__name__} has no `sketch`, so its model cannot be sized without weights."
            )
        return Sketch(self.build_model(extent.tokenizer))

    def untrained_model(self, tokenizer: Tokenizer, examples: Shards, seed: int) -> torch.nn.Module:
        """What is exported when there are no phases. `examples` are the training rows."""
        return self.build_model(tokenizer)

    def save_model(self, model: torch.nn.Module, folder: Path) -> None:
        from safetensors.torch import save_model

        save_model(model, str(folder / "model.safetensors"))

    def load_model(self, folder: Path, tokenizer: Tokenizer) -> torch.nn.Module:
        from safetensors.torch import load_model

        model = self.build_model(tokenizer)
        load_model(model, folder / "model.safetensors")
        return model

    def start_from(self, folder: Path, tokenizer: Tokenizer) -> torch.nn.Module:
        """The model before training, for `model.init_from`."""
        return self.load_model(folder, tokenizer)

    def checkpoint_activations(self, model: Any) -> None:
        if not getattr(model, "supports_gradient_checkpointing", False):
            raise InputError(f"train.activation_checkpointing=true: {type(model).__name__} does not support it.")
        model.activation_checkpointing_enable({"use_reentrant": False})

    @abstractmethod
    def phases(self) -> list[Phase]:
        """With none, `untrained_model` is exported."""

    def rows_with_loss(self, examples: Shards, positions: Indices) -> Indices:
        """Those of these validation rows that `losses` can take."""
        return positions

    @abstractmethod
    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        """For each wanted loss, how many terms (tokens, say) its sum over these rows has."""

    @abstractmethod
    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        """Each wanted loss, summed and not averaged. Run the same modules whatever the rows, or ZeRO hangs."""

    @abstractmethod
    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[str]: ...

    def answer(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[Row]:
        """What the `generate` command reports of each row: its `prediction`, and whatever else is of use."""
        return [{"prediction": text} for text in self.generate(model, rows, tokenizer, decoding)]

    def target_losses(self, model: Any, rows: list[Row], tokenizer: Tokenizer) -> list[float] | None:
        """Each row's negative log-likelihood over its `target_tokens`, if the family can give a perplexity."""
        return None

    def gives_perplexity(self) -> bool:
        return type(self).target_losses is not Family.target_losses

    def evaluations(self, decoding: Decoding) -> Mapping[str, Mapping[str, Any]]:
        """The ways in which a split is scored: the end of each folder's name, and its changes to `decoding`."""
        return {"": {}}

    def before_generating(self, model: Location, device: str, pool: Mapper) -> None:  # noqa: B027
        """Work that all generating actors would repeat. They get the family as this leaves it."""

    def calls_a_server(self) -> bool:
        """If so, one process generates, so that its limits on requests hold for the whole job."""
        return False

    def estimate(self, model: Location, rows: Iterable[Row], decoding: Decoding) -> str | None:
        """What predicting these rows will cost, if the user should be told first."""
        return None

    def scoring(self, decoding: Decoding) -> Scoring:
        return Scoring()

    def predict(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[list[Row]]:
        """Each row's lines of `predictions.jsonl`: by default, one."""
        lines = [
            {"id": row["id"], "source": row["source"], "prediction": text, "reference": row["reference"]}
            for row, text in zip(rows, self.generate(model, rows, tokenizer, decoding), strict=True)
        ]
        if (losses := self.target_losses(model, rows, tokenizer)) is not None:
            for line, row, loss in zip(lines, rows, losses, strict=True):
                line |= {"nll": loss, "target_tokens": row["target_tokens"]}
        return [[line] for line in lines]

    def suggest(
        self, model: Any, row: Row, steps: list[str], tokenizer: Tokenizer, decoding: Decoding
    ) -> tuple[list[str], bool]:
        """What might follow `steps`, and whether they were cut to fit. `eval.task=next_step` needs it."""
        raise NotImplementedError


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
