"""`submit` and `plan` read the data as `prepare` does, and say what they have left out."""

from pathlib import Path

import pytest
from pyarrow import fs

from cluster.cli.main import app
from cluster.config.loading import load_recipe
from cluster.submission import sending
from cluster.tools.preview import preview
from data_pipeline import InputError
from data_pipeline.core import storage
from data_pipeline.core.storage import Location
from data_pipeline.prepare import first_rows
from tests.support.models import tiny_model_folder
from tests.support.services.hub import local_hub

RECIPE = ["demo/lm", "model.vocabulary=300", "wandb.mode=disabled"]
ROWS = "".join(f"{n},{n} + 1,It is {n + 1}.\n" for n in range(300))
GOOD = f"id,source,target\n{ROWS}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(name, *words):
    own = ["output=s3://bucket/run", "--via=kuberay", "--write=job.yaml"] * (name == "submit")
    app([name, *RECIPE, *words, *own], standalone_mode=False)


def refusal(name, *words):
    with pytest.raises(InputError) as raised:
        command(name, *words)
    assert not Path("job.yaml").exists()
    return str(raised.value)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (f"number,colour,size\n{ROWS}", [], "colour"),
        (f"{GOOD}a,b,c,d\n", [], "line 302"),
        (GOOD, ["data.test_rows=400"], "cannot be held out"),
        (GOOD, ["model.window=16", "model.system=" + "a b c " * 9], "The train split is empty"),
    ],
    ids=["columns", "row", "splits", "tokens"],
)
def test_what_prepare_refuses_is_refused_in_its_words(text, keys, message):
    Path("rows.csv").write_text(text)
    [said] = {refusal(name, "data.path=rows.csv", *keys) for name in ("submit", "plan", "prepare")}
    assert message in said


def test_of_a_large_file_only_the_first_rows_are_read_unless_all_are_asked_for(monkeypatch, capfd):
    monkeypatch.setattr(sending, "WHOLE_BYTES", 1000)
    monkeypatch.setattr(first_rows, "FIRST_ROWS", 250)
    Path("early.csv").write_text(GOOD.replace("\n240,", "\n240,,"))
    Path("late.csv").write_text(f"{GOOD}a,b,c,d\n")
    assert "line 242" in refusal("submit", "data.path=early.csv")
    assert "line 302" in refusal("submit", "data.path=late.csv", "--all-rows")
    monkeypatch.setattr("data_pipeline.readers.sources.file_digest", None)  # it would read every byte
    command("submit", "data.path=late.csv")
    assert "Only the first 250 rows were read" in capfd.readouterr().err


def test_a_model_in_a_bucket_gives_its_tokenizer_and_no_weights(tmp_path, monkeypatch):
    Path("bucket").mkdir()
    tiny_model_folder(tmp_path / "bucket/model", "t5")
    Path("rows.csv").write_text(GOOD)
    fetched, download = [], Location.download
    monkeypatch.setattr(storage, "_bucket", lambda *_: fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()))
    monkeypatch.setattr(Location, "download", lambda file, to: (fetched.append(file.name), download(file, to)))
    found = preview(load_recipe("lm/lora", ["model.name=s3://bucket/model", "data.path=rows.csv"]), None)
    assert (found.unchecked, found.manifest["splits"]["train"]["examples"] > 200) == ([], True)
    assert ("tokenizer.json" in fetched, "model.safetensors" in fetched) == (True, False)


def test_data_that_only_the_cluster_has_is_named_and_the_rest_is_read(tmp_path, monkeypatch, capfd):
    Path("bad.csv").write_text(f"{GOOD}a,b,c,d\n")
    assert "line 302" in refusal("submit", "data.path=/on/the/nodes.csv", "data.test_path=bad.csv")
    assert "no such file" in refusal("plan", "data.path=missing.csv")
    with local_hub(monkeypatch, tmp_path / "home"):
        command("submit", "data.path=/on/the/nodes.csv", "data.test_path=lab/private")
    said = capfd.readouterr().err
    assert "Not read here: data.path=/on/the/nodes.csv: this machine has no such file." in said
    assert "Not read here: data.test_path=lab/private" in said
