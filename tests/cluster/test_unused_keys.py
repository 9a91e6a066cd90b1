"""No key is accepted and ignored: in each mode of each family, a key is read by a stage or it is refused."""

import dataclasses
import json
import re
import shutil

import pytest
import yaml

import cluster
from cluster.console import Screen
from cluster.job import Job
from cluster.key_check import IN_EVERY_RECIPE
from cluster.paths import with_absolute_paths
from cluster.recipes import built_in_recipes, checked_recipe, flatten, load_recipe, recipe_layers, unused_in
from cluster.resolving import resolve
from cluster.unused_keys import why_unused
from cluster.workers import InProcess
from data_pipeline.errors import InputError
from tests.support.commands import ROOT, read_jsonl
from tests.support.jobs import of_use, run_here
from tests.support.key_reads import keys_read
from tests.support.models import tiny_model_folder
from tests.support.servers import scripted_server, tiny_chat_model
from tests.support.tiny_mizar import write_library
from trainers.family import BUILT_IN

TINY = [
    *("model.width=8", "model.heads=2", "model.layers=1", "model.vocabulary=280", "data.synthetic_rows=60"),
    *("train.max_steps=4", "train.batch_size=4", "train.warmup_steps=0", "eval.max_new_tokens=4", "eval.limit=2"),
]
ROWS = ["data.valid_rows=4", "data.test_rows=2"]
NO_LEAN = ["eval.samples=0", "eval.round_trip=false", "eval.check_lean=false"]
PRICES = ["eval.endpoint.input_price=1", "eval.endpoint.output_price=1", "eval.endpoint.budget=1"]
MODES = {
    "references": ["demo/grounded"],
    "pretrained closed book": ["demo/closed-book", "model.name={files}/bart"],
    "next steps": ["demo/grounded", "eval.task=next_step", "model.denoise=true", "eval.beams=2"],
    "dense": ["demo/retriever"],
    "bm25": ["demo/retriever", "model.method=bm25"],
    "frequency": ["demo/retriever", "model.method=frequency"],
    "copy": ["demo/nmt", *ROWS, "model.method=copy", "eval.metrics=bleu"],
    "nmt": ["demo/nmt", *ROWS],
    "unmt": ["demo/unmt", *ROWS],
    "xlm": ["demo/xlm", *ROWS],
    "feedback": ["nmt/feedback-small", *ROWS, "data.path={files}/library", "model.feedback.rounds=2"],
    "firma": ["demo/firma", "eval.samples=1", "model.decode_every=1"],
    "adapter": ["demo/firma", "model.name={files}/chat", "model.ablation=base_only", *NO_LEAN],
    "prompted": ["demo/firma", "model.name={files}/chat", "model.baseline=true", *NO_LEAN],
    "endpoint": ["demo/firma", "model.name=m", "model.endpoint={url}", "model.baseline=true", *NO_LEAN, *PRICES],
}
OF_THE_MACHINE = ("cluster.", "wandb.")
"""No family is shown these, so they mean the same in all."""
READ_UNSEEN = re.compile(
    r"family|model\.weights\.\w+"  # read as a whole
    r"|data\.(split_names|duplicates|leakage)"  # read at the first row that is labelled, repeated or leaked
    r"|eval\.lean\.(timeout_seconds|memory_mb)"  # read by the process that training has started
)
OTHER_TEXTS = {"retriever.model": "{width: 8}", "retriever.train": "{epochs: 1}", "eval.without": "[tree]"}


@pytest.fixture(scope="module")
def modes(tmp_path_factory):
    files = tmp_path_factory.mktemp("files")
    tiny_model_folder(files / "bart", "bart")
    tiny_chat_model(files / "chat")
    write_library(files / "library")
    with scripted_server(lambda call: "theorem t : 1 = 1") as url:
        yield {
            mode: (recipe, of_use(recipe, TINY, *(key.format(files=files, url=url) for key in keys)))
            for mode, (recipe, *keys) in MODES.items()
        }


