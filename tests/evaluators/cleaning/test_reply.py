import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evaluators.cleaning.answer import Answer
from evaluators.cleaning.english import clean_english
from evaluators.cleaning.marks import reasoning_opened_by
from evaluators.cleaning.reply import clean_reply, looks_like_a_reply, read_passages, read_reply
from tests.support.data.replies import ANSWER_TAGS, END_TOKENS, REASONING, indented

CODE = "theorem t (n : ℕ) :\n  n + 0 = n := by sorry"
LINE = "theorem t : 1 = 1"
DRAFT = "Perhaps\n```lean\ntheorem draft : 1 = 2\n```\nNo."
FOUND = Answer(CODE, CODE)


@pytest.mark.parametrize(("opening", "closing"), REASONING)
def test_reasoning_is_not_the_answer(opening, closing):
    for raw in (f"{opening}{DRAFT}{closing}{CODE}", f"{DRAFT}\n{closing}\n\n{CODE}", f"{opening}{closing} {CODE}"):
        assert clean_reply(raw) == FOUND
        assert looks_like_a_reply(raw)
    for clean in (clean_reply, clean_english):
        assert clean(f"{opening}{DRAFT}") == Answer("", "", "reasoning_cut_off")
        assert clean(f"{opening}{DRAFT}{closing}\n") == clean(DRAFT + closing) == Answer("", "", "only_reasoning")


@pytest.mark.parametrize("end", END_TOKENS)
def test_a_reply_ends_with_its_turn(end):
    for raw in (CODE + end, f"{CODE} {end}\n{end}", f"```lean\n{CODE}\n```{end}user\n<think></think>{DRAFT}"):
        assert clean_reply(raw) == FOUND
    assert clean_reply(f"<think>Hm.{end}").no_answer == "reasoning_cut_off"


@pytest.mark.parametrize(("opening", "closing"), ANSWER_TAGS)
def test_tags_around_the_answer_go(opening, closing):
    for raw in (f"{DRAFT} {opening} {CODE} {closing}\n{DRAFT}", opening + CODE, CODE + closing):
        assert clean_reply(raw) == FOUND
    assert clean_reply(f"{opening}{LINE}{closing} No.</think>{opening}{CODE}{closing}") == FOUND
    assert clean_reply(opening + closing).no_answer == "empty"


@pytest.mark.parametrize(
    "raw",
    [
        f"<think>a</think>Wait.<think>{DRAFT}</think>{CODE}",
        f"{CODE}\n<think>{DRAFT}",
        f"<think>a</think>{CODE}</think>",
        f"<think>a</think>{DRAFT}</think>{CODE}",
        f"<think>End with </think> and then <|im_end|>. Use `</think>`. {DRAFT}</think>{CODE}",
        f"<think><reasoning>a</reasoning>{DRAFT}</think>{CODE}",
        f"<think>{DRAFT[:-4]}</think>```lean\n{CODE}\n```",
        f"<think>It is `n`</think>`lean` says:\n```\n{CODE}\n```",
        f"Let me see. <think> {DRAFT} </think> {CODE}",
        f"<pad> {CODE}</s><pad><pad>",
        f"</s><s>{CODE}</s>",
        f"<|im_start|>assistant\n{CODE}<|im_end|>",
        f"<|im_start|>user\n{DRAFT}<|im_end|>\n<|im_start|>assistant\n<think>a</think>{CODE}<|im_end|>",
        f"<s>[INST] {DRAFT} [/INST] {CODE}</s>",
        f"<｜begin▁of▁sentence｜><｜User｜>{DRAFT}<｜Assistant｜><think>a</think>{CODE}",
        f"<|start|>assistant<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>{CODE}",
        f"<|channel|>final<|message|>{CODE}<|return|>",
        f"analysisWe see.assistantcommentary {DRAFT}assistantfinal{CODE}",
    ],
)
def test_marks_in_company(raw):
    assert clean_reply(raw) == FOUND


def test_earlier_passages_are_kept_for_a_step_that_finds_nothing_in_the_last():
    replies = read_passages("<think>a</think>One.<think>b</think>Two.")
    assert [(reply.text, reply.no_answer) for reply in replies] == [
        ("Two.", None),
        ("One.", None),
        ("", "only_reasoning"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "theorem t : (f <| g <|x|>.1) = (a <|> b) := by simp [think]",
        "theorem t (x : BitVec 8) :\n  ~~~x &&& x = 0 ∧\n  ~~~ x\n  = y",
        "<s> is the group that s generates, and <r, s> is not <s>.",
        "The answer is <s>three</s> four.",
        "The tag `<think>` opens it, `</think>` closes it, and `<|im_end|>` ends the turn.",
        'def close : String := "</think>"',
        "Models write <think> and </think> around it, and end with <|im_end|>.",
        "A <think> is left open here.",
        "analysis of the sum shows that it is final.",
        "Put it between ``` marks, or (```) and ``` if you like.",
        "Write ```lean before it.",
        "> a\n> b",
    ],
)
def test_honest_text_is_left_alone(text):
    assert clean_reply(text) == clean_reply(f"<think>a</think>{text}<|im_end|>") == Answer(text, text)


