"""The layouts of the `lm` family, its templates, and which rows it holds out."""

import csv
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline import InputError
from data_pipeline.core.example import PAIR_FIELDS
from data_pipeline.core.settings import SPLITS, DataSettings
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.prepare.inputs import open_inputs, table_columns
from data_pipeline.prepare.records import prepare_records
from data_pipeline.readers.chat.messages import read_turns
from data_pipeline.readers.chat.prompts import Prompt
from data_pipeline.readers.chat.reader import Conversations
from data_pipeline.readers.lean.pairs import LeanPairs
from data_pipeline.readers.reader import PLAIN
from data_pipeline.readers.synthetic.pairs import generate_pairs
from data_pipeline.readers.tables import object_rows, read_table
from tests.support.jobs import write_jsonl

FIELDS = {"messages": "list"}


def turns(*texts, who="role", what="content", roles=("user", "assistant")):
    return [{who: roles[at % 2], what: text} for at, text in enumerate(texts)]


def read(rows, prompt=None, **names):
    """Each row's source, target and messages. `rows` are objects, or a file."""
    reader = Conversations(prompt)

    def cells(columns):
        if not isinstance(rows, list):
            return read_table(Location.of(str(rows)), columns)
        return object_rows("table", ((f"line {n}", row) for n, row in enumerate(rows, 1)), columns)

    table = reader.read("table", cells, table_columns(names, FIELDS, reader=reader), None)
    return [(row.cells["source"], row.cells["target"], row.cells["messages"]) for row in table.rows]


def prepared(folder, path, reader, fields=FIELDS, **keys):
    settings = DataSettings(path=str(path), **keys)
    return prepare_records(open_inputs(settings, fields, reader), settings, fields, Location.of(str(folder)))


def ids(records):
    return {split: [row["id"] for row in Shards(records.files(split))] for split in SPLITS}


@pytest.mark.parametrize(
    "row",
    [
        *({answer: "A", prompt: "Q"} for prompt, answer in [("question", "answer"), ("problem", "solution")]),
        *({answer: "A", prompt: "Q"} for prompt, answer in [("input", "output"), ("Prompt", "Response")]),
        {"proof": "A", "statement": "Q", "id": 7, "split": "train"},
        {"name": "n", "file": "f.lean", "line": 3, "docstring": "Q", "formal_statement": "A"},
        {"source": "olympiads", "problem": "Q", "solution": "A", "answer": "4"},
        {"Unnamed: 0": 0, "id": "a", "french": "Q", "german": "A"},
        {"answer": "A", "puzzle": "Q"},
        {"name": "Q", "meaning": "A"},
        {"text": "Q", "summary": "A"},
        {"prompt": "Q", "completion": "A", "question": "x", "answer": "y"},
        {"prompt": turns("Q"), "completion": turns("", "A")[1:]},
        {"prompt": turns("Q"), "completion": "A"},
        {"instruction": "Q", "input": "", "output": "A", "text": "all of it"},
        {"messages": turns("Q", "A"), "prompt": "Q", "prompt_id": "3f"},
        {"dialogue": turns("Q", "A"), "id": 1},
        {"messages": {"role": ["user", "assistant"], "content": ["Q", "A"]}},
        {"messages": turns([{"type": "text", "text": "Q"}], [{"type": "text", "text": "A"}])},
        {"conversations": turns("Q", "A", who="from", what="value", roles=("human", "gpt"))},
    ],
)
def test_a_layout_that_is_evident_needs_no_key(row):
    assert read([row]) == [("Q", "A", None)]


def test_earlier_turns_and_plain_text():
    whole = ["system", "S", "user", "q", "assistant", "a", "user", "Q\n\nI"]
    expected = [("q\n\n[assistant]\na\n\n[user]\nQ\n\nI", "A", whole)]
    alpaca = {"instruction": "Q", "input": "I", "output": "A", "system": "S", "history": [["q", "a"]]}
    assert read([alpaca]) == read([alpaca | {"history": "[['q', 'a']]"}]) == expected
    assert read([{"messages": turns("q", "a", "Q\n\nI", "A", "Thanks"), "system": "S"}]) == expected
    assert read([{"text": "T", "url": "u", "source": "web"}]) == read([{"body": "T"}], text="body")
    assert read([{"text": "T"}]) == [("T", "T", [])]
    reasoned = [*turns("Q"), {"role": "assistant", "content": "A", "reasoning_content": "R"}]
    assert read([{"messages": reasoned}])[0][1] == "<think>\nR\n</think>\n\nA"


def test_a_key_overrides_the_names():
    row = {"question": "q", "answer": "a", "hint": "h", "messages": turns("Q", "A")}
    assert read([row], source="answer", target="question") == [("a", "q", None)]
    assert read([row], target="hint") == [("q", "h", None)]
    assert read([row], messages=None) == [("q", "a", None)]


