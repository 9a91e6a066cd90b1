"""From a recipe with a `study` section to its variants' recipes. Nothing here loads Ray or torch."""

import dataclasses
import itertools
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from omegaconf import OmegaConf

from cluster.config.key_check import refuse_unused
from cluster.config.recipes import (
    EXPERIMENTS,
    Layer,
    as_document,
    build_section,
    checked_recipe,
    default_values,
    experiment_in,
    merged_recipe,
    only_section,
    recipe_layers,
    split_override,
)
from cluster.config.settings import Recipe
from cluster.config.trees import escaped, flatten, is_within, values_of
from cluster.folders.run import differences
from cluster.study.plan import about, slug
from cluster.study.settings import StudySettings, VariantSettings
from data_pipeline.core.documents import Tree
from data_pipeline.core.errors import InputError, suggest
from data_pipeline.core.settings import SPLITS
from evaluators.metrics.registry import DEFAULT_METRICS, METRICS, check_metrics, needing
from evaluators.metrics.specs import metric_name
from evaluators.reports.study.document import RUNS

STUDY = "study"
STUDYS_OWN = ("output", "seed", "cluster")
OTHER_ROWS = "so they would not be scored on the same rows"
SAME_IN_ALL = {
    "eval.limit": OTHER_ROWS,
    **dict.fromkeys(("eval.tokenizer", "eval.corpus", "eval.theory"), "and a comparison scores all in one way"),
    "cluster": "and all runs share one cluster. Set it in the study",
}
SEEDS = range(2**32)


@dataclass
class Study:
    settings: StudySettings
    """With every variant, whatever `only` says."""
    variants: dict[str, Recipe]
    """Those to run, by name."""
    seeds: list[int]
    split: str

    @property
    def shared(self) -> Recipe:
        """For the keys in which the variants agree."""
        return next(iter(self.variants.values()))