def values_of(recipe):
    return dict(flatten(dataclasses.asdict(recipe)))


def another(key, value):
    if isinstance(value, bool):
        return str(not value).lower()
    return OTHER_TEXTS.get(key, str(value + 2) if isinstance(value, int | float) else "2")


def carry_out(recipe, group):
    with Screen() as screen:
        Job(recipe, screen, InProcess(group)).run("evaluate")


def placed(name, keys, folder):
    """With a cache of its own, or a stage that is skipped would read nothing."""
    return with_absolute_paths(load_recipe(name, [*keys, f"output={folder}/run", "wandb.mode=disabled"]))


def test_the_modes_cover_every_family_and_method(modes):
    recipes = [load_recipe(*mode) for mode in modes.values()]
    assert {recipe.family for recipe in recipes} == set(BUILT_IN)
    for recipe in (recipe for recipe in recipes if hasattr(recipe.model, "method")):
        covered = {other.model.method for other in recipes if other.family == recipe.family}
        assert covered == set(type(recipe.model).__annotations__["method"].__args__)


@pytest.mark.parametrize("mode", MODES)
def test_each_key_is_read_by_a_stage_or_refused(mode, modes, group, tmp_path):
    name, keys = modes[mode]
    recipe = placed(name, keys, tmp_path)
    with keys_read(recipe) as read:
        carry_out(recipe, group)
    unused, ignored = unused_in(recipe), []
    for key, value in values_of(recipe).items():
        if key in read or key.startswith(OF_THE_MACHINE) or READ_UNSEEN.fullmatch(key) or why_unused(key, unused):
            continue
        try:
            load_recipe(name, [*keys, f"{key}={another(key, value)}"])
            ignored.append(key)
        except InputError as error:
            assert key.rpartition(".")[2] in str(error)  # noqa: PT017
    assert ignored == []


def test_each_key_of_the_machine_is_read():
    source = "".join(file.read_text() for file in (ROOT / "cluster").rglob("*.py"))
    keys = [key for key in values_of(load_recipe("demo/nmt")) if key.startswith(OF_THE_MACHINE)]
    assert [
        key for key in keys if not re.search(rf"(settings|cluster|wandb)\.{key.split('.')[1]}\b(?![=`])", source)
    ] == []


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_the_numbers_that_are_refused_do_change_nothing(mode, modes, group, tmp_path):
    name, keys = modes[mode]
    usual, changed = (placed(name, keys, tmp_path / folder) for folder in ("usual", "changed"))
    unused = unused_in(usual)
    numbers = {
        key: n for key, n in values_of(usual).items() if why_unused(key, unused) and type(n) in (int, float)
    }
    for key, number in numbers.items():
        try:  # one by one, since another check may refuse the value
            other = f"{key}={number * 2 + 2 * (not number) if type(number) is int else number / 2}"
            checked_recipe(recipe_layers(name), [*keys, other])
        except InputError:
            continue
        keys = [*keys, other]
    changed = with_absolute_paths(
        checked_recipe(recipe_layers(name), [*keys, f"output={changed.output}", "wandb.mode=disabled"])
    )
    assert len([key for key in numbers if values_of(changed)[key] != numbers[key]]) > 0
    results = []
    for recipe in (usual, changed):
        carry_out(recipe, group)
        run = tmp_path.joinpath(recipe.output)
        files = [*run.glob("history.jsonl"), *sorted(run.glob("eval/*/predictions.jsonl"))]
        timeless = {"tokens_per_second": None, "seconds": None}
        results.append([line | timeless for file in files for line in read_jsonl(file)])
    assert results[0] == results[1] != []


