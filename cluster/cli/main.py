"""The `proofmill` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import json
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import typer

from cluster import api
from cluster.cli import formulas, readiness
from cluster.cli.arguments import AsJson, Overrides, RecipeName, print_json
from cluster.cli.checking import check
from cluster.cli.jobs import jobs, submit
from cluster.config.recipes import built_in_recipes, describe, split_override
from cluster.tools.resolving import resolve
from data_pipeline.core.errors import (
    InputError,
    RunError,
    is_disk_full,
    is_passing,
    naming_lack_of_memory,
    printable,
)
from data_pipeline.readers.formats import TABLE_HELP
from evaluators.metrics.options import CLEANERS, DEFAULT_METRICS, METRIC_NAMES, TOKENIZERS, Options

app = typer.Typer(
    help="Train and evaluate models that write mathematics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

FILE_HELP = f"A run folder, or a table: {TABLE_HELP}. With --references, also a text on each line."
METRICS_HELP = f"By default {','.join(DEFAULT_METRICS)}, and a run's own. From: {', '.join(METRIC_NAMES)}."
METRICS_HELP += " Each scores a row's first prediction; METRIC@k is the best of k."
METRICS_HELP += " Any other name is a column of your own row scores, as in judge, or judge=1..5 with its range."


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


def _finish(result: dict[str, Any], as_json: bool) -> None:
    from cluster.cli.summary import print_summary

    print_summary(result, sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json(result)


@app.command()
def run(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Prepare, train, evaluate and report. Run again, it goes on where it stopped."""
    _finish(api.run(recipe, overrides or ()), as_json)


