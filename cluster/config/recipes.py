"""Finding and merging recipes. Nothing here loads Ray or torch."""

import copy
import dataclasses
import functools
import os
import pickle
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    GrammarParseError,
    InterpolationKeyError,
    OmegaConfBaseException,
)

from cluster.config.checks import check_recipe
from cluster.config.installation import shipped_folder
from cluster.config.migration import migrated_if_whole
from cluster.config.settings import Recipe, eval_settings
from cluster.config.trees import escaped, flatten, is_within, map_text, values_of
from cluster.config.unused_keys import unused_by_all, why_unused
from data_pipeline.core.config_fields import check_bounds
from data_pipeline.core.documents import Tree
from data_pipeline.core.errors import InputError, first_line, suggest
from data_pipeline.readers.charsets import decoded
from evaluators.metrics.specs import with_file
from trainers.contract.family import BUILT_IN as FAMILIES
from trainers.contract.family import Family, find_family
from trainers.contract.protocols import Evaluated, RecipeKeys, Retrieval, Tuning, optional

MAX_RECIPE_BYTES = 1 << 20
RETRIEVER = "retriever"
EXPERIMENTS = ("search", "study")
"""Sections that make a recipe one of many runs. Each has the command of its name."""
UNUSED = "unused"
"""In a resolved recipe, the values that it has inherited and has no use for. Loading it does not refuse those."""
CODE_KEYS = (".family", ".metrics", ".objective", ".confirm_metric")
"""The ends of the keys that can name a user's own code, as `FILE.py:NAME`."""

Layer = tuple[str, Tree]
"""The origin that a message names, and settings."""
Section = TypeVar("Section")

BUILT_IN = shipped_folder("configs")


@functools.cache
def built_in_recipes() -> dict[str, Path]:
    return {
        file.relative_to(BUILT_IN).with_suffix("").as_posix(): file for file in sorted(BUILT_IN.rglob("*.yaml"))
    }


def describe(file: Path) -> str:
    return str(yaml.safe_load(file.read_bytes()).get("description", ""))


def recipe_layers(recipe: str | os.PathLike[str], beside: Path = Path()) -> list[Layer]:
    """The default `output`, the recipes that this one extends, and itself."""
    name = os.fspath(recipe)
    file = _find(name, beside)
    stem = name if name in built_in_recipes() else file.stem
    return [("", {"output": f"runs/{stem.replace('/', '-')}"}), *_layers(file, (), set())]


def experiment_in(layers: Sequence[Layer], overrides: Sequence[str] = ()) -> str | None:
    keys = [*overrides, *(str(key) for _, layer in layers for key in layer)]
    named = {key.partition("=")[0].partition(".")[0] for key in keys}
    if named >= set(EXPERIMENTS):
        raise InputError("A recipe can have a `search` section or a `study` section, and this one has both.")
    return next((kind for kind in EXPERIMENTS if kind in named), None)


def only_section(
    name: str, layers: Sequence[Layer], overrides: Sequence[str], inside: bool = True
) -> tuple[list[Layer], list[str]]:
    """The layers and overrides cut down to one section, or with `inside` false to all that is outside it."""

    def is_kept(key: str) -> bool:
        return is_within(key, [name]) == inside

    cut = [(origin, {key: value for key, value in flatten(layer) if is_kept(key)}) for origin, layer in layers]
    return cut, [override for override in overrides if is_kept(override.partition("=")[0])]


def build_section(name: str, default: Section, layers: Sequence[Layer], overrides: Sequence[str]) -> Section:
    """One top-level section that is no part of a `Recipe`, from its dataclass's defaults."""
    holder = dataclasses.make_dataclass("Holder", [(name, type(default))])
    merged = _merge(OmegaConf.structured(holder(default)), *only_section(name, layers, overrides))
    check_bounds(section := getattr(merged, name), f"{name}.")
    return cast("Section", section)


