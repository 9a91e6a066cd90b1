"""The Hugging Face hub: the commit that a branch or tag stands for, and why a request failed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from data_pipeline.core.errors import InputError, StorageError, causes, first_line
from data_pipeline.core.mirror import DATASETS, MODELS, VARIABLE, mirrored, mirrored_commit

NOUNS = {MODELS: "model", DATASETS: "dataset"}


def is_commit(revision: object) -> bool:
    return isinstance(revision, str) and bool(re.fullmatch(r"[0-9a-f]{40}", revision))


def resolve_commit(kind: str, key: str, name: str, revision: str | None, subset: str | None = None) -> str | None:
    """The mirror answers first, then the hub, then the cache. None for a mirror that holds no commits."""
    if is_commit(revision):
        return revision
    if copy := mirrored(kind, name, subset, revision):
        return mirrored_commit(copy)
    from huggingface_hub import resolve_revision

    resolve = partial(resolve_revision, name, repo_type=NOUNS[kind], revision=revision)
    try:
        return resolve(local_files_only=False).resolved
    except Exception as error:
        # The cache also serves when the hub refuses, as it does for a gated model once the token is gone.
        with suppress(Exception):
            return resolve(local_files_only=True).resolved
        if kind == DATASETS and not revision and (copies := list(cached_datasets(name))):
            return max(copies, key=lambda copy: copy.stat().st_mtime).name
        unexplained = InputError(f"{key}={name} cannot be loaded: {first_line(error)}")
        raise hub_failure(error, kind, key, name, revision) or unexplained from error


def cached_datasets(name: str) -> Iterator[Path]:
    """The folders in which `datasets` keeps a hub dataset's rows. Each is named after its commit."""
    from datasets import config, naming

    owner, _, title = name.partition("/")
    root = Path(config.HF_DATASETS_CACHE, f"{owner}___{naming.camelcase_to_snakecase(title)}")
    return (folder for folder in root.glob("*/*/*") if is_commit(folder.name))


def _status(error: BaseException) -> int:
    return int(getattr(getattr(error, "response", None), "status_code", 0))


def _unreachable(error: BaseException) -> BaseException | None:
    """The innermost cause that says why the hub gave no answer, if it gave none."""
    from huggingface_hub import errors

    chain = list(causes(error))
    if answer := next(filter(_status, chain), None):
        return answer if _status(answer) in (408, 429) or _status(answer) >= 500 else None
    silent = (errors.LocalEntryNotFoundError, errors.RevisionResolutionError, ConnectionError, TimeoutError)
    # The hub's client has changed its HTTP library before, so that one's errors are known by name.
    for cause in reversed(chain):
        if isinstance(cause, silent) or "TransportError" in [kind.__name__ for kind in type(cause).__mro__]:
            return cause
    return None


def hub_failure(error: BaseException, kind: str, key: str, name: str, revision: str | None) -> InputError | None:
    """The message for an error that came from the hub, or from not reaching it."""
    from huggingface_hub import constants, errors

    chain, noun = list(causes(error)), NOUNS[kind]
    if silence := _unreachable(error):
        why = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else first_line(silence).rstrip(".")
        return StorageError(
            f"{key}={name}: the hub at {constants.ENDPOINT} cannot be reached ({why}), and this machine has no "
            f"copy of {f'revision {revision}' if revision else f'such a {noun}'}. Check the network, name a local "
            f"path, or fill a mirror with `proofmill fetch` and name it in {VARIABLE}."
        )
    if any(isinstance(cause, errors.RevisionNotFoundError) for cause in chain):
        return InputError(f"{key}={name}: the hub has no revision {revision} of this {noun}.")
    if any(isinstance(cause, errors.GatedRepoError) for cause in chain):
        return InputError(f"{key}={name}: this {noun} is gated. Ask for access on the hub, and set HF_TOKEN.")
    if any(isinstance(cause, errors.RepositoryNotFoundError) for cause in chain):
        return InputError(
            f"{key}={name}: no such file or folder, and no such {noun} on the hub. A private one needs HF_TOKEN."
        )
    return None
