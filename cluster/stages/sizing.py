"""Whether a model fits its hardware, and in which layout. It reads the model's configuration, and no weights."""

import dataclasses
import itertools
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cluster.config.recipes import family_of
from cluster.config.settings import Recipe
from cluster.runtime.hardware import GIB, GPUS_PER_NODE, Hardware, gib
from cluster.stages import Stage
from data_pipeline.core.errors import InputError
from data_pipeline.prepare.manifest import Manifest
from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer
from trainers.contract.family import Family
from trainers.contract.protocols import DataShape, MetaModel, OtherModels, RecipeKeys, optional
from trainers.contract.settings import TrainSettings
from trainers.modeling.names import SCRATCH

if TYPE_CHECKING:
    from trainers.training.memory import Memory

SHARDING = ("zero_stage", "offload_optimizer", "offload_parameters", "activation_checkpointing")
LAYOUTS = (
    (2, False, False, False),
    (2, False, False, True),
    (3, False, False, False),
    (3, False, False, True),
    (2, True, False, True),
    (3, True, False, True),
    (3, False, True, True),
    (3, True, True, True),
)
"""From the fastest."""
MOST_WORKERS, USUAL_CARD = 4096, "h100"
SURELY_SMALL = 1 << 25
"""Of a model's width squared times its layers. It then has about 400 million parameters at most."""


def sketch(recipe: Recipe, family: Family, manifest: Manifest | None) -> MetaModel:
    """At the lengths of its data, if they are known."""
    import torch

    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        learn_tokenizer(Path(scratch), [], 0)
        shape = DataShape(Tokenizer(Path(scratch)))
    shape.tokenizer.size = (manifest and manifest.get("vocabulary")) or recipe.model.vocabulary
    if lengths := manifest and manifest["splits"]["train"].get("tokens"):
        shape = DataShape(shape.tokenizer, int(lengths["source"]["max"]), int(lengths["target"]["max"]))
    with torch.device("meta"):
        return optional(family, OtherModels).sketch(shape)


@dataclass(frozen=True)
class Fit:
    settings: TrainSettings
    workers: int
    rows: int
    """Of the longest, in one pass: the most that fit, or 1."""
    memory: "Memory"
    fits: bool

    @property
    def offloads(self) -> bool:
        return self.settings.offload_optimizer or self.settings.offload_parameters