@pytest.mark.parametrize(
    ("recipe", "key", "why"),
    [
        ("demo/nmt", "eval.samples=5", "draws no samples"),
        ("demo/nmt", "eval.samples=3", "draws no samples"),
        ("demo/nmt", "model.heads=4", "lstm"),
        ("demo/nmt", "model.unsupervised.shuffle=3", "model.method is nmt"),
        ("demo/grounded", "eval.samples=5", "next_step"),
        ("demo/grounded", "eval.length_penalty=0.5", "eval.beams is 1"),
        ("demo/retriever", "eval.beams=4", "writes no text"),
        ("grounded/fid-gold", "model.width=64", "facebook/bart-base"),
        ("grounded/retriever-bm25", "train.learning_rate=0.1", "trains nothing"),
        ("demo/retrieved", "retriever.train.tf32=true retriever.train.precision=bf16", "fp32"),
        ("demo/firma", "model.lora_rank=4", "no adapter"),
    ],
)
def test_the_message_names_the_key_and_why(recipe, key, why, tmp_path):
    message = rf"{key.split()[0]} has no effect: .*{why}"
    with pytest.raises(InputError, match=message):
        load_recipe(recipe, key.split())
    written = {name: yaml.safe_load(value) for name, value in (item.split("=") for item in key.split())}
    (file := tmp_path / "mine.yaml").write_text(yaml.safe_dump({"extends": recipe, **written}))
    if key != "eval.samples=3":  # a file may spell the defaults out
        with pytest.raises(InputError, match=f"mine.yaml: {message}"):
            load_recipe(file)


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in_recipes())
def test_a_built_in_recipe_passes_and_so_does_its_resolved_form(name, tmp_path):
    resolved = resolve(name, [])
    (file := tmp_path / "resolved.yaml").write_text(resolved.yaml)
    assert resolve(str(file), []).recipes == resolved.recipes


@pytest.mark.parametrize("name", ["grounded/retriever-bm25", "firma/bfs-prover", "corpus/parallel"])
def test_a_model_that_trains_nothing_takes_the_keys_of_every_recipe(name):
    keys = [f"{key}=2" for key in IN_EVERY_RECIPE if (key, name) != ("model.name", "corpus/parallel")]
    more = ["seed=1", "cluster.workers=2", "cluster.address=auto", "eval.limit=2", "wandb.mode=disabled"]
    assert load_recipe(name, [*keys, *more]).train.max_steps == 2


def test_a_change_to_a_resolved_recipe_is_checked(tmp_path):
    document = resolve("demo/retriever", []).document
    document["eval"]["max_new_tokens"] += 1
    (file := tmp_path / "mine.yaml").write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"eval\.max_new_tokens=65 has no effect"):
        load_recipe(file)


def test_a_search_or_a_study_needs_one_run_that_uses_the_key(tmp_path):
    space = ["search.space.model.heads={choice: [2, 4]}", f"output={tmp_path}"]
    with pytest.raises(InputError, match=r"search\.space: model\.heads has no effect"):
        resolve("demo/nmt", space)
    resolve("demo/nmt", [*space, "search.space.model.architecture={choice: [lstm, transformer]}"])
    resolve("demo/study", ["model.titles_only=true"])  # the closed book alone has no use for it
    with pytest.raises(InputError, match=r"eval\.samples=5 has no effect"):
        resolve("demo/study", ["eval.samples=5"])


def test_a_trained_run_refuses_them_too_and_its_config_is_a_recipe(group, tmp_path):
    run_here("demo/retriever", run := tmp_path / "run", group, "model.method=bm25", "data.synthetic_rows=60")
    with pytest.raises(InputError, match=r"eval\.beams=4 has no effect"):
        cluster.evaluate(run, ["eval.beams=4"])
    with pytest.raises(InputError, match=r"eval\.limit=4 has no effect: `generate` scores nothing"):
        cluster.generate(run, "A group.", ["eval.limit=4"])
    copy = shutil.copy(run / "config.yaml", tmp_path / "copy.yaml")
    assert load_recipe(copy, ["output=elsewhere"]).train.learning_rate == 2e-3
    stored = yaml.safe_load(copy.read_text())
    del stored["unused"]  # as release 0.1.0 wrote it
    (run / "config.yaml").write_text(yaml.safe_dump(stored))
    assert load_recipe(run / "config.yaml", ["output=elsewhere"]).train.learning_rate == 2e-3