def test_every_format_gives_the_same_conversations(tmp_path):
    rows = [{"messages": turns(f"Is \\frac{{1}}{{{n}}} 'ℚ'?\n", 'It "is".', "Why?", "So.")} for n in range(3)]
    frame = pd.DataFrame(rows)
    frame.to_parquet(tmp_path / "structs.parquet")
    frame.to_csv(tmp_path / "lists.csv")
    frame.to_json(tmp_path / "by-index.json")
    frame.map(json.dumps).to_csv(tmp_path / "json.csv", index=False)
    frame.map(json.dumps).assign(unused="=1+1").to_excel(tmp_path / "json.xlsx", index=False)
    pd.read_parquet(tmp_path / "structs.parquet").to_csv(tmp_path / "arrays.csv", index=False)
    assert [read(file) for file in tmp_path.iterdir()] == [read(rows)] * 6
    (tmp_path / "columns.json").write_text(json.dumps({"left": ["a", "b"], "right": ["c", "d"]}))
    (tmp_path / "title.csv").write_text("Week 3, draft\n\nanswer;question\nc;a\nd;b\n")
    assert read(tmp_path / "columns.json") == read(tmp_path / "title.csv") == [("a", "c", None), ("b", "d", None)]


@given(st.lists(st.text(), min_size=1, max_size=3), st.sampled_from([json.dumps, repr]))
def test_a_cell_that_spells_turns_gives_them_back(texts, spell):
    assert [turn.content for turn in read_turns(spell(turns(*texts)), "here", "messages")] == texts


