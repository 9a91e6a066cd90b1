"""`inspect`, what it says before training, and that `generate` builds the prompts that it shows."""

import json

import pytest

from cluster import api
from cluster.cli.main import main
from cluster.tools.generation import Generator
from data_pipeline import InputError
from data_pipeline.tokenization.tokenizer import Tokenizer
from tests.support.architectures import tiny_folder
from tests.support.commands import read_jsonl
from tests.support.jobs import run_here, write_jsonl
from tests.support.models import tiny_model_folder

TINY = ["model.vocabulary=258", "model.width=8", "model.layers=1", "model.heads=2"]
PROBLEMS = [{"problem": f"p{n}", "level": n % 3, "solution": f"s{n}"} for n in range(40)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_marks_the_scored_tokens_names_the_window_that_fits_and_leaves_nothing(tmp_path, capfd):
    rows = [row | {"split": "train", "solution": "s" * (n + 1)} for n, row in enumerate(PROBLEMS[:10])]
    rows += [PROBLEMS[10] | {"split": "valid"}, PROBLEMS[11] | {"split": "test"}]
    keys = [f"data.path={write_jsonl(tmp_path / 'rows.jsonl', rows)}", *TINY, "model.prompt=Solve: {problem}"]
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", "demo/lm", *keys, "model.window=18", "--split", "test", "--json"])
    out, told = capfd.readouterr()
    assert "Solve: p11\n▶s11</s>◀" in told
    assert "with source='problem', target='solution', split='split'" in told
    assert "model.window drops 30% of the train rows. model.window=21 fits them all." in told
    found = json.loads(out)
    assert found["dropped"] == [{"reason": "longer than model.window=18", "rows": 3, "first": ["8", "9", "10"]}]
    assert [(own["text"], own["scored"]) for own in found["rows"][0]["sequences"][0]["pieces"]] == [
        ("Solve: p11\n", False),
        ("s11</s>", True),
    ]
    assert not api.inspect("demo/lm", [*keys, "model.window=21"])["dropped"]
    assert [file.name for file in tmp_path.iterdir()] == ["rows.jsonl"]


def test_other_families_are_shown_too():
    [pair] = api.inspect("demo/firma", ["data.synthetic_rows=20"], rows=1)["rows"]
    scored = [sequence["pieces"][1]["text"] for sequence in pair["sequences"]]
    assert scored == [f"{pair['reference']}</s>", f"{pair['source']}</s>"]
    [sentence] = api.inspect("demo/nmt", ["data.synthetic_rows=20"], rows=1)["rows"]
    assert sentence["reference"]
    assert "sequences" not in sentence


def test_answers_that_the_tokenizer_cannot_write_are_named_and_many_are_refused(tmp_path):
    model = f"model.name={tiny_model_folder(tmp_path / 'model', 't5', lowercase=True)}"

    def inspected(capitals):
        rows = [row | {"solution": "AB"} if n in capitals else row for n, row in enumerate(PROBLEMS)]
        return api.inspect("lm/smol", [f"data.path={write_jsonl(tmp_path / 'rows.jsonl', rows)}", model])

    assert "The model can never write these answers as they are: row 5 (A B)." in inspected([4])["warnings"]
    with pytest.raises(InputError, match=r"2 of 40 answers, so their scores would be wrong: .*row 5 \(A B\)"):
        inspected([4, 9])


def prompts(run, inputs, *keys):
    generator, tokenizer = Generator(str(run), keys), Tokenizer(run / "model")
    placed = [generator.typed("TEXT", inputs)] if isinstance(inputs, dict) else generator.read(inputs)
    records = [generator._record(cells, place, 1) for place, cells in placed]
    return [example.columns["prompt"] for example in generator.family.make_examples(records, tokenizer)]


def test_generate_builds_the_prompts_of_training(tmp_path, group, capfd):
    keys = [f"data.path={write_jsonl(tmp_path / 'rows.jsonl', PROBLEMS)}", *TINY, "model.system=Be brief."]
    keys += [r"model.prompt=Level {{ level }}: \${{ problem }}$", "train.max_steps=1", "eval.max_new_tokens=2"]
    run_here("demo/lm", run := tmp_path / "run", group, *keys, until="train")
    [shown] = api.inspect("demo/lm", keys, rows=1)["rows"]
    row, expected = PROBLEMS[int(shown["id"]) - 1], [shown["sequences"][0]["pieces"][0]["tokens"]]
    assert f"${row['problem']}$" in shown["sequences"][0]["pieces"][0]["text"]
    problem, level = row["problem"], str(row["level"])
    (tmp_path / "new.csv").write_text(f"level,problem\n{level},{problem}\n")
    assert prompts(run, {"source": problem, "level": level}) == expected
    assert prompts(run, {"problem": problem, "level": level}) == expected
    assert prompts(run, "new.csv") == prompts(run, write_jsonl(tmp_path / "whole.jsonl", [row])) == expected
    with pytest.raises(InputError, match="TEXT has no column 'level'"):
        prompts(run, {"source": problem})
    with pytest.raises(InputError, match="no field 'hint'"):
        prompts(run, {"source": problem, "level": level, "hint": "h"})
    with pytest.raises(SystemExit, match="0"):
        main(["generate", str(run), "--field", f"problem={problem}", "--field", "level=1", "--json"])
    assert json.loads(capfd.readouterr().out)["rows"][0]["source"] == problem


@pytest.mark.slow
def test_conversations_and_plain_text_go_from_a_file_to_generate(tmp_path, group):
    keys = [*TINY, "train.max_steps=1", "eval.max_new_tokens=2", "eval.baseline=false"]
    said = [[("user", f"q{n}"), ("assistant", "a"), ("user", "and?"), ("assistant", f"b{n}")] for n in range(30)]
    chats = [{"messages": [{"role": role, "content": text} for role, text in turns]} for turns in said]
    run_here(
        "demo/lm", run := tmp_path / "chat", group, f"data.path={write_jsonl(tmp_path / 'c.jsonl', chats)}", *keys
    )
    asked = write_jsonl(tmp_path / "asked.jsonl", [chats[0], {"messages": chats[0]["messages"][:3]}])
    alpaca = write_jsonl(tmp_path / "alpaca.jsonl", [{"instruction": "and?", "history": [["q0", "a"]]}])
    found = [*prompts(run, asked), *prompts(run, alpaca), *prompts(run, {"source": "q0"})]
    assert Tokenizer(run / "model").decode(found, special=True) == [*["q0\na</s>and?\n"] * 3, "q0\n"]

    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": f"{n}" * 20} for n in range(10, 40)])
    run_here("demo/lm", run := tmp_path / "text", group, f"data.path={texts}", "model.window=16", *keys)
    lines = read_jsonl(run / "eval/test/predictions.jsonl")
    assert [line["id"] for line in lines[:3]] == [f"{lines[0]['copy_group']}@{n}" for n in (1, 2, 3)]
    (tmp_path / "starts.csv").write_text("text\n12\n")
    found = [*prompts(run, {"source": "12"}), *prompts(run, "starts.csv")]
    assert Tokenizer(run / "model").decode(found, special=True) == ["</s>12"] * 2
    assert len(api.generate(run, ["12", "13"])) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "positions"), [("gpt2", "n_positions"), ("bart", "max_position_embeddings")])
def test_rows_beyond_the_context_length_are_scored_and_crash_nothing(tmp_path, group, kind, positions):
    rows = [row | {"split": "train"} for row in PROBLEMS[:16]]
    for split in ("valid", "test"):
        sizes = [(1, 1), (99, 1), (2, 99), (40, 40), (43, 1)]
        rows += [{"problem": split[0] * p, "solution": "s" * s, "split": split} for p, s in sizes]
    keys = [f"data.path={write_jsonl(tmp_path / 'rows.jsonl', rows)}", "train.max_steps=1", "eval.baseline=false"]
    keys += [f"model.name={tiny_folder(tmp_path / 'model', kind, **{positions: 64})}", "model.lora_rank=0"]
    run_here("lm/smol", tmp_path / "run", group, *keys, "eval.metrics=exact,perplexity")
    lines = read_jsonl(tmp_path / "run/eval/test/predictions.jsonl")
    assert [len(line["reference"]) for line in lines] == [1, 1, 99, 40, 1]
