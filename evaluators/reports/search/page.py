"""The report of a search: one HTML file that needs no network and runs no script."""

from dataclasses import replace
from typing import Any

from data_pipeline.core.storage import Location
from evaluators.reports import tables
from evaluators.reports.page import template
from evaluators.reports.search import importance, trials
from evaluators.reports.search import plots as search_plots
from evaluators.reports.search.document import Parameter, SearchDocument

SHARE_STEP = 5  # percent: finer figures would promise too much


def _importance(document: SearchDocument) -> dict[str, Any]:
    parameters = document["parameters"]
    used = importance.comparable(parameters, document["trials"])
    shares = sorted((document["importance"] or {}).items(), key=lambda item: -item[1])
    return {
        "bars": [
            (key, round(100 * share, 1), f"about {rough}%" if rough else f"under {SHARE_STEP}%")
            for key, share in shares
            for rough in [SHARE_STEP * round(100 * share / SHARE_STEP)]
        ],
        "used": len(used),
        "needed": importance.trials_needed(parameters),
        "steps": max((point["steps"] for _, point in used), default=0),
        "is_early": any(point["rung"] < len(document["rungs"]) - 1 for _, point in used),
        "has_simplex": any(parameter["kind"] == "simplex" for parameter in parameters.values()),
    }


def _space(parameter: Parameter) -> str:
    if parameter["kind"] == "choice":
        return "one of " + ", ".join(trials.value_text(parameter, choice) for choice in parameter["choices"])
    how = {"log": ", log scale", "simplex": ", in a sum of 1"}.get(parameter["kind"], "")
    return f"{parameter['low']:.15g} to {parameter['high']:.15g}{how}"


def _values(document: SearchDocument) -> tables.Table:
    table, spaces = trials.values_table(document), [*map(_space, document["parameters"].values()), ""]
    rows: list[list[tables.Cell]] = [[*row, space] for row, space in zip(table.rows, spaces, strict=True)]
    return replace(table, header=[*table.header, "searched"], rows=rows)


def write_search_page(file: Location, document: SearchDocument) -> None:
    comparison = document["confirmation"]["comparison"] if document["confirmation"] else None
    page = template("search.html").render(
        document=document,
        words=trials,
        layout=search_plots,
        comparison=tables.paper_tables(comparison) if comparison else [],
        values=_values(document) if document["best"] else None,
        listing=trials.trial_table(document, trials.ranked(document)),
        curves=search_plots.curves(document),
        progress=search_plots.best_so_far(document),
        parallel=search_plots.parallel_coordinates(document),
        importance=_importance(document),
    )
    file.write_bytes(page.encode(errors="replace"))