def checked_recipe(layers: Sequence[Layer], overrides: Sequence[str]) -> Recipe:
    """`build_recipe`, and the checks that only a recipe about to run needs."""
    loaded = build_recipe(layers, overrides)
    loaded.train.check_workers(loaded.cluster.workers or 1)
    if loaded.retriever.is_own():
        retriever_recipe(loaded)
    return loaded


def retriever_layers(recipe: Recipe) -> list[Layer]:
    choice = recipe.retriever
    shared = {key: dataclasses.asdict(getattr(recipe, key)) for key in ("data", "cluster", "wandb")}
    own = {
        "output": f"{recipe.output}/{RETRIEVER}",
        "seed": recipe.seed,
        "model": choice.model,
        "train": choice.train,
    }
    files = _layers(_find(str(choice.recipe), Path()), (), set())
    return [*((origin, {**layer, "data": None}) for origin, layer in files), ("", escaped(shared | own))]


def retriever_recipe(recipe: Recipe) -> Recipe:
    """The recipe of the retriever that a run trains for itself: on the same data and cluster, in `retriever/`."""
    choice = recipe.retriever
    try:
        built = build_recipe(retriever_layers(recipe), ())
        built.train.check_workers(built.cluster.workers or 1)
    except InputError as error:
        raise InputError(
            f"retriever.recipe={choice.recipe}, with retriever.model and retriever.train: {error}"
        ) from error
    check_retriever(recipe, built, f"retriever.recipe={choice.recipe}")
    return built


def check_retriever(recipe: Recipe, retriever: Recipe, name: str) -> None:
    listed = optional(family_of(retriever), Retrieval).ranked_pages()
    wanted = optional(family_of(recipe), Retrieval).references_read()
    if not listed:
        raise InputError(f"{name} is of the family {retriever.family}, which does not retrieve.")
    if wanted > listed:
        raise InputError(f"{name} lists {listed} pages, and the model reads {wanted}.")


def _find(name: str, beside: Path) -> Path:
    known = built_in_recipes()
    if name in known:
        return known[name]
    if "://" in name:
        from data_pipeline.core.storage import Location

        if (remote := Location.of(name)).exists():
            return remote.fetch()
    if (file := beside / os.path.expanduser(name)).is_file():  # noqa: PTH111 - pathlib raises on an unknown user
        return file.resolve()
    hint = "" if name.lower().endswith((".yaml", ".yml")) else f" {suggest(name, known)}"
    raise InputError(f"{name}: no such recipe or file.{hint}")


def _layers(file: Path, descendants: tuple[Path, ...], laid: set[Path]) -> list[Layer]:
    """A recipe that is reached twice counts the first time."""
    if file in descendants:
        raise InputError(f"{file}: `extends` leads back to this file.")
    if file in laid:
        return []
    laid.add(file)
    if file.stat().st_size > MAX_RECIPE_BYTES:
        raise InputError(f"{file} is too large for a recipe (over {MAX_RECIPE_BYTES:,} bytes).")
    try:
        with file.open("rb") as stream:
            content = OmegaConf.to_container(OmegaConf.create("".join(decoded(stream, str(file)))))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{file}{line}: not valid YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError, OSError, RecursionError, AssertionError, OmegaConfBaseException) as error:
        raise InputError(f"{file} is not a YAML recipe: {first_line(error)}") from error
    if not (content and isinstance(content, dict)):
        raise InputError(f"{file} must hold keys and values, as in `extends: grounded/fid-gold`.")
    content.pop("description", None)
    named = content.pop("extends", None) or []
    parents = [_find(str(name), file.parent) for name in (named if isinstance(named, list) else [named])]
    inherited = [layer for parent in parents for layer in _layers(parent, (*descendants, file), laid)]
    return [*inherited, (f"{file}: ", migrated_if_whole(_with_absolute_code(content, file.parent)))]


def _with_absolute_code(value: Any, folder: Path, key: str = "") -> Any:
    """A file of code is relative to the recipe that names it, or in an override to the working folder."""

    def absolute(file: str) -> str:
        if "://" in file or "${" in file:
            return file
        return str(escaped(os.path.abspath(folder / os.path.expanduser(file))))  # noqa: PTH100, PTH111

    return map_text(
        value, lambda at, text: with_file(text, absolute) if at.endswith(CODE_KEYS) else text, key and f".{key}"
    )


