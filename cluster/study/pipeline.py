"""A study from end to end: the checks, the runs, and one comparison."""

from collections.abc import Mapping
from typing import IO, Any

from rich.console import Console
from rich.text import Text

from cluster.config.recipes import family_of
from cluster.folders.revisions import Revisions
from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.scoring import scoring_mapper
from cluster.runtime.session import Session
from cluster.runtime.workers import Workers
from cluster.stages.evaluate import first_folder
from cluster.study.comparability import check_metrics_apply, check_same_rows, check_size
from cluster.study.folder import RESULTS, StudyFolder
from cluster.study.loading import Study
from cluster.study.plan import RUNS, Plan, Variant, about
from cluster.study.rehearsal import unfinished_runs
from cluster.study.running import carry_out
from data_pipeline.core.errors import InputError, printable
from data_pipeline.core.shards import Mapper
from evaluators.metrics.options import Options
from evaluators.reports.study.page import print_study, write_study
from evaluators.scoring.documents import Document
from evaluators.scoring.seeds import compare_variants


def conduct(study: Study, workers: Workers | None = None) -> Document:
    """Returns the content of `study.json`. With `workers`, all runs in this process."""
    settings, folder = study.settings, StudyFolder(study.shared.output)
    check_size(study)
    check_metrics_apply(study)
    folder.check([variant.name for variant in settings.variants])
    with Screen() as screen, Session.of(study.shared, screen) as session:
        revisions, variants = Revisions(folder.record.read_json() if folder.record.exists() else None), []
        for variant in study.variants:
            with about(variant.name):
                variants.append(Variant(variant.name, revisions.pin(variant.recipe)))
        plan = Plan(variants, study.seeds, folder.root)
        check_same_rows(plan, study.split)
        left = unfinished_runs(plan, session, screen, workers)
        heading: Document = {
            "title": settings.title or folder.root.name,
            "seeds": study.seeds,
            "runs": plan.folders(),
        }
        heading["revisions"] = revisions.commits
        with folder.launched(heading, screen.say):
            screen.log_to(folder.log)
            carry_out(plan, left, session, screen, settings.parallel, workers, settings.keep_checkpoints)
            screen.say("Comparing the variants.")
            mapper = workers.scorer() if workers else scoring_mapper(session, screen, not session.private)
            comparison = _compare(study, plan, mapper)
            context = {"synthetic": _is_synthetic(plan), "published": published(study, comparison["by"])}
            content = heading | {"split": _compared(study)} | context | comparison
            write_study(folder.root, {"output": str(folder.root)} | content)
            return folder.write("finished", content)


def _compared(study: Study) -> str:
    return first_folder(family_of(study.shared), study.shared.eval, study.split)


def _compare(study: Study, plan: Plan, mapper: Mapper) -> Document:
    settings, scoring = study.settings, plan.runs[0].recipe.eval
    options = Options(
        by=settings.by,
        metrics=settings.metrics or None,
        tokenizer=scoring.tokenizer,
        corpus=scoring.corpus,
        split=_compared(study),
    )
    control = settings.control if settings.control in plan.by_variant else None
    sample = settings.per_stratum
    try:
        return compare_variants(
            plan.folders(), options, mapper, control, (sample.column, sample.size) if sample.column else None
        )
    except InputError as error:
        raise InputError(
            f"The runs are finished and kept, but cannot be compared: {error} "
            "Change study.by, study.per_stratum.column or study.metrics, and run the command again."
        ) from error


def _is_synthetic(plan: Plan) -> bool:
    manifests = ((RunFolder(runs[0]).root / "data.json").read_json() for runs in plan.folders().values())
    return any(source["synthetic"] for manifest in manifests for source in manifest["sources"])


def published(study: Study, by: str | list[str] | None) -> dict[str, Any] | None:
    """On our scale. A comparison names a stratum by its value alone, unless it is `by` several columns."""
    origin, running = study.settings.published, {variant.name for variant in study.variants}

    def scaled(figures: Mapping[str, float]) -> dict[str, float]:
        return {metric: float(f"{value * origin.scale:.12g}") for metric, value in figures.items()}

    systems: dict[str, Any] = {}
    strata: dict[str, dict[str, Any]] = {}
    for variant in (variant for variant in study.settings.variants if variant.name in running):
        if variant.published:
            systems[variant.name] = scaled(variant.published)
        for stratum, figures in variant.published_strata.items():
            column, _, value = stratum.partition("=")
            if column == by or (isinstance(by, list) and column in by):
                strata.setdefault(value if column == by else stratum, {})[variant.name] = scaled(figures)
    if not (systems or strata):
        return None
    return {"source": origin.source, "note": origin.note, "systems": systems, "strata": strata}


def print_summary(document: Document, stream: IO[str]) -> None:
    console = Console(file=stream, highlight=False)
    print_study(console, document)
    files = "  ".join([*RESULTS, "study.json", RUNS])
    console.print(Text(printable(f"\nStudy folder: {document['output']}\n  {files}")), soft_wrap=True)
