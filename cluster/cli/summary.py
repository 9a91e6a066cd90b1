"""What a job prints when it ends: its scores, and where its files are."""

from rich.console import Console
from rich.text import Text

from cluster.folders.evaluation import COMPARISON_PAGE
from cluster.folders.run import RunFolder
from cluster.runtime.tracking import sync_command
from cluster.stages import Result
from cluster.stages.baseline import SUFFIX
from cluster.stages.report import COPY, ROUNDS_PAGE, ROUNDS_RECORD, TRAINED_MODEL
from cluster.stages.train import judged_by, validated
from evaluators.reports import tables
from evaluators.reports.rounds import round_table
from evaluators.reports.terminal import print_results, rich_table
from evaluators.results import Comparison


def _verdicts(comparison: Comparison, other: str) -> str:
    """Of the trained model against another, by the adjusted p of each metric."""
    found: dict[str, list[str]] = {"better in": [], "worse in": [], "not shown to differ in": []}
    better, worse, alike = found.values()
    for pair in comparison["pairs"]:
        if (pair["a"], pair["b"]) == (TRAINED_MODEL, other) and pair["difference"] is not None:
            leads = (pair["difference"] < 0) == tables.lower_is_better(pair["metric"], comparison)
            (alike if not tables.is_significant(pair) else better if leads else worse).append(pair["metric"])
    return "; ".join(f"{verdict} {', '.join(metrics)}" for verdict, metrics in found.items() if metrics)


def _print_comparison(console: Console, split: str, comparison: Comparison) -> None:
    print_results(console, comparison, split, brief=True)
    for other in list(comparison["systems"])[1:]:
        against = "copying the source" if other == COPY else "the untrained one"
        if verdicts := _verdicts(comparison, other):
            console.print(Text(f"On {split}, against {against}, the trained model is {verdicts}."), soft_wrap=True)
    console.print()


def print_summary(console: Console, result: Result) -> None:
    run = RunFolder(result["output"])
    if run.is_trained() and run.training()["steps"]:
        training = run.training()
        before, best = (validated(training, f"{when}_valid") for when in ("initial", "best"))
        subject = "In the last phase, validation" if training["phases"] > 1 else "Validation"
        console.print(
            f"\nThe model is that of step {training['best_step']:,} of {training['steps']:,}. "
            f"{subject} {judged_by(training)} went from {before} to {best}.\n",
            soft_wrap=True,
        )
    comparisons = result.get("comparisons", {})
    names = [name for name in result["scores"] if name not in [split + SUFFIX for split in comparisons]]
    for name in names:
        if name in comparisons:
            _print_comparison(console, name, comparisons[name])
        else:
            print_results(console, result["scores"][name], name, brief=True)
    folders = [f"eval/{result.get('folders', {}).get(name, name)}" for name in names]
    places = [run.root, *(run.root / folder for folder in folders)]
    records = [(place / ROUNDS_RECORD).read_json() for place in places if (place / ROUNDS_RECORD).exists()]
    for record in (record for record in records if f"eval/{record['split']}" in folders):
        table = round_table(record["rounds"])
        console.print(Text(f"{table.title}, on {record['split']}:"), rich_table(table.header, table.rows), "")
    wanted = [
        "report.html",
        ROUNDS_PAGE,
        *(
            f"{folder}/{file}"
            for folder in folders
            for file in (COMPARISON_PAGE, "report.html", "predictions.jsonl")
        ),
        "model",
        "retriever",
        "data.json",
    ]
    held = [name for name in [*wanted, run.log.name] if (run.root / name).exists()]
    lines = [f"Run folder: {run.root}", "  " + "  ".join(held)]
    if command := sync_command(run.root):
        lines.append(f"Upload to W&B: {command}")
    console.print(Text("\n".join(lines)), soft_wrap=True)