@pytest.mark.parametrize(
    ("prompt", "mark"),
    [
        ("<｜Assistant｜><think>\n", "<think>\n"),
        ("<|im_start|>assistant\n<think>\n\n</think>\n\n", ""),
        ("Use <think> tags.<|im_end|>\n<|im_start|>assistant\n", ""),
        ("[|assistant|]<thought>\n", "<thought>\n"),
        ("\n<|begin_assistant|>\nHere are my reasoning steps:\n", "Here are my reasoning steps:\n"),
    ],
)
def test_whether_a_prompt_ends_in_reasoning(prompt, mark):
    assert reasoning_opened_by(prompt) == mark


@pytest.mark.parametrize(
    "block",
    [
        *(f"```{language}\n{CODE}\n```" for language in ("", "lean4", " Lean 4", "lean title='a'", "{.lean}")),
        f"~~~lean\n{CODE}\n~~~",
        f"~~~\n{CODE}\n~~~",
        f"````lean\n{CODE}\n````",
        f"````markdown\n```lean\n{CODE}\n```\n````",
        f"```lean\n{CODE}\n```".replace("\n", "\r\n"),
        "1. Step:\n" + indented(" " * 5, f"```lean\n{CODE}\n```"),
        "- ```lean\n" + indented("  ", f"{CODE}\n```"),
        f"1. Step:\n   ```lean\n{CODE.replace('  ', ' ' * 5)}\n   ```",
        indented("> ", f"```lean\n{CODE}\n```"),
        f"```lean\n{CODE}```",
        f"```lean\n{CODE}``` That is it.",
        f"```lean\n{CODE}\n``` That is it.",
        f"```lean {CODE}\n```",
        f"```{CODE}```",
        f"It is this. ```lean\n{CODE}\n```",
        f"It is:```\n{CODE}\n```",
        f"It is: ```\n{CODE}\n```",
    ],
)
@pytest.mark.parametrize("before", ["", f"{DRAFT}\n", f"{DRAFT}\n```\nBetter:\n", "Between ``` marks:\n"])
def test_fences_as_models_write_them(block, before):
    for after in ("", "\nDone.", "\n```", "\nDone.\n```\nAsk for more."):
        assert clean_reply(before + block + after) == FOUND, after


@pytest.mark.parametrize(
    "raw",
    [f"```lean {LINE}```", f"```{LINE}```", f"So ```lean4 {LINE} ``` it is.", f"{LINE}\n```", f"```\n{LINE}"],
)
def test_fences_around_one_line(raw):
    assert clean_reply(raw).scored == LINE


def test_a_longer_fence_holds_a_shorter_one():
    code = f"/-- As in\n```lean\nexample : True := trivial\n```\n-/\n{CODE} -- see ```"
    assert clean_reply(f"````lean\n{code}\n````").scored == code


def test_the_parts_of_a_reply():
    reply = read_reply("Take `a`:```Lean\nb\n```\nor ``c ` d``, in ``` marks:\n```\n```\n~~~text\ne")
    assert [(b.text, b.language, b.closed) for b in reply.blocks] == [
        ("b\n", "lean", True),
        ("e\n", "text", False),
    ]
    assert [prose.strip() for prose in reply.prose] == ["Take `a`:", "or ``c ` d``, in ``` marks:", ""]
    assert clean_reply("```lean\n```").no_answer == clean_reply(" \n").no_answer == "empty"


BLOCKS = st.builds(
    lambda margin, fence, language, code: indented(margin, f"{fence}{language}\n{code}\n{fence}"),
    st.sampled_from(["", "  ", "> "]),
    st.sampled_from(["```", "````", "~~~"]),
    st.sampled_from(["", "lean", "python"]),
    st.sampled_from([CODE, LINE, "- a\n\n> b", "x -- between ```", "`a`"]),
)


@settings(max_examples=100, derandomize=True)
@given(st.lists(BLOCKS | st.sampled_from(["Text.", "# Title", "In ``` marks:"]), max_size=6).map("\n\n".join))
def test_sound_markdown_is_read_as_commonmark_has_it(text):
    expected = [(token.content, token.info) for token in MarkdownIt().parse(text) if token.type == "fence"]
    assert [(block.text, block.language) for block in read_reply(text).blocks] == expected


PIECES = ["```", "````", "~~~", "lean", "`", "\n", "\r", " ", "\t", "> ", "- ", "a", ":", ".", "\0", "\f"]
PIECES += ["<think>", "</think>", "<answer>", "</s>"]


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_gives_an_answer_or_a_cause(raw):
    reply = read_reply(raw)
    assert bool(reply.text) != bool(reply.no_answer)
    for block in reply.blocks:
        assert "".join(block.text.split())[-1:].replace("\ufffd", "\0") in reply.text[block.start : block.end]
