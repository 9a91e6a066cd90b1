"""A command replaces only what that command wrote."""

import json
import os
from pathlib import Path

import pytest

from cluster.cli.main import app
from data_pipeline.core.errors import InputError

PREDICTIONS = "prediction,reference\na b,a b\nc,d\n"
WRITERS = [
    ["score", "b.csv", "-o"],
    ["score", "b.csv", "--rows"],
    ["compare", "b.csv", "./b.csv", "-o"],
    ["compare", "b.csv", "./b.csv", "--rows"],
    ["submit", "demo/nmt", "data.path=synthetic", "--via=slurm", "--write"],
    ["submit", "demo/nmt", "output=s3://bucket/run", "--via=kuberay", "--write"],
]


def command(*words):
    app(list(map(str, words)), standalone_mode=False)


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def refused(*words, match):
    before = contents()
    with pytest.raises(InputError, match=match):
        command(*words)
    assert contents() == before


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "b.csv"):
        Path(name).write_text(PREDICTIONS)


@pytest.mark.parametrize("words", WRITERS, ids=" ".join)
def test_a_file_is_replaced_only_by_its_writer_and_only_as_it_was_left(words):
    Path("link.csv").symlink_to("a.csv")
    os.mkfifo("pipe.csv")
    for target in ("a.csv", "link.csv", "pipe.csv"):
        refused(*words, target, match="csv exists, and `.*` did not write it")
    refused(*words, "b.csv", match=r"b\.csv")

    (out := Path("out.csv")).touch()  # as mktemp leaves it
    command(*words, out)
    first = out.stat().st_ino
    command(*words, out)
    assert (out.stat().st_ino != first, out.stat().st_size > 0) == (True, True)
    for other in (other for other in WRITERS if (other[0], other[-1]) != (words[0], words[-1])):
        refused(*other, out, match="did not write it")
    out.write_text(out.read_text() + "my note\n")
    refused(*words, out, match=r"out\.csv has changed since")
    out.unlink()
    command(*words, out)


def test_nothing_is_written_if_one_of_the_targets_is_refused():
    refused("score", "b.csv", "-o", "new.md", "--rows", "a.csv", match="did not write it")


def test_a_fetched_copy_follows_its_source_and_spares_all_else():
    for name in ("remote/wandb/run", "remote/old.txt", "copy.partial/mine.txt", "mine/notes.txt"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("text")
    Path("remote/run.json").write_text(json.dumps({"status": "running"}))
    refused("jobs", "fetch", "./remote", "mine", match=r"notes\.txt exists")
    refused("jobs", "fetch", "./remote", "a.csv", match="not a folder")
    command("jobs", "fetch", "./remote", "copy")
    Path("remote/old.txt").unlink()
    Path("copy/wandb/run.synced").write_text("by wandb sync")
    command("jobs", "fetch", "./remote", "copy")
    assert sorted(file.name for file in Path("copy").iterdir()) == ["run.json", "wandb"]
    assert Path("copy.partial/mine.txt").exists()
    Path("copy/run.json").write_text("edited")
    refused("jobs", "fetch", "./remote", "copy", match=r"run\.json has changed")


def test_a_mirror_keeps_a_folder_that_the_user_put_there():
    (mine := Path("mirror/models/google-t5--t5-small")).mkdir(parents=True)
    (mine / "model.safetensors").write_text("my own weights")
    refused("fetch", "demo/grounded", "model.name=google-t5/t5-small", "--to=mirror", match="did not write it")


@pytest.mark.parametrize("words", [["run", "demo/nmt"], ["search", "demo/search"], ["study", "demo/study"]])
@pytest.mark.parametrize("name", ["notes.txt", "config.yaml", "run.json", "search.json", "study.json", "start/x"])
def test_an_output_that_holds_a_file_of_the_users_is_refused(words, name):
    (file := Path("out", name)).parent.mkdir(parents=True)
    file.write_text('{"mine": true}')
    refused(*words, "output=out", match="is not a|not written by proofmill")
