"""The commits of a recipe's hub models and datasets. A branch moves, so each is looked up once and then kept."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cluster.config.recipes import retriever_recipe
from cluster.config.settings import Recipe
from cluster.folders.folder import Folder
from cluster.folders.run import RunFolder
from data_pipeline.core.errors import InputError
from data_pipeline.core.hub import is_commit, resolve_commit
from data_pipeline.core.mirror import DATASETS, MODELS
from data_pipeline.readers.sources import is_hub_id
from trainers.contract.family import BUILT_IN
from trainers.modeling.names import is_hub_model


@dataclass(frozen=True)
class Repository:
    """A model or dataset on the hub, as a recipe names it."""

    kind: str
    key: str
    name: str
    revision: str | None
    subset: str | None = None

    def commit(self) -> str | None:
        return resolve_commit(self.kind, self.key, self.name, self.revision, self.subset)


def repositories(recipe: Recipe) -> Iterator[tuple[Repository, Any, str]]:
    """Each with the section and the field that hold its revision. Refuses a revision of anything else."""
    model, data = recipe.model, recipe.data
    if is_hub_model(model.name) and not model.is_served():
        yield Repository(MODELS, "model.name", model.name, model.revision), model, "revision"
    elif model.revision:
        raise InputError(f"model.revision={model.revision}: model.name={model.name} is not loaded from the hub.")
    sections: list[tuple[str, Any, str]] = [("data", data, prefix) for prefix in ("", "valid_", "test_")]
    sections += [(f"data.extra_train.{index}", extra, "") for index, extra in enumerate(data.extra_train)]
    for place, section, prefix in sections:
        key, field = f"{place}.{prefix}path", f"{prefix}revision"
        path, revision = getattr(section, f"{prefix}path"), getattr(section, field)
        is_text = getattr(section, f"{prefix}target_path") or (key == "data.path" and data.corpus != "none")
        if path and is_hub_id(path) and not is_text:
            yield Repository(DATASETS, key, path, revision, section.subset), section, field
        elif revision:
            raise InputError(f"{place}.{field}={revision}: {key}={path} is not a dataset on the hub.")


class Revisions:
    """What a run, a search or a study has looked up, from the record of its earlier launches, if it has one."""

    def __init__(self, record: Mapping[str, Any] | None = None) -> None:
        # Nobody knows which commits a record without them read, and today's may be others.
        self.commits: dict[str, str] | None = {} if record is None else record.get("revisions")

    @classmethod
    def of(cls, folder: Folder[Any]) -> "Revisions":
        return cls(folder.record() if folder.exists() else None)

    def pin(self, recipe: Recipe, look_up: bool = True) -> Recipe:
        """The recipe with a commit for each revision. Without `look_up`, only those that are known."""
        recipe = copy.deepcopy(recipe)
        for repository, section, field in repositories(recipe):
            setattr(section, field, self._commit(repository, recipe, look_up) or repository.revision)
        if recipe.retriever.is_own():
            try:
                retriever = retriever_recipe(recipe)
            except InputError:  # a trained run does without that recipe, and any other has been refused
                return recipe
            if commit := self.pin(retriever, look_up).model.revision:
                recipe.retriever.model["revision"] = commit
        return recipe

    def _commit(self, repository: Repository, recipe: Recipe, look_up: bool) -> str | None:
        if self.commits is None or is_commit(repository.revision):
            return None
        is_default = repository.kind == MODELS and not repository.revision
        start = recipe.model.init_from if is_default else None
        entry = f"{repository.kind}/{repository.name}@{repository.revision or start or 'main'}"
        if look_up and entry not in self.commits:
            commit = None
            # Another run's weights may need no hub, and the user's own family may mean anything by a name.
            with suppress(*[InputError] * (is_default and bool(start or recipe.family not in BUILT_IN))):
                theirs = RunFolder(start).recipe().model if start else None
                inherited = theirs.revision if theirs and theirs.name == repository.name else None
                commit = inherited or repository.commit()
            if commit:
                self.commits[entry] = commit
        return self.commits.get(entry)
