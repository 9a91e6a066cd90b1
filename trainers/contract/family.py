"""What every family of models supplies. `protocols.py` has what only some do."""

from __future__ import annotations

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from data_pipeline.core.errors import InputError, suggest
from data_pipeline.core.user_code import CodeName
from trainers.contract import settings as sections
from trainers.contract.lazy import lazy_modules
from trainers.contract.phase import Phase, Step
from trainers.contract.protocols import Perplexity

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.core import hashing
    from data_pipeline.core.documents import Tree
    from data_pipeline.core.example import Dropped, Example, FieldKind, Record, Row
    from data_pipeline.core.storage import Location
    from data_pipeline.prepare.corpus import Corpus
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from trainers.modeling import tensor_files
else:
    hashing, tensor_files = lazy_modules(__package__, "data_pipeline.core.hashing", "..modeling.tensor_files")

BUILT_IN = {
    "lm": "trainers.lm:Lm",
    "grounded": "trainers.grounded:Grounded",
    "retriever": "trainers.grounded:Retriever",
    "firma": "trainers.firma:Firma",
    "translation": "trainers.translation:Translation",
}


@dataclass(frozen=True, eq=False, repr=False)
class Family(ABC):
    """Supplies examples, a model, losses and a generator. The loop and the pools own everything else.

    A stage that has more to give it, as a worker has its device, makes another with `dataclasses.replace`.
    """

    settings: Any
    _: KW_ONLY
    corpus: Corpus = None  # type: ignore[assignment]
    """With `cites_pages`, it is there wherever records, rows or a model are."""
    cache: Location | None = None
    """A folder that all workers share, for answers that are costly to get again."""
    device: str = "cpu"
    precision: str = "fp32"
    """Where the model will run. Frozen weights can be loaded there at once."""
    other_devices: tuple[str, ...] = ()
    """In generating, more GPUs for the weights, if its `choose_engine` asked for them."""
    trained: Location | None = None
    """In generating, where the model is stored."""

    Settings: ClassVar[type[sections.ModelSettings]] = sections.ModelSettings
    """The `model` section of its recipes."""
    Decoding: ClassVar[type[sections.Decoding]] = sections.Decoding
    """The keys of `eval` that say how it generates."""
    decoding_keys: ClassVar[tuple[str, ...]] = ()
    """More of those, which it takes from the built-in families as they are."""
    recipe_defaults: ClassVar[Tree] = {}
    """Its own defaults for shared keys, laid out as in a recipe."""
    fields: ClassVar[Mapping[str, FieldKind]] = {}
    """Optional fields of a record, beside `id`, `source` and `target`."""
    typed_fields: ClassVar[Mapping[str, FieldKind] | None] = None
    """Those of a statement that `generate` is given, if they are others."""
    cites_pages: ClassVar[bool] = False
    """Whether it needs `corpus`. Its fields then include `title`, `references` and `reference_texts`."""
    default_retriever: ClassVar[str | None] = None
    """A recipe that needs no training, to find references for a statement that comes with none."""

    def check_settings(self, decoding: Any) -> None:  # noqa: B027
        """Raise InputError for what the recipe alone shows to be wrong. It must be quick, and load no model."""

    @abstractmethod
    def example_columns(self) -> Mapping[str, pa.DataType]:
        """The Arrow type of each key of `Example.columns`."""

    @abstractmethod
    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example | Dropped]:
        """Examples for each record, or the reason why it has none."""

    def example_key(self) -> str:
        """A hash of the settings, pages and code that make the examples. Runs that agree on it share them."""
        places = []
        for ancestor in type(self).__mro__:
            if issubclass(ancestor, Family) and ancestor is not Family:
                file = Path(inspect.getfile(ancestor))
                places.append(file.parent if sys.modules[ancestor.__module__].__package__ else file)
        pages = self.cites_pages and self.corpus.digest
        code = hashing.code_digest(*places), hashing.package_digest("trainers", "data_pipeline")
        return hashing.digest(type(self).__qualname__, self.settings.for_examples(), pages, code)

    @abstractmethod
    def build_model(self, tokenizer: Tokenizer) -> torch.nn.Module:
        """The model before training, in fp32 on the CPU. Torch is seeded."""

    def save_model(self, model: Any, folder: Path) -> None:
        tensor_files.save_model(model, folder)

    def load_model(self, folder: Path, tokenizer: Tokenizer) -> torch.nn.Module:
        tensor_files.load_model(model := self.build_model(tokenizer), folder)
        return model

    @abstractmethod
    def phases(self) -> list[Phase]:
        """With none, the model is exported untrained."""

    @abstractmethod
    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        """For each wanted loss, how many terms (tokens, say) its sum over these rows has."""

    @abstractmethod
    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        """Each wanted loss, summed and not averaged. Run the same modules whatever the rows, or ZeRO hangs."""

    @abstractmethod
    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Any) -> Sequence[str | Row]:
        """Each row's text, or a mapping of that, as `prediction`, and whatever else is of use."""

    def predict(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Any) -> list[list[Row]]:
        """Each row's lines of `predictions.jsonl`: by default, one."""
        lines = [
            {"id": row["id"], "source": row["source"], **as_answer(written), "reference": row["reference"]}
            for row, written in zip(rows, self.generate(model, rows, tokenizer, decoding), strict=True)
        ]
        if isinstance(self, Perplexity) and (losses := self.target_losses(model, rows, tokenizer)) is not None:
            for line, row, loss in zip(lines, rows, losses, strict=True):
                line |= {"nll": loss, "target_tokens": row["target_tokens"]}
        return [[line] for line in lines]


def as_answer(written: str | Row) -> Row:
    return {"prediction": written} if isinstance(written, str) else written


def find_family(name: str) -> type[Family]:
    """A built-in family, or the user's own."""
    if not (code := CodeName.parse(BUILT_IN.get(name, name))):
        own = "Name your own as FILE.py:Class or package.module:Class."
        raise InputError(f"family={name}: unknown. {suggest(name, BUILT_IN)} {own}")
    if not (inspect.isclass(found := code.load("family=")) and issubclass(found, Family)):
        raise InputError(f"family={name} is not a subclass of trainers.Family.")
    if inspect.isabstract(found):
        raise InputError(f"family={name} lacks the methods {', '.join(sorted(found.__abstractmethods__))}.")
    try:
        inspect.signature(found).bind(
            None, **dict.fromkeys(inspect.signature(Family).parameters.keys() - {"settings"})
        )
    except TypeError as error:
        raise InputError(
            f"family={name}: its __init__ must take (settings, **given), and pass both on."
        ) from error
    return found
