"""What a job prints when it ends: its scores, and where its files are."""

from rich.console import Console
from rich.text import Text

from cluster.folders.run import RunFolder
from cluster.runtime.tracking import sync_command
from cluster.stages import Result
from cluster.stages.report import ROUNDS_PAGE, ROUNDS_RECORD
from cluster.stages.train import judged_by, validated
from evaluators.reports.rounds import round_table
from evaluators.reports.terminal import print_results, rich_table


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
    for name, scores in result["scores"].items():
        print_results(console, scores, name, brief=True)
    folders = [f"eval/{result.get('folders', {}).get(name, name)}" for name in result["scores"]]
    places = [run.root, *(run.root / folder for folder in folders)]
    records = [(place / ROUNDS_RECORD).read_json() for place in places if (place / ROUNDS_RECORD).exists()]
    for record in (record for record in records if f"eval/{record['split']}" in folders):
        table = round_table(record["rounds"])
        console.print(Text(f"{table.title}, on {record['split']}:"), rich_table(table.header, table.rows), "")
    wanted = [
        "report.html",
        ROUNDS_PAGE,
        *(f"{folder}/{file}" for folder in folders for file in ("report.html", "predictions.jsonl")),
        "model",
        "retriever",
        "data.json",
    ]
    held = [name for name in [*wanted, run.log.name] if (run.root / name).exists()]
    lines = [f"Run folder: {run.root}", "  " + "  ".join(held)]
    if command := sync_command(run.root):
        lines.append(f"Upload to W&B: {command}")
    console.print(Text("\n".join(lines)), soft_wrap=True)