@pytest.mark.parametrize(
    ("row", "told"),
    [
        ({"a": "x", "b": "y", "c": "z"}, "no evident layout.*'a', 'b', 'c'.*data.columns.source=.*target="),
        ({"question": "q", "solution": "s", "answer": "a"}, "'question' to 'answer' or 'question' to 'solution'"),
        ({"text": "x", "german": "y"}, "could be plain text.*data.columns.text="),
        ({"Show that two is even": "x", "By rfl": "y"}, "no header"),
        ({"messages": turns("Q")}, "line 1: the conversation has no answer"),
        ({"messages": turns("Q", " ")}, "line 1: the conversation has no answer"),
        ({"messages": turns("", "A")[1:]}, "line 1: the conversation has no user turn"),
        ({"messages": turns("Q", "A", roles=("user", "tool"))}, "line 1, message 2: unknown role 'tool'"),
        ({"messages": turns([{"type": "image"}], "A")}, "line 1, message 1 has a part of type 'image'"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "line 1, message 1 calls a tool"),
        ({"messages": ["Q", "A"]}, "line 1, message 1 must have `role` and `content`"),
        ({"messages": "[{'role': 'user', 'content': '\\frac'}]"}, "line 1, messages: not valid JSON"),
        ({"instruction": "Q", "output": "A", "history": ["q"]}, "line 1: history must be"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(row, told):
    with pytest.raises(InputError, match=told):
        read([row])


def test_a_template_reads_any_column_and_leaves_the_source_as_it_was():
    row = {"Problem": "Q", "level": 3.0, "solution": "A", "hints": ["a", "b"]}
    for prompt, expected in {
        "{{ problem }} ({{ level }}){% for hint in hints %} {{ hint }}{% endfor %} {#1}": "Q (3) a b {#1}",
        r"{source} in \boxed{} or \frac{a}{\sqrt{b}}, x^{level}, {level}": r"Q in \boxed{} or \frac{a}{\sqrt{b}}, x^{level}, 3",  # noqa: E501
    }.items():
        assert read([row], prompt) == [("Q", "A", ["user", expected])]
    assert read([{"b": "1", "a": "2", "c": "3"}], "{a}+{b}") == [("1\n\n2", "3", ["user", "2+1"])]
    listed = {"prompt": turns("Q"), "completion": "A"}
    assert (
        read([listed], "{prompt}!")
        == read([{"messages": turns("Q", "A")}], "{source}!")
        == [("Q", "A", ["user", "Q!"])]
    )
    hinted = read([row | {"hint": "h"}, row], "{{ problem }}{% if hint %} {{ hint }}{% endif %}")
    assert [messages for _, _, messages in hinted] == [["user", "Q h"], None]


@given(st.text())
def test_a_rows_text_is_never_read_as_a_template(text):
    text += "{{ b }} {b}"
    assert Prompt("{a}|").fill({"a": text}, "") == Prompt("{{ a }}|").fill({"a": text}, "") == f"{text}|"


@pytest.mark.parametrize(
    ("prompt", "told"),
    [
        (r"Put it in \boxed{answer}", "names no column"),
        ("{{ problme }}", "line 1 has no column 'problme'.*'problem'"),
        ("{problem} {hint}", "line 2 has no 'hint'"),
        ("{{ problem }} {{ hint }}", "line 2: .*'hint' is undefined"),
        ("{{ problem }} {{ solution }}", "would give them away"),
        ("{{ problem", "not a valid Jinja template"),
        ("{{ problem.__class__.__mro__ }}", "line 1: .*unsafe"),
        ("{{ problem * 99999999 }}", "too large"),
        ("{% for _ in range(100000) %}{{ problem }}{% endfor %}", "1,000 numbers at most"),
        ("{% for _ in range(1000) %}{{ problem * 1000000 }}{% endfor %}", "writes more than"),
    ],
)
def test_a_template_that_cannot_work_is_refused(prompt, told):
    with pytest.raises(InputError, match=told):
        read([{"problem": "Q", "solution": "A", "hint": "h"}, {"problem": "Q", "solution": "A"}], prompt)


def test_an_input_follows_the_columns_that_the_run_was_trained_on():
    known = {"name": "Alpaca", "columns": {"source": "task", "input": "data", "target": "reply", "system": "role"}}
    cells = Conversations().typed("TEXT", {"source": "Q", "data": "I", "role": "S"}, known)
    assert cells["messages"] == ["system", "S", "user", "Q\n\nI"]
    with pytest.raises(InputError, match="no 'task'"):
        Conversations().typed("TEXT", {"data": "I"}, known)


def test_every_family_and_every_prompt_holds_out_the_same_rows(tmp_path):
    pairs = [(cells["source"], cells["target"]) for _, cells in generate_pairs(80, 0)]
    with (file := tmp_path / "pairs.csv").open("w") as stream:
        csv.writer(stream).writerows([("docstring", "formal_statement"), *pairs])
    ours = ids(prepared(tmp_path, file, Conversations()))
    names = {"source": "docstring", "target": "formal_statement"}
    assert len(ours["test"]) > 3
    assert ours == ids(prepared(tmp_path, file, PLAIN, {}, columns=names))
    assert ours == ids(prepared(tmp_path, file, LeanPairs(), PAIR_FIELDS))
    assert ours == ids(prepared(tmp_path, file, Conversations("A long instruction. " * 50 + "{docstring}")))
    chats = write_jsonl(tmp_path / "chats.jsonl", [{"messages": turns(*pair)} for pair in pairs])
    assert ours == ids(prepared(tmp_path, chats, Conversations()))


def test_conversations_with_one_opening_stay_on_one_side(tmp_path):
    rows = [{"messages": turns(f"q{n // 3}", f"a{n}", f"more{n}", f"b{n}")} for n in range(90)]
    found = ids(prepared(tmp_path, file := write_jsonl(tmp_path / "chats.jsonl", rows), Conversations()))
    openings = [{(int(id) - 1) // 3 for id in own} for own in found.values()]
    assert sum(map(len, openings)) == 30
    test = write_jsonl(tmp_path / "test.jsonl", [{"messages": turns(f"q{min(openings[0])}", "another answer")}])
    dropped = prepared(tmp_path, file, Conversations(), test_path=test).manifest["dropped"]
    assert [row["reason"] for row in dropped] == ["a training row that occurs in test"] * 3


def test_a_greeting_that_opens_every_conversation_joins_none(tmp_path):
    def split(name, greeting):
        rows = [{"messages": [*greeting, *turns(f"q{n}", f"a{n}")]} for n in range(40)]
        return ids(prepared(tmp_path, write_jsonl(tmp_path / name, rows), Conversations()))

    assert split("greeted.jsonl", turns("", "Hi")[1:]) == split("plain.jsonl", [])


def test_the_columns_that_are_not_used_are_named(tmp_path):
    rows = [{"index": n, "question": f"q{n}", "choices": "x", "Hint": "h", "answer": "a"} for n in range(40)]
    records = prepared(tmp_path, write_jsonl(tmp_path / "rows.jsonl", rows), Conversations("{question} {hint}"))
    assert records.manifest["sources"][0]["layouts"][0]["unused"] == ["choices"]


def test_a_dataset_gets_its_missing_split_and_another_file_follows_its_columns(tmp_path):
    import datasets

    rows = [{"left": f"q{n}", "right": f"a{n}"} for n in range(40)]
    splits = {"train": datasets.Dataset.from_list(rows[:30]), "test": datasets.Dataset.from_list(rows[30:])}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "set")
    more = write_jsonl(tmp_path / "more.jsonl", [{"right": "A", "left": "Q"}])
    assert ids(records := prepared(tmp_path, tmp_path / "set", Conversations()))["valid"]
    assert len(ids(records)["test"]) == 10
    records = prepared(tmp_path, tmp_path / "set", Conversations(), test_path=more)
    assert [row["source"] for row in Shards(records.files("test"))] == ["Q"]
