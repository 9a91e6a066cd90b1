"""The commands that take a recipe or a trained run."""

import json
import sys
from typing import Annotated

import typer

from cluster import api
from cluster.cli.arguments import AsJson, Overrides, RecipeName, print_json, print_report, print_result
from cluster.config.recipes import built_in_recipes, describe, split_override
from cluster.stages import Result
from cluster.tools.resolving import resolve
from data_pipeline.core.errors import InputError, printable
from data_pipeline.core.example import Row

commands = typer.Typer()


def _finish(result: Result, as_json: bool) -> None:
    from cluster.cli.summary import print_summary

    print_report(result, as_json, print_summary)


@commands.command()
def run(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Prepare, train, evaluate and report. Run again, it goes on where it stopped."""
    _finish(api.run(recipe, overrides or ()), as_json)


@commands.command()
def prepare(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Read, check and tokenize a recipe's data."""
    _finish(api.run(recipe, overrides or (), until="prepare"), as_json)


@commands.command()
def inspect(
    recipe: RecipeName,
    overrides: Overrides = None,
    rows: Annotated[int, typer.Option(help="How many examples to show.")] = 3,
    split: Annotated[str, typer.Option(help="Where they come from: train, valid or test.")] = "train",
    as_json: AsJson = False,
) -> None:
    """Show examples as the model will get them, their lengths, and what is dropped. Loads no weights."""
    from cluster.cli.inspection import print_inspection

    print_report(api.inspect(recipe, overrides or (), rows, split), as_json, print_inspection)


@commands.command()
def train(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Prepare and train, without evaluating."""
    _finish(api.run(recipe, overrides or (), until="train"), as_json)


@commands.command()
def evaluate(
    target: Annotated[str, typer.Argument(metavar="RECIPE|RUN", help="A recipe, or the folder of a trained run.")],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Score a model. With a RUN and data.path=NEW, score it on new data."""
    from data_pipeline.core.storage import Location

    is_run = target not in built_in_recipes() and Location.of(target).is_folder()
    _finish((api.evaluate if is_run else api.run)(target, overrides or ()), as_json)


@commands.command()
def search(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Tune a recipe's keys, and test the winner on fresh seeds. Run again, it goes on where it stopped."""
    from evaluators.reports.search.terminal import print_search

    print_report(api.run_search(recipe, overrides or ()), as_json, print_search)


@commands.command()
def study(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Train variants with several seeds, and compare them in a table. Run again, it goes on where it stopped."""
    from evaluators.reports.study.page import print_study

    print_report(api.run_study(recipe, overrides or ()), as_json, print_study)


@commands.command()
def generate(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The folder of a trained run.")],
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="A statement; by default standard input.")
    ] = None,
    file: Annotated[str | None, typer.Option(help="A table of statements. Prints JSON Lines.")] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field", metavar="NAME=VALUE", help="A field of the statement, or a column of model.prompt."
        ),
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
    given = dict(map(split_override, fields or ()))
    if file:
        lines = generator.answer(list(generator.read(file)))
    elif text is None and generator.is_complete(given):
        lines = generator.answer([generator.typed("--field", given)])
    elif text is None and sys.stdin.isatty():
        raise InputError("Give a statement as TEXT or on standard input, or a table with --file.")
    else:
        source = sys.stdin.read().strip() if text is None else text
        cells: Row = {"source": source, **given} | ({"steps": steps} if steps else {})
        lines = generator.answer([generator.typed("TEXT", cells)])
    if as_json:
        print_json({"n": len(lines), "rows": lines})
    elif file:
        for line in lines:
            print(json.dumps(line, ensure_ascii=False))
    else:
        _print_answer(lines[0])


def _print_answer(line: Row) -> None:
    if "given" in line:
        print(printable(f"References: {'; '.join(line['given'])}"), file=sys.stderr)
    if isinstance(written := line["prediction"], list):
        written = "\n".join(f"{number}. {text or '(the proof ends)'}" for number, text in enumerate(written, 1))
    print(written)
    for number, sample in enumerate(line.get("samples", ()), 1):
        print(f"\nSample {number}:\n{sample['prediction']}")


@commands.command()
def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The folder of a trained run.")],
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="Where the model is written.")],
    adapter: Annotated[
        bool, typer.Option("--adapter", help="Write the LoRA adapter alone, and not the merged model.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a model that transformers and vLLM load, with its tokenizer, chat template and model card."""
    written = api.export(run, folder, adapter)
    said = f"The model is in {written['folder']}. Its README.md shows how to use it."
    print_result(written, as_json, "\n".join([said, *written["notes"]]))


@commands.command()
def recipes(as_json: AsJson = False) -> None:
    """List the built-in recipes."""
    found = {name: describe(file) for name, file in built_in_recipes().items()}
    listed = [{"name": name, "description": text} for name, text in found.items()]
    lines = (f"{name:{max(map(len, found))}}  {text}" for name, text in found.items())
    print_result({"recipes": listed}, as_json, "\n".join(lines))


@commands.command()
def config(recipe: RecipeName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Print a recipe with every key resolved."""
    resolved = resolve(recipe, overrides or ())
    if as_json:
        print_json(resolved.document)
    else:
        print(resolved.yaml, end="")
