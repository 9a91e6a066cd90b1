"""Before anything trains: what would fail a run or the comparison is refused, and the data is put in the cache."""

import copy
import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from cluster.config.checks import check_measurable
from cluster.config.recipes import family_of, scored_metrics
from cluster.config.settings import Recipe
from cluster.folders.run import differences
from cluster.runtime.placement import Placement
from cluster.runtime.scheduling.slots import allocate
from cluster.runtime.workers import Workers
from cluster.stages.job import Job
from cluster.stages.plan import make_plan
from cluster.stages.prepare import open_cache
from cluster.stages.sizing import check_fit
from cluster.study.loading import Study
from cluster.study.plan import Plan, Run, about
from data_pipeline.core.errors import InputError
from data_pipeline.core.shards import Shards, sample_positions
from data_pipeline.prepare.inputs import open_inputs
from data_pipeline.prepare.records import prepare_records
from evaluators.metrics.registry import find_metric
from evaluators.scoring.measure import check_resources
from evaluators.scoring.seeds import MAX_RUNS, MAX_VARIANTS
from trainers.contract.protocols import OwnData, Retrieval, optional


def check_comparable(study: Study) -> None:
    variants, seeds = len(study.variants), len(study.seeds)
    if variants > MAX_VARIANTS:
        raise InputError(
            f"study.variants has {variants:,}. At most {MAX_VARIANTS} can be compared: set study.only."
        )
    if variants * seeds > MAX_RUNS:
        raise InputError(
            f"study.seeds: {variants} variants times {seeds:,} seeds pass the limit of {MAX_RUNS} runs."
        )
    for name, recipe in study.variants.items():
        with about(name):
            _check_metrics_of(recipe, study.settings.metrics)
    check_resources(study.settings.metrics, study.shared.eval.corpus, None)


def _check_metrics_of(recipe: Recipe, metrics: Sequence[str]) -> None:
    scored = scored_metrics(recipe)
    check_measurable(recipe, family_of(recipe), metrics, "study.metrics")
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


class _BeforeSlots(Workers):
    """Prepares with the whole cluster, for a job that will train in one slot of it."""

    @functools.cached_property
    def _of_a_slot(self) -> Placement:
        return allocate(self.session, 1).placement

    def placement(self) -> Placement:
        return self._of_a_slot


def _check_folder(run: Run) -> None:
    folder = run.folder
    if not folder.exists():
        return
    if (task := folder.record()["task"]) != run.recipe.eval.task_name():
        # Its predictions would be in another folder of eval/ than those of a new run.
        raise InputError(f"{folder.root} is a run of the task {task}. Choose another output for this task.")
    remedy = f"Choose another output, rename the variant, or remove {folder.root.parent}."
    folder.refuse_changes(differences(folder.recipe(), run.recipe), remedy)


def unfinished_runs(plan: Plan, workers: Workers) -> list[Run]:
    """Those with work left, retrievers first. Raises InputError for one that could not start."""
    workers = _BeforeSlots(workers.session, workers.screen)
    passed: set[tuple[str, bool]] = set()
    # Of every variant, before the first one's checks download its weights.
    for name, runs in plan.by_variant.items():
        with about(name):
            if not all(run.folder.is_trained() for run in runs):
                check_fit(runs[0].recipe, "evaluate", workers.hardware)

    def has_work(run: Run, is_retriever: bool = False) -> bool:
        folder, recipe = run.folder, copy.deepcopy(run.recipe)
        if not folder.root.exists():
            if (run.variant, is_retriever) in passed:
                return True  # the seed changes no check, and no prepared data
            passed.add((run.variant, is_retriever))
        _check_folder(run)
        if run.retriever and not (folder.exists() or run.retriever.folder.is_trained()):
            recipe.retriever.run = None
        return make_plan(replace(Job.of(recipe, workers), with_baseline=False)) is not None

    left: list[Run] = []
    retrievers: dict[Run, bool] = {}
    for run in plan.runs:
        with about(run.variant):
            if not has_work(run):
                continue
            left.append(run)
            needed = run.retriever and not (run.model_from or run.folder.retriever.is_trained())
            if needed and run.retriever and run.retriever not in retrievers:
                retrievers[run.retriever] = has_work(run.retriever, is_retriever=True)
    return [run for run, is_left in retrievers.items() if is_left] + left