@app.command()
def prepare(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Read, check and tokenize a recipe's data."""
    _finish(api.run(recipe, overrides or (), until="prepare"), as_json)


@app.command()
def train(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Prepare and train, without evaluating."""
    _finish(api.run(recipe, overrides or (), until="train"), as_json)


@app.command()
def evaluate(
    target: Annotated[str, typer.Argument(metavar="RECIPE|RUN", help="A recipe, or the folder of a trained run.")],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Score a model. With a RUN and data.path=NEW, score it on new data."""
    from data_pipeline.core.storage import Location

    is_run = target not in built_in_recipes() and Location.of(target).is_folder()
    _finish((api.evaluate if is_run else api.run)(target, overrides or ()), as_json)


@app.command()
def search(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Tune a recipe's keys, and test the winner on fresh seeds. Run again, it goes on where it stopped."""
    from rich.console import Console

    from cluster.search.display import print_search

    document = api.run_search(recipe, overrides or ())
    print_search(Console(stderr=as_json, highlight=False), document)
    if as_json:
        print_json(document)


@app.command()
def study(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Train variants with several seeds, and compare them in a table. Run again, it goes on where it stopped."""
    from cluster.study.pipeline import print_summary

    document = api.run_study(recipe, overrides or ())
    print_summary(document, sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json(document)


@app.command()
def generate(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The folder of a trained run.")],
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="A statement; by default standard input.")
    ] = None,
    file: Annotated[str | None, typer.Option(help="A table of statements. Prints JSON Lines.")] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", metavar="NAME=VALUE", help="A field of the statement, such as title."),
    ] = None,
    steps: Annotated[
        list[str] | None,
        typer.Option("--step", metavar="TEXT", help="A step of the proof so far; repeat it. Implies --suggest."),
    ] = None,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Suggest next steps. A table gives those so far in `steps`.")
    ] = False,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as eval.beams=4.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Use a trained model on a statement or a file. References are retrieved unless they are given."""
    from cluster.tools.generation import Generator

    if file and (text is not None or fields or steps):
        raise InputError("--file takes the place of TEXT, --field and --step. Give one or the other.")
    generator = Generator(run, overrides or (), suggesting=suggest or bool(steps))
    if file:
        inputs = list(generator.read(file))
    elif text is None and sys.stdin.isatty():
        raise InputError("Give a statement as TEXT or on standard input, or a table with --file.")
    else:
        source = sys.stdin.read().strip() if text is None else text
        cells: dict[str, Any] = {"source": source, **dict(map(split_override, fields or ()))}
        inputs = [("TEXT", cells | ({"steps": steps} if steps else {}))]
    lines = generator.answer(inputs)
    if as_json:
        print_json({"n": len(lines), "rows": lines})
    elif file:
        for line in lines:
            print(json.dumps(line, ensure_ascii=False))
    else:
        _print_answer(lines[0])


def _print_answer(line: dict[str, Any]) -> None:
    if "given" in line:
        print(printable(f"References: {'; '.join(line['given'])}"), file=sys.stderr)
    if isinstance(written := line["prediction"], list):
        written = "\n".join(f"{number}. {text or '(the proof ends)'}" for number, text in enumerate(written, 1))
    print(written)


def _scoring_command(comparing: bool) -> Callable[..., None]:
    """`score` and `compare` take the same options."""

    def command(
        files: Annotated[
            list[str], typer.Argument(metavar="FILE FILE..." if comparing else "FILE", help=FILE_HELP)
        ],
        prediction: Annotated[
            list[str] | None, _column("Predictions. Repeat it, or give lists, for best-of-k.")
        ] = None,
        reference: Annotated[
            list[str] | None, _column("References. Repeat it, or give lists, for several.")
        ] = None,
        references: Annotated[
            list[str] | None,
            typer.Option(
                metavar="FILE", help="The references of all systems: a table, or one a line. Repeatable."
            ),
        ] = None,
        as_list: Annotated[
            list[str] | None, _column("Its cells spell lists, such as ['a', 'b'] or [1, 2].")
        ] = None,
        as_text: Annotated[list[str] | None, _column("Its cells are texts, though they look like lists.")] = None,
        id: Annotated[str | None, _column("Ids; by default `id`, or else row numbers.")] = None,
        common: Annotated[
            bool, typer.Option("--common", help="Take only the ids that all the files have.")
        ] = False,
        names: Annotated[str | None, typer.Option(metavar="A,B", help="What tables call the systems.")] = None,
        by: Annotated[
            list[str] | None, _column("Also report each value of this column apart. Repeatable.")
        ] = None,
        group: Annotated[
            str | None, _column("Resample by this column alone; '' for rows. By default, groups are found.")
        ] = None,
        metrics: Annotated[str | None, typer.Option(metavar="A,B", help=METRICS_HELP)] = None,
        tokenizer: Annotated[
            str, typer.Option(metavar="|".join(TOKENIZERS), help="`math` keeps every symbol.")
        ] = "math",
        clean: Annotated[
            str | None,
            typer.Option(metavar="|".join(CLEANERS), help="First take the answer out of each reply."),
        ] = None,
        keep_unicode: Annotated[
            bool, typer.Option("--keep-unicode", help="Do not compose texts to NFC, as sacrebleu does not.")
        ] = False,
        corpus: Annotated[str | None, typer.Option(metavar="FILE", help="The pages that can be cited.")] = None,
        wordnet: Annotated[str | None, typer.Option(metavar="FOLDER", help="WordNet, for meteor.")] = None,
        theory: Annotated[
            str | None, typer.Option(metavar="FILE|FOLDER", help="For tptp_elaborate, as in `elaborate`.")
        ] = None,
        split: Annotated[str, typer.Option(metavar="NAME", help="For a run: which folder of its eval/.")] = "test",
        resamples: Annotated[
            int | None, typer.Option(help="By default 10,000, or 200 for each test if more.")
        ] = None,
        seed: Annotated[int, typer.Option(help="Seeds the resampling.")] = 0,
        cluster: Annotated[
            str | None, typer.Option(metavar="ADDRESS", help="Score on this Ray cluster; `local` starts one.")
        ] = None,
        format: Annotated[
            Literal["table", "markdown", "latex", "csv"], typer.Option(help="What is printed.")
        ] = "table",
        output: Annotated[
            list[str] | None,
            typer.Option("--output", "-o", metavar="FILE", help="Also write .html, .md, .tex, .csv or .json."),
        ] = None,
        rows: Annotated[
            str | None, typer.Option(metavar="FILE", help="Write each row's scores: .csv, .jsonl, .md or .tex.")
        ] = None,
        as_json: AsJson = False,
    ) -> None:
        if not comparing and len(files) > 1:
            raise InputError(
                "score takes one file or run folder. Use compare, or name references with --references."
            )
        if as_json and format != "table":
            raise InputError(f"--json and --format {format} both claim standard output. Send one to --output.")
        columns = prediction or "prediction", reference or "reference", id, by, group
        options = Options(
            *(*columns, metrics, tokenizer, corpus, wordnet, split, resamples, seed, clean, theory),
            references=references or (),
            as_list=as_list or (),
            as_text=as_text or (),
            common=common,
            names=names or (),
            keep_unicode=keep_unicode,
        )
        from rich.console import Console

        from cluster.runtime.scoring import score_job
        from evaluators.reports.files import results_text
        from evaluators.reports.terminal import print_results

        document = score_job(files, options, comparing, cluster, output or (), rows)
        if as_json or format != "table":
            print(results_text(document, files[0], "json" if as_json else format), end="")
        else:
            print_results(Console(highlight=False), document, files[0])

    return command


app.command("score", help="Score a file of predictions, or a run, with 95% intervals.")(_scoring_command(False))
app.command("compare", help="Compare systems on the same rows, with paired tests.")(_scoring_command(True))
check.command()(formulas.tptp)
app.add_typer(check, name="check")
app.command()(formulas.elaborate)
app.command()(formulas.convert)
for command in (readiness.plan, readiness.doctor, readiness.fetch, submit):
    app.command()(command)
app.add_typer(jobs, name="jobs")


@app.command()
def recipes(as_json: AsJson = False) -> None:
    """List the built-in recipes."""
    found = {name: describe(file) for name, file in built_in_recipes().items()}
    if as_json:
        print_json({"recipes": [{"name": name, "description": text} for name, text in found.items()]})
    else:
        for name, text in found.items():
            print(f"{name:{max(map(len, found))}}  {text}")


@app.command()
def config(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Print a recipe with every key resolved."""
    resolved = resolve(recipe, overrides or ())
    if as_json:
        print_json(resolved.document)
    else:
        print(resolved.yaml, end="")


def _unwind(number: int, _: object) -> None:
    """As Ctrl-C does, so that Ray is shut down and the run's status is written. A scheduler may signal twice."""
    signal.signal(number, lambda *_: None)
    sys.exit(128 + number)


@contextmanager
def as_a_command() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, _unwind)
    try:
        with naming_lack_of_memory():
            yield
    except (InputError, RunError, OSError) as error:
        if isinstance(error, OSError) and not (is_passing(error) or is_disk_full(error)):
            raise
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def main(arguments: Sequence[str] | None = None) -> None:
    with as_a_command():
        app(arguments, prog_name="proofmill")