def split_override(override: str) -> tuple[str, str]:
    key, equals, text = override.partition("=")
    if not (equals and key):
        raise InputError(f"{override!r} is not an override. Write key=value, as in train.max_steps=100.")
    return key, text


def _override_value(key: str, text: str, config: DictConfig) -> Any:
    """Text keys take the text as typed: `output=007` is no number, and a path may hold `#` or `: `."""
    owner, _, name = key.rpartition(".")
    section = OmegaConf.select(config, owner, throw_on_resolution_failure=False) if owner else config
    schema = OmegaConf.get_type(section) if isinstance(section, DictConfig) else None
    fields = dataclasses.fields(schema) if dataclasses.is_dataclass(schema) else ()
    kind = next((field.type for field in fields if field.name == name), None)
    if text != "null" and ((schema is dict and key.startswith("data.")) or kind in (str, str | None)):
        return text
    if kind == list[str] and not text.startswith("["):
        return [item.strip() for item in text.split(",") if item.strip()]
    return override_as_yaml(key, text)


def override_as_yaml(key: str, text: str) -> Any:
    try:
        return cast(Tree, OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"])))["value"]
    except yaml.YAMLError as error:
        raise InputError(f"{key}={text}: the value is not valid YAML.") from error


def build_recipe(layers: Sequence[Layer], overrides: Sequence[str]) -> Recipe:
    check_recipe(recipe := merged_recipe(layers, overrides), family_of(recipe))
    return recipe


def merged_recipe(layers: Sequence[Layer], overrides: Sequence[str]) -> Recipe:
    """Layers of settings, then overrides."""
    given = [*(item for _, layer in layers for item in layer.items()), *map(split_override, overrides)]
    family = find_family(str(dict(given).get("family", Recipe.family)))
    settings, _ = only_section(UNUSED, layers, (), inside=False)
    surroundings = hash((Path.cwd(), *os.environ.items()))  # which paths and `${oc.env:NAME}` follow
    return copy.deepcopy(_merged_once(family, pickle.dumps((settings, overrides)), surroundings))


@functools.lru_cache(maxsize=64)
def _merged_once(family: type[Family], given: bytes, surroundings: int) -> Recipe:
    """OmegaConf is slow, and a job asks for the same recipe many times."""
    layers, overrides = pickle.loads(given)
    return cast(Recipe, _merge(copy.deepcopy(_schema(family)), [("", family.recipe_defaults), *layers], overrides))


@functools.cache
def _schema(family: type[Family]) -> DictConfig:
    """A copy of it takes a seventh of the time of a new one."""
    return cast(DictConfig, OmegaConf.structured(_default_recipe(family)))


@functools.cache
def _keys_of_families() -> dict[str, dict[str, object]]:
    """For each key of a built-in family, its default in each that has it."""
    found: dict[str, dict[str, object]] = {}
    for name in FAMILIES:
        for key, default in values_of(_default_recipe(find_family(name))).items():
            found.setdefault(key, {})[name] = default
    return found


def _default_recipe(family: type[Family]) -> Recipe:
    return Recipe(model=family.Settings(), eval=eval_settings(family))


def _is_idle(key: str, value: Any, known: Collection[str]) -> bool:
    """Another family's `eval` key at its default asks for nothing. Recipes stored by 0.1.0 hold them all."""
    return key not in known and key.startswith("eval.") and value in _keys_of_families().get(key, {}).values()


def without_foreign_keys(stored: Tree) -> Tree:
    """Earlier releases stored every family's `eval` keys in each run, and let any of them be set."""
    known = values_of(_default_recipe(find_family(str(stored.get("family", Recipe.family)))))
    foreign = {key for key in _keys_of_families() if key.startswith("eval.") and key not in known}
    return {key: value for key, value in flatten(stored) if key not in foreign}


def _merge(config: DictConfig, layers: Sequence[Layer], overrides: Sequence[str]) -> Any:
    assignments = [(origin, key, value) for origin, layer in layers for key, value in flatten(layer)]
    typed = [split_override(override) for override in overrides]
    known = [key for key, _ in flatten(cast(Tree, OmegaConf.to_container(config)))]
    origin = key = ""
    try:
        for origin, key, value in assignments:  # noqa: B007
            if not _is_idle(key, value, known):
                _assign(config, key, value)
        origin = ""
        for key, text in typed:
            if not _is_idle(key, value := _override_value(key, text, config), known):
                _assign(config, key, _with_absolute_code(value, Path(), key))
        key = ""
        return OmegaConf.to_object(config)
    except (ConfigAttributeError, ConfigKeyError) as error:
        unknown = key if key not in known else f"{key}.{error.key}"
        within = (found for name, found in _keys_of_families().items() if f"{name}.".startswith(f"{unknown}."))
        if unknown not in known and (owners := next(within, None)):
            owner = f"the family {' or '.join(owners)}"
            raise InputError(
                f"{origin}{unknown} is a key of {owner}, and this recipe's does not have it."
            ) from error
        raise InputError(f"{origin}Unknown key {unknown}. {nearest_key(unknown, known)}") from error
    except (OmegaConfBaseException, ValueError, TypeError) as error:
        told = f"{origin}{key or getattr(error, 'full_key', '')}: {first_line(error)}"
        if isinstance(error, GrammarParseError | InterpolationKeyError):
            told += ". In a recipe, ${...} stands for another key. For the text itself, write \\${."
        raise InputError(told) from error


def _assign(config: DictConfig, key: str, value: Any) -> None:
    sections = ("data", "model", "retriever", "train", "eval", "cluster", "wandb", *EXPERIMENTS)
    if key in sections and not isinstance(value, dict):
        if value is None:
            return  # a heading with all its lines commented out
        raise ValueError(f"this is a section. Set one of its keys, as in {key}.KEY=VALUE.")
    OmegaConf.update(config, key, value, merge=isinstance(value, dict | list))


def nearest_key(key: str, known: Sequence[str]) -> str:
    same_name = [candidate for candidate in known if candidate.rpartition(".")[2] == key.rpartition(".")[2]]
    return suggest(key, same_name or known)


def family_of(recipe: Recipe) -> Family:
    return find_family(recipe.family)(recipe.model)


def scored_metrics(recipe: Recipe) -> list[str]:
    """Every metric in the scores of its run."""
    return recipe.eval.scored(optional(family_of(recipe), Evaluated).scoring(recipe.eval))


def default_values(recipe: Recipe) -> Tree:
    """Of a recipe of the same family that sets nothing."""
    family = find_family(recipe.family)
    return values_of(_default_recipe(family)) | dict(flatten(family.recipe_defaults))


def unused_in(recipe: Recipe) -> dict[str, str]:
    """The keys and sections that change nothing, with why. Those that change its retriever's recipe count too."""
    family, choice = family_of(recipe), recipe.retriever
    unused = {**unused_by_all(recipe, family), **optional(family, RecipeKeys).unused_keys(recipe.eval)}
    unused |= optional(family, Tuning).overruled_keys(recipe.train)
    if (choice.model or choice.train) and not choice.run:
        with suppress(InputError):  # a trained run outlives the file of its retriever's recipe
            theirs = unused_in(retriever_recipe(recipe)).items()
            unused |= {f"{RETRIEVER}.{key}": why for key, why in theirs}
    return unused


def as_document(recipe: Recipe) -> Tree:
    """Every key, so that it is a recipe which extends nothing."""
    document, defaults, unused = dataclasses.asdict(recipe), default_values(recipe), unused_in(recipe)
    listed = {
        key: value for key, value in flatten(document) if why_unused(key, unused) and value != defaults.get(key)
    }
    return document | ({UNUSED: listed} if listed else {})


def to_yaml(recipe: Recipe | Tree) -> str:
    return OmegaConf.to_yaml(escaped(recipe if isinstance(recipe, dict) else as_document(recipe)))
