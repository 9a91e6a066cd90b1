"""What a run, search or study of release 0.1.0 keeps, where its defaults differ from those of today."""

from data_pipeline.core.documents import Tree
from data_pipeline.core.settings import DataSettings
from evaluators.metrics.builtin.lean import PARSE_METRIC_OF
from evaluators.metrics.registry import METRICS, with_best_of
from trainers.decoding.endpoint_settings import OPENAI_KEY

FIRST_DATA = {"version": 1, "near_copy": None}
"""The keys of `data` that 0.1.0 lacks, with the values that mean what it did."""
MOVED_DEFAULTS = (*FIRST_DATA, "leakage", "valid_rows", "test_rows")
ONLY_IN_WHOLE_RECIPES = {"synthetic_rows", "aligned_path", "split_names"}
"""Keys of `data` that nobody writes together by hand."""


def migrated(stored: Tree) -> Tree:
    """A stored recipe of any release, with today's keys."""
    data = stored.get("data")
    if not isinstance(data, dict) or "version" in data:
        return dict(stored)
    recipe = _without_implied_key(stored)
    return recipe | {"data": data | FIRST_DATA} | _parse_metrics(recipe) | _named_best_of(recipe)


def migrated_if_whole(recipe: Tree) -> Tree:
    """A `config.yaml` or `best.yaml` means what it meant. A recipe that a user wrote takes today's defaults."""
    data = recipe.get("data")
    return migrated(recipe) if isinstance(data, dict) and data.keys() >= ONLY_IN_WHOLE_RECIPES else dict(recipe)


def _named_best_of(stored: Tree) -> Tree:
    """The trials of a search on next steps were judged by the best of their suggestions, under a plain name."""
    search, decoding = stored.get("search"), stored.get("eval", {})
    if not search or decoding.get("task") != "next_step" or search["objective"] not in METRICS:
        return {}
    return {"search": search | {"objective": with_best_of([search["objective"]], 1 + decoding["samples"])[-1]}}


def _without_implied_key(recipe: Tree) -> Tree:
    """0.1.0 wrote its default, OpenAI's variable, into whole recipes. There it would pass for a choice."""
    match recipe:
        case {"eval": {"endpoint": {"key_variable": variable} as endpoint} as section} if variable == OPENAI_KEY:
            return {**recipe, "eval": {**section, "endpoint": {**endpoint, "key_variable": None}}}
    return dict(recipe)


def _parse_metrics(stored: Tree) -> Tree:
    """The sections that name metrics, where `lean_pass` and its like meant only that a statement parses."""
    scoring = stored.get("eval", {})
    if scoring.get("lean", {}).get("level") != "parse" or "metrics" not in scoring:
        return {}
    sections = {"eval": scoring | {"metrics": [PARSE_METRIC_OF.get(name, name) for name in scoring["metrics"]]}}
    if search := stored.get("search"):
        named = {key: PARSE_METRIC_OF.get(search[key], search[key]) for key in ("objective", "confirm_metric")}
        sections["search"] = search | named
    return sections


def kept_settings(asked: DataSettings, stored: DataSettings) -> Tree:
    """For a command that is run again: the stored value of each key that it leaves at a default that has moved."""
    if stored.version != 1 or asked.version == 1:
        return {}
    moved = {key: value for key, value in vars(stored).items() if key in MOVED_DEFAULTS}
    return {
        key: value for key, value in moved.items() if value != getattr(asked, key) == getattr(DataSettings(), key)
    }