class Sizer:
    def __init__(self, recipe: Recipe, hardware: Hardware, manifest: Manifest | None = None) -> None:
        from trainers.training.memory import Footprint

        self.recipe, self.hardware, precision = recipe, hardware, hardware.precision(recipe.train.precision)
        self.family = dataclasses.replace(family_of(recipe), device=hardware.device, precision=precision)
        share = math.ceil(recipe.train.batch_size / hardware.workers)
        self.footprint = Footprint(self.family, sketch(recipe, self.family, manifest), share)

    def fit(self, settings: TrainSettings, workers: int) -> Fit:
        """As the loop does, it takes fewer rows until they fit."""
        from trainers.training.resources.usage import CPU_PASS_BYTES

        is_limited = self.hardware.device == "cuda" or settings.micro_batch_size or settings.micro_batch_tokens
        for rows in range(self.footprint.most_rows(settings, workers), 0, -1):
            memory = self.footprint.of(settings, workers, rows)
            is_small = is_limited or (memory.activations or 0) <= CPU_PASS_BYTES
            if is_small and memory.peak <= self.hardware.usable_bytes:
                break
        fits = memory.peak <= self.hardware.usable_bytes and memory.host <= self.hardware.host_bytes
        return Fit(settings, workers, rows, memory, fits)

    def _layouts(self, workers: int) -> Iterator[TrainSettings]:
        given = self.recipe.train
        # On a CPU, offloading moves nothing.
        for layout in (own for own in LAYOUTS if self.hardware.device == "cuda" or not any(own[1:3])):
            changes: dict[str, Any] = dict(zip(SHARDING, layout, strict=True))
            changes |= {"batch_size": max(given.batch_size, workers), "compile": given.compile and layout[0] < 3}
            with suppress(InputError):
                optional(self.family, RecipeKeys).check_training(settings := dataclasses.replace(given, **changes))
                yield settings

    def fastest(self, workers: int, offloading: bool = True) -> Fit | None:
        for settings in self._layouts(workers):
            state = self.footprint.state(settings, workers)
            if state.on_device <= self.hardware.usable_bytes and (offloading or not state.offloaded):
                with suppress(InputError):  # not every model can recompute its activations
                    if (found := self.fit(settings, workers)).fits:
                        return found
        return None

    def fewest_workers(self, least: int, offloading: bool) -> Fit | None:
        """Their number divides the batch, which grows only if it has to."""
        batch = self.recipe.train.batch_size
        larger = (batch << doublings for doublings in range(1, MOST_WORKERS.bit_length()))
        counts = itertools.chain((count for count in range(1, batch + 1) if batch % count == 0), larger)
        fits = (self.fastest(count, offloading) for count in counts if least <= count <= MOST_WORKERS)
        return next(filter(None, fits), None)

    def keys_for(self, found: Fit) -> str:
        """Those that differ from the recipe's."""
        given = vars(self.recipe.train)
        changes = {f"train.{key}": value for key, value in vars(found.settings).items() if value != given[key]}
        if found.workers != self.hardware.workers:
            changes = {"cluster.workers": found.workers} | changes
        return " ".join(f"{key}={str(value).lower()}" for key, value in changes.items())

    def _in_words(self, found: Fit) -> str:
        hardware, keys = self.hardware, self.keys_for(found)
        host = f", with {gib(found.memory.host)} of main memory for each" * found.offloads
        count = f"{found.workers} GPU{'s' * (found.workers > 1)} of {gib(hardware.device_bytes)}"
        return f"{count}{host}{f': {keys}' * bool(keys)}."

    def _gpus_to_evaluate(self) -> int:
        """So that advice on training does not lead to the next refusal. 1 if more would not help."""
        needed = math.ceil(self.evaluation()[1] / self.hardware.usable_bytes)
        return needed if self._spreads() and needed <= GPUS_PER_NODE else 1

    def advice(self, evaluates: bool = True) -> str:
        """For a recipe that does not fit: the smallest layout that does, and the smallest with no offloading."""
        hardware = self.hardware
        least = max(hardware.workers, self._gpus_to_evaluate() * evaluates)
        here = self.fastest(least) if least == hardware.workers else None
        if here and not here.offloads:
            return f"Set {self.keys_for(here)}."
        if hardware.device == "cpu":
            on_gpus = Sizer(self.recipe, Hardware.named(USUAL_CARD, "cuda", hardware.workers))
            if found := on_gpus.fewest_workers(on_gpus._gpus_to_evaluate(), offloading=False):
                return f"It would fit {on_gpus._in_words(found)}"
        elif smallest := here or self.fewest_workers(least, offloading=True):
            said = f"{'It fits' if here else 'The fewest that would do are'} {self._in_words(smallest)}"
            if smallest.offloads and (faster := self.fewest_workers(smallest.workers + 1, offloading=False)):
                said += f" Offloading is slow. Without it, the fewest are {self._in_words(faster)}"
            return said
        return "No number of GPUs would do. Take larger ones, a smaller model or shorter rows."

    def _spreads(self) -> bool:
        return self.hardware.device == "cuda" and hasattr(self.recipe.eval, "gpus")

    def evaluation(self) -> tuple[str, float, int]:
        """Its precision, the bytes of the weights in that, and the most GPUs that can hold one copy of them."""
        settings, hardware = self.recipe.eval, self.hardware
        precision = hardware.precision(settings.precision)
        most = (getattr(settings, "gpus", None) or hardware.workers_on_a_node) if self._spreads() else 1
        return precision, self.footprint.weight_bytes(precision), most

    def refuse_training(self, evaluates: bool) -> None:
        hardware, state = self.hardware, self.footprint.state(self.recipe.train, self.hardware.workers)
        if state.on_device > hardware.device_bytes:
            need = f"{gib(state.on_device)} on each {hardware.unit}, which has {gib(hardware.device_bytes)}"
        elif state.offloaded > hardware.host_bytes:
            need = f"{gib(state.offloaded)} of main memory for each GPU, which has {gib(hardware.host_bytes)}"
        else:
            return
        raise InputError(
            f"{self._about()} cannot be trained on {hardware}. Its weights, gradients and optimizer take {need}. "
            + self.advice(evaluates)
        )

    def refuse_evaluation(self) -> None:
        hardware, (precision, size, gpus) = self.hardware, self.evaluation()
        if size <= gpus * hardware.device_bytes:
            return
        remedies = [f"give each {hardware.unit} more memory than that"]
        if self._spreads():
            key = "eval.gpus" if getattr(self.recipe.eval, "gpus", None) else "cluster.workers"
            remedies = [f"give it {math.ceil(size / hardware.usable_bytes)} GPUs on one node ({key})"]
        if precision == "fp32" and self.footprint.weight_bytes("bf16") <= gpus * hardware.usable_bytes:
            remedies.insert(0, "set eval.precision=bf16")
        raise InputError(
            f"{self._about()} cannot be evaluated on {hardware}. In {precision} its weights take {gib(size)}, and "
            f"one copy can have {gib(gpus * hardware.device_bytes)}. To go on, {', or '.join(remedies)}."
        )

    def _about(self) -> str:
        return (
            f"model.name={self.recipe.model.name}, with {self.footprint.parameters / 1e9:,.1f} billion parameters,"
        )


def _needs_no_sizing(recipe: Recipe) -> bool:
    """A small model, so that its run starts no later; or one that cannot be sized, and meets the later checks."""
    model = recipe.model
    if model.is_served() or (model.init_from and not model.reads_base()):
        return True
    width, layers = getattr(model, "width", 0), getattr(model, "layers", 0)
    if model.name != SCRATCH:
        if getattr(type(family_of(recipe)), "sketch", OtherModels.sketch) is OtherModels.sketch:
            return True  # the user's own family may mean anything by a name
        from trainers.modeling.pretrained import model_config

        try:
            config = model_config(model.name, model.revision)
        except InputError:
            return True
        if getattr(config, "quantization_config", None):
            return True  # its files hold fewer bits than a sketch knows of
        config = config.get_text_config(decoder=True)
        width, layers = getattr(config, "hidden_size", GIB), getattr(config, "num_hidden_layers", GIB)
    return bool(width**2 * layers <= SURELY_SMALL)


def check_fit(recipe: Recipe, until: Stage, hardware: Callable[[], Hardware]) -> None:
    """Refuses only what is certain: the state alone, with no activation or buffer, is more than there is room for.

    Call it before anything reads the weights, as even the hash of a model's folder does.
    """
    if until == "prepare" or _needs_no_sizing(recipe):
        return
    found = hardware()
    try:
        sizer = Sizer(recipe, found)
    except (InputError, ValueError):  # it is of another kind than its family takes, which a later check tells
        return
    if sizer.family.phases():
        sizer.refuse_training(until == "evaluate")
    if until == "evaluate":
        sizer.refuse_evaluation()
