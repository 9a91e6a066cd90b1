"""A search in words and plain cells, which its page and the terminal share."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from data_pipeline.core.errors import some_of
from evaluators.reports.search.document import Parameter, SearchDocument, Trial
from evaluators.reports.tables import UNDEFINED, Cell, Figure, Table, counted

START = "000"
MOST_REASONS, REASON_WIDTH = 5, 300
STATUSES = ("finished", "stopped", "running", "failed")
NOTHING_BETTER = "The search found nothing better"
VERDICTS = {
    "better": "The search found better settings",
    **dict.fromkeys(("worse", "no_better", "same_recipe"), NOTHING_BETTER),
}


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def clipped(text: str, width: int) -> str:
    """Cut in the middle, since names that are alike mostly differ at an end."""
    return text if len(text) <= width else f"{text[: width // 2]}…{text[len(text) - (width - 1) // 2 :]}"


def short_names(keys: Iterable[str]) -> dict[str, str]:
    """The shortest end of each key that no other key has, and that is more than an index."""
    ends = {key: [key.split(".", dots)[-1] for dots in range(key.count("."), -1, -1)] for key in keys}
    users = Counter(end for found in ends.values() for end in found)
    return {
        key: next((end for end in found if users[end] == 1 and not end.isdigit()), key)
        for key, found in ends.items()
    }


def value_text(parameter: Parameter, value: Any, digits: int = 4) -> str:
    """A choice is never rounded, and a narrow range, such as 0.99 to 0.999, gets more digits."""
    if parameter["kind"] == "choice" or not isinstance(value, float):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if width := parameter["high"] - parameter["low"]:
        digits += max(0, math.floor(math.log10(abs(parameter["high"]) / width or 1)))
    return f"{float(f'{value:.{digits}g}'):.15g}"


def objective_text(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:#.5g}".removesuffix(".")


def objective_label(document: SearchDocument) -> str:
    return document["objective"]["name"] + " ↓" * document["objective"]["lower_is_better"]


def cost_of(document: SearchDocument) -> Callable[[float], float]:
    """Turns the objective so that less is better, and back."""
    return lambda value: value if document["objective"]["lower_is_better"] else -value


def roles(document: SearchDocument, trial: Trial) -> list[str]:
    best = document["best"]
    return ["best"] * (best is not None and trial["id"] == best["id"]) + ["start"] * (trial["id"] == START)


def ranked(document: SearchDocument) -> list[Trial]:
    """Best first. Objectives are compared only within a rung."""

    def order(trial: Trial) -> tuple[bool, int, int, float]:
        rung = trial["curve"][-1]["rung"] if trial["curve"] and trial["status"] == "stopped" else 0
        cost = math.inf if trial["objective"] is None or trial["status"] == "running" else turn(trial["objective"])
        return "best" not in roles(document, trial), STATUSES.index(trial["status"]), -rung, cost

    turn = cost_of(document)
    return sorted(document["trials"], key=order)


def tally(document: SearchDocument) -> str:
    counts, asked = Counter[str](trial["status"] for trial in document["trials"]), document["budget"]["trials"]
    total = counts.total()
    size = f"{total:,} of {counted(asked, 'trial')}" if asked and asked > total else counted(total, "trial")
    kinds = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
    return f"{size} in {duration(document['seconds'])}" + f": {kinds}" * bool(kinds)


def verdict(document: SearchDocument) -> tuple[str, str]:
    """A headline, and what backs it."""
    if confirmation := document["confirmation"]:
        # A message must stand alone in JSON, so it may open with the headline.
        return VERDICTS[confirmation["verdict"]], confirmation["message"].removeprefix(f"{NOTHING_BETTER}. ")
    best, trials = document["best"], document["trials"]
    if trials and all(trial["status"] == "failed" for trial in trials) and document["status"] != "running":
        return "Every trial failed", "There is no best trial."
    headline = {
        "running": "The search is still running",
        "interrupted": "The search was interrupted",
        "failed": "The search failed",
        "finished": "The search has no verdict",
    }[document["status"]]
    if not best:
        return headline, "No trial has finished."
    leader = f"Trial {best['id']}" + ", the recipe's own values," * (best["id"] == START)
    return headline, (
        f"{leader} leads on the validation rows, with {document['objective']['name']} "
        f"{objective_text(best['objective'])}. This has not been confirmed on fresh seeds and the test split."
        + " The best of many trials is partly luck."
        * (best["id"] != START)
    )


def trial_table(document: SearchDocument, trials: Iterable[Trial], digits: int = 4) -> Table:
    names = short_names(document["parameters"])
    rows: list[list[Cell]] = [
        [
            " ".join([trial["id"], *found]),
            trial["status"],
            Figure(f"{trial['steps']:,}"),
            Figure(objective_text(trial["objective"]), bold="best" in found),
            *(
                text if parameter["kind"] == "choice" else Figure(text)
                for key, parameter in document["parameters"].items()
                for text in [value_text(parameter, trial["params"].get(key), digits)]
            ),
        ]
        for trial in trials
        for found in [roles(document, trial)]
    ]
    note = f"{document['objective']['name']} is on {counted(document['objective']['rows'], 'validation row')}."
    if any(trial["status"] in ("stopped", "running") for trial in document["trials"]):
        note += " A trial that has not finished shows its last value, which is not comparable with later ones."
    header = ["trial", "status", "steps", objective_label(document), *names.values()]
    return Table(tally(document), header, rows, [note])


def values_table(document: SearchDocument) -> Table:
    """The best trial's values beside the recipe's own. There must be a best trial."""
    best = document["best"]
    assert best
    start = next((trial for trial in document["trials"] if trial["id"] == START), None)
    sides = {f"best (trial {best['id']})": best} | ({"recipe's own": start} if start else {})

    def outcome(trial: Trial) -> str:
        if trial["status"] == "finished":
            return objective_text(trial["objective"])
        return f"{trial['status']} at step {trial['steps']:,}"

    rows: list[list[Cell]] = [
        [key, *(Figure(value_text(parameter, trial["params"].get(key), digits=12)) for trial in sides.values())]
        for key, parameter in document["parameters"].items()
    ]
    rows.append([objective_label(document), *(Figure(outcome(trial), bold=True) for trial in sides.values())])
    note = "The best trial was chosen on these validation rows, so its lead here tends to overstate its gain."
    return Table("The best values", ["key", *sides], rows, [note * (best["id"] != START)])


def failure_summary(document: SearchDocument) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for trial in document["trials"]:
        if trial["status"] == "failed":
            by_reason.setdefault(trial["reason"] or "no reason was recorded", []).append(trial["id"])
    found = list(by_reason.items())
    lines = [f"{some_of(ids)} failed: {clipped(reason, REASON_WIDTH)}" for reason, ids in found[:MOST_REASONS]]
    others = [key for _, ids in found[MOST_REASONS:] for key in ids]
    return lines + [f"{some_of(others)} failed for other reasons."] * bool(others)
