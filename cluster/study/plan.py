"""Which runs variants and seeds come to, and which of them share a retriever or a training."""

import copy
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from cluster.config.paths import cache_of, with_absolute_paths
from cluster.config.recipes import retriever_recipe
from cluster.config.settings import Recipe
from cluster.folders.run import RunFolder, differences
from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from evaluators.reports.study.document import RUNS

RETRIEVERS = "retrievers"
SLUG_CHARACTERS = 60


@dataclass(eq=False)
class Run:
    variant: str
    recipe: Recipe
    retriever: "Run | None" = None
    model_from: "Run | None" = None
    """A run that differs only in `eval.*`, whose model this one takes."""

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.recipe.output)

    @property
    def label(self) -> str:
        return f"{self.variant}, seed {self.recipe.seed}"

    @property
    def source(self) -> "Run | None":
        """The run that must have its model before this one can start."""
        return self.model_from or self.retriever


@contextmanager
def about(variant: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Variant {variant!r}: {error}") from error


def slug(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name.lower())[:SLUG_CHARACTERS].strip("-.") or "variant"


def _begun_runs(homes: Iterable[Location]) -> Iterator[RunFolder]:
    runs = (RunFolder(str(run)) for home in homes if home.is_folder() for run in home.children())
    return (run for run in runs if run.exists())


def _depends_on_seed(recipe: Recipe) -> bool:
    stages = [recipe, retriever_recipe(recipe)] if recipe.retriever.is_own() else [recipe]
    return any(stage.model.depends_on_seed() for stage in stages)


class Plan:
    """Where there is a choice it follows what `output` holds, so that adding a variant moves no earlier run."""

    def __init__(self, variants: Mapping[str, Recipe], seeds: Sequence[int], output: Location) -> None:
        self.output = output
        self.retrievers: dict[str, Run] = {}
        """By their output."""
        begun = _begun_runs((output / RETRIEVERS).children())
        self._retriever_homes = {run.root.parent.name: run.recipe() for run in begun}
        self.by_variant: dict[str, list[Run]] = {}
        for name, given in variants.items():
            recipe = self._as_begun(name, given)
            self.by_variant[name] = [
                self._run(name, recipe, seed) for seed in (seeds if _depends_on_seed(recipe) else [0])
            ]
        # Seed by seed, so that each variant soon has a run.
        turns = itertools.zip_longest(*self.by_variant.values())
        self.runs: list[Run] = [run for turn in turns for run in turn if run]
        self._share_training()

    def folders(self) -> dict[str, list[str]]:
        return {name: [run.recipe.output for run in runs] for name, runs in self.by_variant.items()}

    def _as_begun(self, variant: str, recipe: Recipe) -> Recipe:
        """In a study of an earlier release, a new seed or variant gets the rows that the other runs have."""
        homes = sorted((self.output / RUNS).children(), key=lambda home: home.name != slug(variant))
        first = next(_begun_runs(homes), None)
        return first.followed_by(recipe) if first else recipe

    def _run(self, variant: str, recipe: Recipe, seed: int) -> Run:
        own = dataclasses.replace(recipe, seed=seed)
        run = Run(variant, self._placed(own, RUNS, slug(variant)))
        if own.retriever.is_own():
            run.retriever = self._retriever_of(own)
            run.recipe.retriever.run = run.retriever.recipe.output
        return run

    def _placed(self, recipe: Recipe, kind: str, home: str) -> Recipe:
        name = f"{home}/seed-{recipe.seed}"
        placed = with_absolute_paths(dataclasses.replace(recipe, output=str(self.output)))
        placed.cluster.cache = str(cache_of(placed))
        placed.output = str(self.output / kind / name)
        placed.wandb.group = placed.wandb.group or self.output.name
        placed.wandb.name = "/".join(filter(None, [placed.wandb.name, name]))
        return placed

    def _retriever_of(self, reader: Recipe) -> Run:
        recipe, homes = with_absolute_paths(retriever_recipe(reader)), self._retriever_homes
        if not recipe.model.depends_on_seed():
            recipe.seed = 0
        alike = (name for name, known in homes.items() if differences(known, recipe).keys() <= {"seed"})
        names = itertools.chain(["retriever"], (f"retriever-{number}" for number in itertools.count(2)))
        home = next(itertools.chain(alike, (name for name in names if name not in homes)))
        homes[home] = copy.deepcopy(recipe)
        run = Run(f"The {home}", self._placed(recipe, RETRIEVERS, home))
        return self.retrievers.setdefault(run.recipe.output, run)

    def _share_training(self) -> None:
        trainers: list[Run] = []
        for run in sorted(self.runs, key=lambda run: (not run.folder.is_trained(), not run.folder.exists())):
            alike = (other for other in trainers if other.recipe.seed == run.recipe.seed)
            run.model_from = next((other for other in alike if not differences(other.recipe, run.recipe)), None)
            if not run.model_from:
                trainers.append(run)
