"""The best trial against the starting recipe, on fresh seeds and the test split.

The best of many trials owes part of its lead to its seed and to the validation rows. This test shares neither.
"""

import dataclasses
from typing import Any

from cluster.config.recipes import family_of
from cluster.runtime.console import Screen
from cluster.runtime.session import Session
from cluster.runtime.workers import Workers
from cluster.search.plan import Plan
from cluster.search.records import Trial
from cluster.stages.evaluate import first_folder
from cluster.study.running import Variant, train_variants
from data_pipeline.core.hashing import digest
from evaluators.metrics import METRICS
from evaluators.metrics.options import Options
from evaluators.reports.search.trials import NOTHING_BETTER
from evaluators.reports.tables import is_significant, p_value, with_interval
from evaluators.scoring.seeds import compare_variants


def same_recipe(plan: Plan) -> dict[str, Any]:
    message = f"{NOTHING_BETTER}. No trial beat the recipe's own values on the validation rows."
    return {
        "verdict": "same_recipe",
        "message": message,
        "metric": plan.confirm_metric,
        "seeds": [],
        "comparison": None,
    }


def fresh_seeds(plan: Plan) -> list[int]:
    return [(plan.start.seed + 1 + index) % 2**32 for index in range(plan.settings.confirm_seeds)]


def look_at(plan: Plan, best: Trial) -> dict[str, Any]:
    """What tells one use of the test split from another."""
    decoding = dataclasses.replace(plan.start.eval, splits=[], metrics=[])
    return {
        "trial": best.id,
        "metric": plan.confirm_metric,
        "seeds": plan.settings.confirm_seeds,
        "eval": digest(dataclasses.asdict(decoding))[:8],
    }


def confirm(plan: Plan, best: Trial, session: Session, screen: Screen, workers: Workers | None) -> dict[str, Any]:
    variants, seeds, folder = [], fresh_seeds(plan), plan.output / "confirmation"
    for name, params in ((f"trial-{best.id}", best.params), ("start", plan.space.own)):
        recipe = plan.shared(plan.recipe(params, folder))
        recipe.eval = dataclasses.replace(recipe.eval, splits=["test"])
        variants.append(Variant(name, recipe))
    screen.say(f"Training trial {best.id} and the starting recipe again, on {len(seeds)} fresh seeds.")
    runs = train_variants(variants, seeds, folder, session, screen, plan.settings.parallel, workers)
    scoring, split = plan.start.eval, first_folder(family_of(plan.start), plan.start.eval, "test")
    options = Options(
        metrics=[plan.confirm_metric], tokenizer=scoring.tokenizer, corpus=scoring.corpus, by=[], split=split
    )
    comparison = compare_variants({"best": runs[variants[0].name], "start": runs["start"]}, options)
    verdict, message = judge(comparison["pairs"][0], best.id, max(map(len, runs.values())))
    return {
        "verdict": verdict,
        "message": message,
        "metric": plan.confirm_metric,
        "seeds": seeds,
        "comparison": comparison,
    }


def judge(pair: dict[str, Any], trial: str, seeds: int) -> tuple[str, str]:
    metric, figure = pair["metric"], with_interval(pair, pair["metric"])
    over = f", over {seeds} fresh seeds" if seeds > 1 else ""  # no seed changes BM25, say
    evidence = (
        f"on the test split{over}, its {metric} differs by {figure.text} {figure.interval} "
        f"(p = {p_value(pair['p_adjusted'])})."
    ).replace("= <", "< ")
    if not is_significant(pair):
        return "no_better", (
            f"{NOTHING_BETTER}. Trial {trial} led on the validation rows, but that may be chance: {evidence}"
        )
    if (pair["difference"] < 0) == METRICS[metric].lower_is_better:
        return "better", f"Trial {trial} is better than the starting recipe: {evidence}"
    return "worse", f"{NOTHING_BETTER}. Trial {trial} is worse than the starting recipe: {evidence}"
