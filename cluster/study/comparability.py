"""What would make the comparison fail after all the training, found before any."""

import hashlib
import json
from collections.abc import Sequence

from cluster.config.recipes import check_measurable, family_of, scored_metrics
from cluster.config.settings import Recipe
from cluster.stages.prepare import open_cache
from cluster.study.loading import Study
from cluster.study.plan import Plan, about
from data_pipeline.core.errors import InputError
from data_pipeline.core.shards import Shards, sample_positions
from data_pipeline.prepare.inputs import open_inputs
from data_pipeline.prepare.records import prepare_records
from evaluators.metrics.registry import find_metric
from evaluators.scoring.measure import check_resources
from evaluators.scoring.seeds import MAX_RUNS, MAX_VARIANTS
from trainers.contract.protocols import OwnData, Retrieval, optional


def check_size(study: Study) -> None:
    variants, seeds = len(study.variants), len(study.seeds)
    if variants > MAX_VARIANTS:
        raise InputError(
            f"study.variants has {variants:,}. At most {MAX_VARIANTS} can be compared: set study.only."
        )
    if variants * seeds > MAX_RUNS:
        raise InputError(
            f"study.seeds: {variants} variants times {seeds:,} seeds pass the limit of {MAX_RUNS} runs."
        )


def check_metrics_apply(study: Study) -> None:
    for name, recipe in study.variants.items():
        with about(name):
            _check_metrics_of(recipe, study.settings.metrics)
    check_resources(study.settings.metrics, study.shared.eval.corpus, None)


def _check_metrics_of(recipe: Recipe, metrics: Sequence[str]) -> None:
    scored = scored_metrics(recipe)
    check_measurable(recipe, metrics, "study.metrics")
    translates = any(find_metric(name).is_of_translation for name in scored)
    for name in (name for name in metrics if name not in scored):
        if (metric := find_metric(name)).columns or (metric.needs_direction and not translates):
            raise InputError(f"study.metrics has {name}, which its runs do not measure. See its eval.* keys.")


def check_same_rows(plan: Plan, split: str) -> None:
    """Variants may differ in `data.*`, as in more training rows, if the rows that are scored stay the same."""
    (name, first), *others = ((name, runs[0].recipe) for name, runs in plan.by_variant.items())
    expected = None
    for other, recipe in others:
        if (recipe.data, recipe.family) == (first.data, first.family):
            continue
        expected = expected or _scored_rows(name, first, split)
        if _scored_rows(other, recipe, split) != expected:
            ours, theirs = vars(first.data), vars(recipe.data)
            keys = [f"data.{key}" for key in ours if ours[key] != theirs[key]] or ["family"]
            raise InputError(
                f"The variants {name!r} and {other!r} have different {split} rows, so they cannot be compared. "
                f"They differ in {', '.join(keys)}."
            )


def _scored_rows(variant: str, recipe: Recipe, split: str) -> str:
    family = family_of(recipe)
    with about(variant):
        inputs = open_inputs(recipe.data, family.fields, optional(family, OwnData).reader())
        rows = Shards(prepare_records(inputs, recipe.data, family.fields, open_cache(recipe)).files(split))
    kind_of_references = b"titles" if optional(family, Retrieval).ranked_pages() else b"texts"
    hasher = hashlib.sha256(kind_of_references)
    for position in sample_positions(len(rows), recipe.eval.limit, recipe.data.seed):
        hasher.update(json.dumps(rows.rows([position], ["id", "target"])).encode())
    return hasher.hexdigest()