def load_study(recipe: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Study:
    name, layers = os.fspath(recipe), recipe_layers(recipe)
    if (kind := experiment_in(layers, overrides)) != STUDY:
        raise InputError(f"{name} has no `study` section. Run it with `proofmill {kind or 'run'}`.")
    settings = _settings(layers, overrides)
    settings.variants = settings.variants or [VariantSettings(name)]
    _check_settings(settings)
    variants = _Merger(layers, overrides, settings).variants()
    _check_variants(variants)
    shared = next(iter(variants.values()))
    split = settings.split or ("test" if "test" in shared.eval.splits else shared.eval.splits[0])
    for variant in variants.values():
        variant.eval.splits = list(dict.fromkeys([*variant.eval.splits, split]))
    seeds = [shared.seed + seed for seed in settings.seeds]
    if outside := [seed for seed in (*settings.seeds, *seeds) if seed not in SEEDS]:
        raise InputError(f"study.seeds: {outside[0]} is not from 0 to {SEEDS[-1]:,}.")
    return Study(settings, variants, seeds, split)


def _settings(layers: Sequence[Layer], overrides: Sequence[str]) -> StudySettings:
    def as_list(override: str) -> str:
        key, text = split_override(override)
        is_bare = key in ("study.seeds", "study.by") and text != "null" and not text.startswith("[")
        return f"{key}=[{text}]" if is_bare else override

    # An interpolation in a variant's `set` is for its recipe to resolve.
    raw = [(origin, escaped(dict(layer))) for origin, layer in layers]
    return build_section(STUDY, StudySettings(), raw, list(map(as_list, overrides)))


def _check_settings(settings: StudySettings) -> None:
    names = [variant.name for variant in settings.variants]
    if not all(map(str.strip, names)):
        raise InputError("study.variants: each needs a `name`.")
    for first, second in itertools.combinations(names, 2):
        if first == second:
            raise InputError(f"study.variants: two are named {first!r}.")
        if slug(first) == slug(second):
            raise InputError(
                f"study.variants: {first!r} and {second!r} would share the folder {RUNS}/{slug(first)}."
            )
    if not settings.seeds:
        raise InputError("study.seeds is empty. Give one or more, as in study.seeds=0,1,2.")
    if repeated := [seed for seed, times in Counter(settings.seeds).items() if times > 1]:
        raise InputError(f"study.seeds has {repeated[0]} twice, and the same run would count as two.")
    if settings.control is not None:
        settings.control = _named(settings.control, names, "study.control")
    settings.only = [_named(given, names, "study.only") for given in settings.only]
    if settings.metrics:
        check_metrics(settings.metrics, "study.metrics")
    if settings.split not in (None, *SPLITS):
        raise InputError(f"study.split: {settings.split!r} is not train, valid or test.")
    for variant in settings.variants:
        with about(variant.name):
            _check_published(variant, settings)
            keys = (key for key, _ in flatten(variant.set))
            if taken := [key for key in keys if is_within(key, (*STUDYS_OWN, *EXPERIMENTS))]:
                raise InputError(f"it sets {taken[0]}, which is the study's to set.")


def _check_published(variant: VariantSettings, settings: StudySettings) -> None:
    if (variant.published or variant.published_strata) and not settings.published.source:
        raise InputError("it has published figures, and study.published.source does not say where they are from.")
    for stratum, figures in variant.published_strata.items():
        if "=" not in stratum or not isinstance(figures, dict):
            raise InputError(f"published_strata.{stratum}: write it as in `level=1: {{overall: 35.4}}`.")
    tables = {f"published_strata.{stratum}": figures for stratum, figures in variant.published_strata.items()}
    for key, figures in ({"published": variant.published} | tables).items():
        for metric, value in figures.items():
            if metric not in map(metric_name, settings.metrics):
                check_metrics([str(metric)], key)
            if type(value) not in (int, float) or not math.isfinite(value * settings.published.scale):
                raise InputError(f"{key}.{metric}={value}: must be a finite number.")


def _named(given: str, names: Sequence[str], key: str) -> str:
    """A variant, by its name or by that of its folder."""
    known = {slug(name): name for name in names} | {name: name for name in names}
    if given not in known:
        raise InputError(f"{key}: there is no variant {given!r}. {suggest(given, known)}")
    return known[given]


class _Merger:
    """A variant is its base recipe, under the study's other keys, under its `set`, under the overrides."""

    def __init__(self, layers: Sequence[Layer], overrides: Sequence[str], settings: StudySettings) -> None:
        self.layers, self.typed, self.settings = layers, overrides, settings
        ordinary, self.overrides = only_section(STUDY, layers, overrides, inside=False)
        first = next((index for index, layer in enumerate(layers) if experiment_in([layer])), len(layers))
        self.extended = ordinary[:first]
        # A base recipe's own folder and seed are those of its single run.
        self.own: list[Layer] = [("", {**layers[0][1], "seed": 0}), *ordinary[first:]]

    def variants(self) -> dict[str, Recipe]:
        stacks = {}
        for variant in self.settings.variants:
            with about(variant.name):
                stacks[variant.name] = [*self._base(variant), *self.own, ("", variant.set)]
        some_retrieve = any(map(_names_retriever, stacks.values()))
        given = {name: (stack, self.overrides) for name, stack in stacks.items()}
        for name, stack in stacks.items():
            if some_retrieve and not _names_retriever(stack):
                # The study's `retriever.*` keys are for the variants that have one.
                others, typed = only_section("retriever", stack[:-1], self.overrides, inside=False)
                given[name] = [*others, stack[-1]], typed
        variants, only = {}, self.settings.only
        for variant in (variant for variant in self.settings.variants if variant.name in only or not only):
            with about(variant.name):
                recipe = variants[variant.name] = checked_recipe(*given[variant.name])
                own = {key for key, _ in flatten(variant.set) if key not in _same_in_all(recipe)}
                own -= {key for key, _ in map(split_override, self.overrides)}
                refuse_unused(recipe, *given[variant.name], self._all(given.values()), own)
        return variants

    def _all(self, stacks: Iterable[tuple[Sequence[Layer], Sequence[str]]]) -> Iterator[Recipe]:
        """Every variant, whatever `only` says, with the metrics that the comparison may score too."""
        for stack in stacks:
            with suppress(InputError):
                recipe = merged_recipe(*stack)
                recipe.eval.metrics += self.settings.metrics or [*DEFAULT_METRICS, *needing("corpus", METRICS)]
                yield recipe

    def _base(self, variant: VariantSettings) -> Sequence[Layer]:
        name, key = variant.recipe or self.settings.recipe, "study.variants" if variant.recipe else "study.recipe"
        if not name:
            return self.extended
        layers = recipe_layers(name, self._beside(key))
        if kind := experiment_in(layers):
            raise InputError(f"its recipe, {name}, has a `{kind}` section, and must be that of a single run.")
        return layers

    def _beside(self, key: str) -> Path:
        """The folder of the file that gives a key, or the working folder for an override."""
        files = [origin.removesuffix(": ") for origin, layer in self.layers if key in dict(flatten(layer))]
        is_typed = any(split_override(override)[0] == key for override in self.typed)
        return Path() if is_typed or not files else Path(files[-1]).parent


def _names_retriever(layers: Sequence[Layer]) -> bool:
    keys = dict(item for _, layer in layers for item in flatten(layer))
    return bool(keys.get("retriever.recipe") or keys.get("retriever.run"))


def _same_in_all(recipe: Recipe) -> dict[str, str]:
    return SAME_IN_ALL | {f"eval.{key}": OTHER_ROWS for key in recipe.eval.task_keys}


def _check_variants(variants: Mapping[str, Recipe]) -> None:
    for (first, a), (second, b) in itertools.combinations(variants.items(), 2):
        both = f"The variants {first!r} and {second!r}"
        # A key that only one's family has counts, in the other, as its default.
        defaults, same = default_values(a) | default_values(b), _same_in_all(a) | _same_in_all(b)
        ours, theirs = defaults | values_of(a), defaults | values_of(b)
        for key in (key for key in ours if ours[key] != theirs.get(key)):
            for section in (section for section in same if is_within(key, [section])):
                raise InputError(f"{both} differ in {key} ({ours[key]}, {theirs[key]}), {same[section]}.")
        if not differences(a, b) and a.eval == b.eval:
            raise InputError(
                f"{both} come to the same recipe. The study's own keys outrank a variant's `recipe`, "
                "and overrides outrank its `set` too."
            )


def resolved(study: Study) -> Tree:
    """A recipe of the same study, in which each variant sets every key."""
    recipes = {name: as_document(recipe) for name, recipe in study.variants.items()}
    section = dataclasses.asdict(dataclasses.replace(study.settings, recipe=None, only=[], split=study.split))
    section["control"] = section["control"] if section["control"] in recipes else None
    section["variants"] = [
        variant | {"recipe": None, "set": {key: value for key, value in own.items() if key not in STUDYS_OWN}}
        for variant in section["variants"]
        if (own := recipes.get(variant["name"]))
    ]
    return {key: dataclasses.asdict(study.shared)[key] for key in STUDYS_OWN} | {STUDY: section}


def study_yaml(study: Study) -> str:
    document = resolved(study)
    for variant in document[STUDY]["variants"]:
        variant["set"] = escaped(variant["set"])
    return OmegaConf.to_yaml(document | {key: escaped(document[key]) for key in STUDYS_OWN})
