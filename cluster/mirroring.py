"""`proofmill fetch`: all that a recipe would download, put where nodes with no internet can read it."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cluster.console import Screen
from cluster.recipes import retriever_recipe
from cluster.resolving import Resolved
from cluster.settings import Recipe
from data_pipeline.errors import InputError, first_line
from data_pipeline.mirror import DATASETS, MODELS, WORDNET, entry, marker
from data_pipeline.sources import is_hub_id, load_dataset
from data_pipeline.storage import Location
from evaluators.metrics.meteor import WORDNET_VERSION, find_wordnet
from trainers.pretrained import copy_model
from trainers.settings import SCRATCH

Need = tuple[str, str, str | None]
"""A kind, a name and a subset."""


def _is_hub_model(name: str) -> bool:
    return name != SCRATCH and "://" not in name and not name.startswith("/") and not Path(name).exists()


def _needs_of(recipe: Recipe) -> Iterator[Need]:
    if _is_hub_model(recipe.model.name) and not getattr(recipe.model, "endpoint", None):
        yield MODELS, recipe.model.name, None
    data = recipe.data
    sources = [(path, data.subset) for path in (data.path, data.valid_path, data.test_path)]
    for path, subset in [*sources, *((extra.path, extra.subset) for extra in data.extra_train)]:
        if path and is_hub_id(path):
            yield DATASETS, path, subset
    if "meteor" in recipe.eval.metrics:
        yield WORDNET, WORDNET_VERSION, None
    if recipe.retriever.recipe and not recipe.retriever.run:
        yield from _needs_of(retriever_recipe(recipe))


def needs(resolved: Resolved) -> list[Need]:
    found = [need for recipe in resolved.recipes for need in _needs_of(recipe)]
    for key, dimension in resolved.document.get("search", {}).get("space", {}).items():
        if key.endswith("model.name"):
            found += [(MODELS, name, None) for name in filter(_is_hub_model, dimension.get("choice", []))]
    if "meteor" in resolved.document.get("study", {}).get("metrics", []):
        found.append((WORDNET, WORDNET_VERSION, None))
    return list(dict.fromkeys(found))


def _copy_dataset(name: str, subset: str | None, folder: Path) -> None:
    try:
        load_dataset(name, subset).save_to_disk(folder)
    except Exception as error:
        raise InputError(f"`datasets` cannot load {name}: {first_line(error)}") from error


def _copy_wordnet(folder: Path) -> None:
    import nltk

    try:
        found = Location.of(find_wordnet(None)).fetch()
    except InputError:
        if not nltk.download("wordnet", quiet=True):
            raise
        found = Path(find_wordnet(None))
    if found.is_dir():
        shutil.copytree(found, folder, dirs_exist_ok=True)
    else:
        shutil.copyfile(found, folder / "wordnet.zip")


def fill_mirror(resolved: Resolved, mirror: Location) -> dict[str, Any]:
    copiers: dict[str, Callable[[str, str | None, Path], None]] = {
        MODELS: lambda name, _, folder: copy_model(name, folder),
        DATASETS: _copy_dataset,
        WORDNET: lambda name, _, folder: _copy_wordnet(folder),
    }
    try:
        mirror.make_folder()
    except OSError as error:
        raise InputError(f"The mirror {mirror} cannot be made: {first_line(error)}") from error
    held = []
    with Screen() as screen:
        for kind, name, subset in needs(resolved):
            if is_new := not marker(folder := entry(mirror, kind, name, subset)).exists():
                with screen.bar(f"Fetching {name}"), tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
                    copiers[kind](name, subset, Path(scratch))
                    folder.remove()
                    folder.upload(Path(scratch))
                marker(folder).write_text("")
            held.append({"kind": kind, "name": name, "subset": subset, "folder": str(folder), "new": is_new})
    return {"mirror": str(mirror), "entries": held}
