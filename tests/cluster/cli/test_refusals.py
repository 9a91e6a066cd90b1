"""Mistakes that a job finds before it starts Ray or writes a run folder."""

import pytest

from cluster import evaluate, load_recipe, run
from cluster.config.paths import with_absolute_paths
from cluster.folders.run import RunFolder
from data_pipeline import InputError
from tests.support.jobs import TWO_PHASE, write_jsonl


@pytest.fixture(autouse=True)
def ray_stays_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.glob("**/examples"))  # the first thing that Ray makes


def begin(*overrides, hashes=None):
    recipe = with_absolute_paths(load_recipe("demo/grounded", ["output=run", *overrides]))
    folder = RunFolder(recipe.output)
    with folder.locked():
        folder.begin(recipe, hashes or {})
    return folder


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data.path=absent.csv"], "absent.csv: no such file"),
        (["data.path=null"], "data.path is not set"),
        (["data.path=data.csv"], "no column 'source'. Its columns are: 'a', 'b'"),
        (["data.path=data.csv", "data.columns.source=a", "data.columns.target=b"], "line 3: 3 cells"),
        (["cluster.workers=4096", "train.batch_size=4096"], "cluster.workers=4096: each needs"),
        (["cluster.address=127.0.0.1:9"], "cluster.address=127.0.0.1:9: cannot connect"),
        (["model.init_from=absent"], "model.init_from=.*absent is not a run folder"),
        (["model.name=./absent/model"], "model.name=./absent/model cannot be loaded"),
        (["eval.max_new_tokens=5000"], "eval.max_new_tokens=5000"),
        (["data.path=~nobody-here/a.csv"], "~nobody-here/a.csv: "),
        (["data.valid_fraction=0.5", "data.test_fraction=0.5"], "leave no rows for training"),
        (["train.precision=fp16", "cluster.device=cpu"], "fp16 needs a GPU"),
        (["train.precision=fp16", "train.zero_stage=0"], "cannot train in fp16"),
        (["output=data.csv"], "exists and is not a run folder"),
        (["output=."], "exists and is not a run folder"),
        (["output=data.csv/run"], "cannot be made"),
    ],
)
def test_mistakes(tmp_path, overrides, message):
    (tmp_path / "data.csv").write_text("a,b\n1,2\n1,2,3\n")
    with pytest.raises(InputError, match=message):
        run("demo/grounded", ["output=run", *overrides])
    assert not (tmp_path / "run").exists()


def test_a_metric_that_the_family_cannot_give():
    with pytest.raises(InputError, match="has no perplexity"):
        run(TWO_PHASE, ["eval.metrics=perplexity"])


@pytest.mark.parametrize(
    "change", ["seed=1", "data.seed=1", "train.max_steps=9", "model.references=2", "data.columns.id=name"]
)
def test_another_run_is_never_written_over(tmp_path, change):
    begin()
    before = {file: file.read_bytes() for file in (tmp_path / "run").iterdir()}
    with pytest.raises(InputError, match=f"holds a different run: {change.partition('=')[0]} is "):
        run("demo/grounded", ["output=run", change])
    assert {file: file.read_bytes() for file in (tmp_path / "run").iterdir()} == before


def test_layout_is_no_part_of_a_runs_identity():
    first = begin().record()["wandb_id"]
    layout = ["train.zero_stage=3", "train.micro_batch_size=2", "train.checkpoint_every=7", "cluster.workers=2"]
    folder = begin(*layout, "train.offload_optimizer=true", "eval.limit=3", "wandb.mode=disabled")
    assert (folder.record()["wandb_id"], folder.recipe().eval.limit) == (first, 3)


def test_changed_data_is_another_run(tmp_path):
    write_jsonl(tmp_path / "data.jsonl", [{"source": "a", "target": "b"}])
    begin("data.path=data.jsonl", hashes={"data.path": "what it was"})
    with pytest.raises(InputError, match=r"the content of data\.path has changed"):
        run("demo/grounded", ["output=run", "data.path=./data.jsonl"])


def test_changed_starting_weights_are_another_run(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/model.safetensors").write_text("retrained")
    begin("model.name=base", hashes={"model.name": "what it was"})
    with pytest.raises(InputError, match=r"the content of model\.name has changed"):
        run("demo/grounded", ["output=run", "model.name=base"])


def test_one_job_at_a_time_holds_a_run_folder():
    with begin().locked(), pytest.raises(InputError, match="in use by a job that is still running"):
        begin()


def test_a_run_with_no_model_cannot_be_evaluated():
    begin()
    with pytest.raises(InputError, match="has no trained model yet"):
        evaluate("run")


def test_a_later_format_is_refused():
    begin().update(format_version=99)
    with pytest.raises(InputError, match="later proofmill"):
        run("demo/grounded", ["output=run"])
