"""An exported model writes the run's predictions with the code of its card, in a process that has no proofmill."""

import itertools
import json
import shutil
import subprocess
import sys

import pytest
import yaml
from huggingface_hub import ModelCard

import proofmill
from cluster.cli.main import app
from data_pipeline.core.errors import InputError
from data_pipeline.readers.chat.prompts import Prompt
from tests.support.architectures import tiny_folder
from tests.support.commands import read_jsonl
from tests.support.jobs import run_here, write_jsonl

ROWS = [
    {
        "question": f"{'∀ x, ' * (n % 3)}{n} + {n * n}?",
        "topic": f"t{n}",
        "answer": f"It is {n + n * n}.",
        "split": split,
    }
    for n, split in enumerate(["train"] * 8 + ["valid"] + ["test"] * 10)
]
SYSTEM = 'Say ``` "so".\n```\nBe brief.'
CASES = {
    "scratch": (None, True, ["model.vocabulary=300", "model.width=16", "eval.beams=2"]),
    "full": (
        "qwen2",
        True,
        ["model.lora_rank=0", "eval.no_repeat_ngram_size=2", f"model.system={SYSTEM}", 'eval.stop=["e", "i"]'],
    ),
    "merged": ("llama", True, [r"model.prompt=\frac{a}{b} in {topic}: {question} }"]),
    "adapter": ("qwen3", True, ["model.prompt={#1} {{ topic | upper }}: {{ question }}\n"]),
    "qlora": ("llama", True, ["model.quantization=4bit"]),
    "base": ("gpt2", False, ["model.system=Add."]),
    "t5": ("t5", False, []),
    "bart-adapter": ("bart", False, []),
    "text": ("llama", False, ["model.lora_rank=0"]),
}
USER = """
import json, re, sys

written = {}
for name, inputs in json.load(sys.stdin).items():
    card = open(f"{name}/README.md", encoding="utf-8").read()
    exec(re.search(r"(?ms)^(`{3,})python\\n(.*?)^\\1$", card)[2], code := {})
    written[name] = [code["reply"](given) for given in inputs]
assert not {"proofmill", "trainers", "data_pipeline"} & sys.modules.keys()
json.dump(written, open("written.json", "w"))
"""


def trained(folder, group, name, *more):
    kind, chat, keys = CASES[name]
    folder.mkdir(exist_ok=True)
    rows = (
        [{"text": row["question"] + row["answer"], "split": row["split"]} for row in ROWS]
        if name == "text"
        else ROWS
    )
    keys = [*keys, f"data.path={write_jsonl(folder / 'rows.jsonl', rows)}", "eval.max_new_tokens=10"]
    keys += [f"model.name={tiny_folder(folder / 'base', kind, chat)}"] if kind else []
    keys += ["train.max_steps=2", "train.batch_size=4", "train.learning_rate=0.01", "train.warmup_share=0"]
    run_here("demo/lm", folder / "run", group, *keys, "eval.metrics=[chrf]", *more)
    return folder / "run"


@pytest.fixture(scope="module")
def run(tmp_path_factory, group):
    return trained(tmp_path_factory.mktemp("export"), group, "merged", f"model.system={SYSTEM}")


@pytest.mark.slow
def test_transformers_alone_writes_the_runs_predictions(tmp_path, group):
    expected, inputs = {}, {}
    for name, (_, _, keys) in CASES.items():
        run = trained(
            tmp_path / name, group, name, "eval.baseline=true" if name == "merged" else "eval.baseline=false"
        )
        proofmill.export(run, tmp_path / "out" / name, adapter=name.endswith("adapter"))
        lines = read_jsonl(run / "eval/test/predictions.jsonl")
        has_template = any(key.startswith("model.prompt") for key in keys)
        expected[name] = [line["raw"] for line in lines]
        inputs[name] = ROWS[-10:] if has_template else [line["source"] for line in lines]
        assert any(expected[name]), name
        if not name.endswith("adapter"):
            shutil.rmtree(tmp_path / name)
    command = [sys.executable, "-I", "-c", USER]
    subprocess.run(command, input=json.dumps(inputs), text=True, cwd=tmp_path / "out", check=True)
    assert json.loads((tmp_path / "out/written.json").read_text()) == expected


