"""Submitting a job, and staying with it until the cluster has accepted it, or until it ends."""

import re
import secrets
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from cluster.config.paths import with_absolute_paths
from cluster.config.trees import map_text
from cluster.runtime.hardware import GIB, LARGEST_CARD, Hardware
from cluster.stages import Stage
from cluster.submission import forms
from cluster.submission.bundle import MOST_BYTES, Bundle, refuse_relative_output
from cluster.tools.preview import preview
from cluster.tools.resolving import Resolved, resolve
from data_pipeline.core.config_fields import path_settings
from data_pipeline.core.errors import InputError, printable
from data_pipeline.core.settings import SYNTHETIC
from data_pipeline.core.storage import Location, refuse_secret

STAGES: tuple[Stage, ...] = ("prepare", "train", "evaluate")
COMMANDS = ("run", "search", "study", *STAGES)
WHOLE_BYTES = 16 << 20
"""The most text that is read whole unless the user asks."""


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def job_name(recipe: str) -> str:
    """Fit for Kubernetes, which allows a RayJob 47 characters."""
    words = re.findall(r"[a-z0-9]+", recipe.lower().removesuffix(".yaml"))
    return f"pm-{'-'.join(words)[-30:].strip('-') or 'job'}-{secrets.token_hex(3)}"


def check_models(command: str, resolved: Resolved, hardware: Callable[[], Hardware]) -> None:
    """As the job itself will, while the user is still there to hear it."""
    from cluster.stages.sizing import check_fit

    until: Stage = next((stage for stage in STAGES if stage == command), "evaluate")
    for recipe in {repr((own.model, own.train, own.eval)): own for own in resolved.recipes}.values():
        check_fit(recipe, "train" if command == "search" else until, hardware)


def _without_secret(_: str, text: str) -> str:
    refuse_secret(text)
    return text


@dataclass(frozen=True)
class Order:
    command: str
    recipe: str
    overrides: Sequence[str]
    resolved: Resolved
    name: str

    @classmethod
    def of(cls, words: Sequence[str]) -> "Order":
        """From `[COMMAND] RECIPE [KEY=VALUE]...`. The recipe itself says which command it is for."""
        named = words[0] if words[0] in COMMANDS and len(words) > 1 else None
        recipe, *overrides = words[bool(named) :]
        resolved = resolve(recipe, overrides)
        if named not in (None, resolved.command, *STAGES * (resolved.command == "run")):
            raise InputError(f"{recipe} is a recipe for `{resolved.command}`, and not for `{named}`.")
        map_text(resolved.document, _without_secret)
        return cls(named or resolved.command, recipe, overrides, resolved, job_name(recipe))

    @property
    def labels(self) -> dict[str, str]:
        output = str(Location.of(self.resolved.recipes[0].output))
        return {"command": self.command, "recipe": self.recipe, "output": output}

    def check_data(self, all_rows: bool) -> None:
        """Before the job waits in a queue. A study's variants that have the same data are read once."""
        distinct = {(recipe.family, repr(recipe.data)): recipe for recipe in reversed(self.resolved.recipes)}
        most = None if all_rows else WHOLE_BYTES
        for recipe in distinct.values():
            paths = {getattr(section, name) for _, section, name, _ in path_settings(recipe.data)} - {None}
            for note in preview(recipe, most).unchecked if paths != {SYNTHETIC} else ():
                tell(f"Note: {note}")

    def check_size(self, size: forms.Size, card: str | None, in_our_pods: bool) -> None:
        """For a cluster that is not there yet. The job checks again, with the cards that it gets."""
        settings = self.resolved.recipes[0].cluster
        workers = settings.workers or (size.nodes * size.gpus_per_node if self.resolved.command == "run" else 1)
        hardware = Hardware.named(card or LARGEST_CARD, settings.device, workers or 1, size.gpus_per_node)
        pods = f" A pod has {forms.GIB_PER_GPU} GiB of main memory for each GPU, unless --template gives it more."
        if in_our_pods:
            hardware = replace(hardware, host_bytes=forms.GIB_PER_GPU * GIB)
        # `evaluate` may be of a trained run, which needs no room for training.
        if not card and (settings.device == "cpu" or self.command == "evaluate" or not find_spec("torch")):
            return
        try:
            check_models(self.command, self.resolved, lambda: hardware)
        except InputError as error:
            from cluster.folders.run import RunFolder  # the light install lacks what it imports

            with suppress(InputError):  # this machine may not reach the storage
                if RunFolder(self.resolved.recipes[0].output).is_trained():
                    return
            assumed = f" That is with GPUs of {LARGEST_CARD} GiB, the largest there are. Name yours with --card."
            raise InputError(f"{error}{assumed * (not card)}{pods * in_our_pods}") from error

    def bundle(self, code: Sequence[Path], most_bytes: int = MOST_BYTES) -> bytes:
        refuse_relative_output(self.resolved.recipes[0])
        bundle = Bundle(most_bytes)
        for path in code:
            bundle.add_code(path)
        recipe = bundle.add_recipe(self.resolved)
        for note in bundle.notes:
            tell(f"Note: {note}")
        return bundle.zipped([self.command], recipe)

    def for_slurm(self, size: forms.Size, options: Sequence[str]) -> str:
        for recipe in self.resolved.recipes:
            for key, section, name, kind in path_settings(with_absolute_paths(recipe)):
                path = getattr(section, name) or ""
                if kind != "place" and path.startswith("/") and not Path(path).exists():
                    raise InputError(f"{key}={path}: no such file.")
        return forms.slurm_script(self.name, [self.command, self.recipe, *self.overrides], size, options, tell)