def test_the_card_has_the_scores_and_no_path(run, tmp_path, capsys):
    app(["export", str(run), str(tmp_path / "model"), "--json"], standalone_mode=False)
    written = json.loads(capsys.readouterr().out)
    assert (written["kind"], written["files"]) == (
        "merged",
        [
            *("README.md", "chat_template.jinja", "config.json", "generation_config.json", "model.safetensors"),
            *("tokenizer.json", "tokenizer_config.json"),
        ],
    )
    assert not [file for file in (tmp_path / "model").iterdir() if run.parent.name.encode() in file.read_bytes()]
    card = ModelCard.load(tmp_path / "model/README.md")
    own, base = (
        json.loads((run / "eval" / name / "scores.json").read_text())["metrics"]["chrf"]
        for name in ("test", "test-baseline")
    )
    assert own["value"] != base["value"]
    assert [(result.metric_type, result.metric_value) for result in card.data.eval_results] == [
        ("chrf", own["value"])
    ]
    figures = " | ".join("{value:.2f} [{low:.2f}, {high:.2f}]".format(**entry) for entry in (own, base))
    assert f"| `chrf` | {figures} |" in card.text
    assert f"````text\n{SYSTEM}\n````" in card.text
    assert "| `rows.jsonl` | 19 |" in card.text
    assert "| `train.learning_rate` | `0.01` |" in card.text


def test_a_baseline_with_other_settings_stays_out_of_the_card(run, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    proofmill.evaluate(run, ["eval.max_new_tokens=2", "eval.baseline=false", "eval.stop=[x]"])
    proofmill.export(run, tmp_path / "model", adapter=True)
    assert "Before training" not in (card := (tmp_path / "model/README.md").read_text())
    assert '{"stop": ["x"]}' in card
    assert json.loads((tmp_path / "model/generation_config.json").read_text())["max_new_tokens"] == 2


def test_it_replaces_only_its_own_files_and_is_whole_or_absent(run, tmp_path, monkeypatch):
    proofmill.export(run, folder := tmp_path / "model")
    assert "model.safetensors" not in proofmill.export(run, folder, adapter=True)["files"]
    assert not (folder / "model.safetensors").exists()
    (folder / "README.md").write_text("Mine.")
    with pytest.raises(InputError, match="has changed since `export` wrote it"):
        proofmill.export(run, folder)
    with pytest.raises(InputError, match="`export` did not write it"):
        proofmill.export(run, run.parent / "base")
    monkeypatch.setattr("cluster.tools.exporting.model_card", None)
    with pytest.raises(TypeError):
        proofmill.export(run, tmp_path / "other")
    assert {file.name for file in tmp_path.iterdir()} == {"model", ".model.proofmill"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": {"lora_rank": 0}}, "has no adapter. Leave out --adapter"),
        ({"model": {"baseline": True}}, "trained nothing"),
        ({"family": "translation", "model": {}, "eval": {}, "train": {}}, "only those of lm can be exported"),
    ],
)
def test_what_cannot_be_exported_is_refused(run, tmp_path, change, message):
    config = shutil.copytree(run, tmp_path / "run") / "config.yaml"
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | change))
    with pytest.raises(InputError, match=message):
        proofmill.export(config.parent, tmp_path / "model", adapter=True)
    assert not (tmp_path / "model").exists()


def test_every_short_plain_template_means_the_same_to_str_format():
    for pieces in itertools.product(["{a}", "{", "}", "\\frac", "\\", "^", "a", "{0}", "{a.b}"], repeat=4):
        if "{{" not in (text := "{a} " + "".join(pieces)):
            values = dict.fromkeys((prompt := Prompt(text)).names, "<{x}>")
            assert prompt.as_format().format_map(values) == prompt.fill(values, "row 1")
