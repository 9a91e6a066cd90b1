"""`answer` and its vote. Verdicts are math-verify's own, wherever it reads the texts as people mean them."""

import itertools
import os
import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from math import comb
from statistics import fmean

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from math_verify import parse, verify

import cluster
import evaluators
from cluster.config.recipes import scored_metrics
from data_pipeline.core.errors import InputError
from evaluators.checkers.answers import judge
from evaluators.cleaning.final_answer import final_answer
from evaluators.scoring.measure import measure
from evaluators.scoring.options import Options
from tests.evaluators.commands import proofmill_json
from tests.support.commands import ROOT
from tests.support.jobs import write_jsonl
from tests.support.scoring import rows_of, value

TOWER = r"\boxed{9^{9^{9^9}}}"
FORMS = ["2", "2.0", r"\frac{1}{2}", "0.5", r"50\%", r"\sqrt{8}", r"2\sqrt2", "x=2", "(x+1)^2", "x^2+2x+1"]
FORMS += ["(1,2)", r"\{2,1\}", r"\text{(B)}", "1,000"]


def scores(predictions, references, metric="answer", **columns):
    measured = measure([("a", rows_of(predictions, references, **columns))], Options(metrics=metric))
    return measured.row_scores()[metric][0].tolist(), measured.notes


def boxed(answers):
    return [rf"So it is $\boxed{{{answer}}}$." if answer else "I am not sure." for answer in answers]


def test_verdicts_are_those_of_math_verify():
    read = {form: parse(boxed([form])[0]) for form in FORMS}
    pairs = [(one, other) for at, one in enumerate(FORMS) for other in FORMS[max(0, at - 2) : at + 3]]
    expected = [100 * verify(read[gold], read[answer]) for gold, answer in pairs]
    assert len(FORMS) < expected.count(100) < len(pairs) / 2
    assert scores(boxed(answer for _, answer in pairs), [gold for gold, _ in pairs])[0] == expected


RIGHT = [
    (42, "42."),
    (0.5, r"\boxed{\dfrac12}"),
    (1e-05, r"\boxed{\frac{1}{100000}}"),
    ("1,000", "That makes 1000 apples in all."),
    ("1 000", "#### 1,000"),
    ("$x^2+1$", "The answer is 1 + x**2."),
    ("(B)", "The answer is **B**."),
    ("B", r"\boxed{\textbf{(B)}\ 12}"),
    (r"Hence $\boxed{\textbf{(B) }12}$", "12"),
    ("She has 3+4=<<3+4=7>>7 left.\n#### 7", "#### 1. Add\n3 + 4 = 7\n#### Result\nShe has **7** left."),
    (r"We get $\boxed 2$, by 3 steps.", "<think>\\boxed{3}</think>It is 2"),
    ("18 dollars", r"\boxed{\$18.00}"),
    ("25 cm²", "The answer is 25 (twenty-five)."),
    ("60 km/h", "<b>The answer is 60</b>"),
    ("18", "Answer: $18/day"),
    ("18", r"9 eggs at \$2 each make \$18."),
    ("18", "To find the final answer, we take 9 times 2, which is 18."),
    ("18", "Let's answer step by step. She has 9 eggs. So she makes 18 dollars."),
    ("18", "The answer to this question is 18, since that is 9 times 2."),
    (r"0.\overline{3}", r"\boxed{0.\overline{3}}"),
    ("90°", r"Final Answer: The final answer is $90^\circ$. I hope it is correct."),
    (r"\text{yes}", "The answer is yes."),
    (r"\frac32", "1 1/2"),
    (r"2\sqrt{2}", "√8"),
    ("4", r"First \boxed{3}. Wait, that is wrong: \boxed{4}"),
    ("4", "The side is $\\boxed{2}$.\nIts square is $\\boxed{4}$."),
    ("4", r"The answer is 3. No, the answer is 4."),
    ("4", r"\boxed{3}, I thought. The final answer is 4."),
    ("4", r"$\boxed{4}$, as asked for in \boxed{}. The final answer is correct for 3 cases."),
    ("4", r"\boxed{4} \boxed{ 4 }"),
    ("3, 4", r"$x = \boxed{4}$ or $x = \boxed{3}$"),
    (["3", "4"], "<answer>4</answer>"),
]
WRONG = [
    ("4", r"\boxed{3} or \boxed{4}"),
    ("3", r"\boxed{3} or \boxed{4}"),
    ("4", "$\\boxed{2}$\n$\\boxed{3}$\n$\\boxed{4}$"),
    ("4", r"It is \boxed{3}. Or maybe it is \boxed{4}."),
    ("3", r"First \boxed{3}. Wait, that is wrong: \boxed{4}"),
    ("4", r"<think>It is \boxed{4}. Let me check"),
    ("4", r"<think>It is \boxed{4}.</think>"),
    ("4", r"\boxed{4}, or rather \boxed{\frac{4"),
    ("4", r"\boxed{?? ^^ 4}"),
    ("0", "1 000"),
    ("4", ""),
]


def test_answers_as_people_and_models_write_them():
    references, replies = zip(*RIGHT, *WRONG, strict=True)
    found, _ = scores(replies, references)
    assert [case for case, score in zip(RIGHT + WRONG, found, strict=True) if score == 100] == RIGHT
    assert found.count(0) == len(WRONG)


def test_a_reply_that_was_cut_off_must_have_marked_its_answer():
    replies = ["3 + 1 is 4", "The answer is 4", "#### 4\nQuestion: 5", r"\boxed{4}. And 5"]
    found, notes = scores(replies, ["4"] * 4, cut_off=[True] * 4)
    assert found == [0, 0, 100, 100]
    assert "a: 2 replies have no final answer, and score 0. Their ids: 1, 2." in notes


def test_a_reference_with_no_answer_is_left_out_by_name():
    references = ["4", "", "By step 3 the claim holds for 4.", "see the solution", "n/a", "proof", "5"]
    found = evaluators.score(rows_of([["4", "4"]] * 7, references), metrics="answer,answer@2,answer_majority")
    assert {(round(entry["value"], 2), entry["n"]) for entry in found["metrics"].values()} == {(33.33, 3)}
    notes = " ".join(found["notes"])
    assert "4 of 7 rows do not count in answer, answer@2, answer_majority: no final answer" in notes
    assert "Their ids: 2, 3, 4, 5." in notes
    assert "compared with it as texts. Their ids: 6." in notes


def test_pass_at_k_and_the_vote_by_brute_force():
    classes = [["0.5", r"\frac12", "1/2"], ["3", "3.0", r"\sqrt9"], ["x+1", "1+x"], [r"(1,2)"], [""]]
    rng, samples, votes, passes = random.Random(0), [], [], []
    for _ in range(60):
        drawn = rng.choices(range(len(classes)), k=rng.randint(3, 7))
        samples.append(boxed(rng.choice(classes[one]) for one in drawn))
        counts = Counter(one for one in drawn if classes[one] != [""])
        winners = [one for one in counts if counts[one] == max(counts.values())]
        votes.append(100 * (0 in winners) / max(1, len(winners)))
        passes.append(100 * fmean(0 in some for some in itertools.combinations(drawn, 3)))
    assert {0, 50, 100} < set(votes)
    assert scores(samples, ["1/2"] * 60, "answer_majority")[0] == pytest.approx(votes)
    assert scores([texts[::-1] for texts in samples], ["1/2"] * 60, "answer_majority")[0] == pytest.approx(votes)
    assert scores(samples, ["1/2"] * 60, "answer@3")[0] == pytest.approx(passes)


def test_the_greedy_reply_has_no_vote(tmp_path):
    rows = rows_of(["4"] * 12, ["4"] * 12, samples=[["4", "5", "5", "6"]] * 12)
    files = (
        write_jsonl(tmp_path / "a.jsonl", rows),
        write_jsonl(tmp_path / "b.jsonl", [row | {"samples": ["4", "4", "5", "6"]} for row in rows]),
    )
    asked = "--metrics=answer,answer@2,answer_majority", "--resamples=2000", f"-o{tmp_path}/page.html"
    found = proofmill_json("compare", *files, *asked)
    differences = {pair["metric"]: (pair["difference"], pair["p_adjusted"] < 0.05) for pair in found["pairs"]}
    at_2 = pytest.approx(100 * (comb(2, 2) - comb(3, 2)) / comb(4, 2))
    assert differences == {"answer": (0, False), "answer@2": (at_2, True), "answer_majority": (-100, True)}
    entry = found["systems"][str(files[0])]["answer_majority"]
    assert entry["signature"].endswith("|samples:4")
    assert entry["low"] == 0 < entry["high"]


def test_the_limit_of_time_holds_in_a_thread_and_is_told(monkeypatch):
    value("answer", ["1/3"], ["1/3"])
    stuck = psutil.Process(judge.shared_judge()._worker.pid)
    monkeypatch.setattr(judge, "CPU_SECONDS", 0.3)
    with ThreadPoolExecutor(1) as threads:
        found, notes = threads.submit(scores, [[TOWER, TOWER, "2"]], ["2"], "answer_majority").result()
    assert found == [0]
    assert (
        "a: 2 replies passed math-verify's limit of time or memory, and are taken as wrong. Their ids: 1." in notes
    )
    assert not stuck.is_running()


@pytest.mark.slow
def test_the_limit_of_memory(monkeypatch):
    monkeypatch.setattr(judge, "CPU_SECONDS", 600)
    monkeypatch.setattr(judge, "MEMORY_MB", 100)
    own = judge.Judge()
    answer, reference = (own.read(final_answer(text)) for text in (r"\boxed{2^{2^{33}}}", "1/2"))
    assert own.is_right(reference, answer) is None
    assert own.is_right(reference, own.read(final_answer("0.5")))


@pytest.mark.slow
def test_what_sympy_would_run_is_refused_unless_it_is_arithmetic(tmp_path):
    program = r"""
import contextlib, sys, sympy
from evaluators.checkers.answers import worker
def attempt(name):
    code = f"open({name + '-1'!r}, 'w')"
    with contextlib.suppress(PermissionError):
        sympy.sympify(code)
    with contextlib.suppress(PermissionError):
        sympy.lambdify([], sympy.Symbol(code.replace("-1", "-2")), "math")()
attempt("before")
sys.addaudithook(worker.refuse_code)
attempt("after")
assert worker.is_right([False, "2.718282"], [False, r"\sum_{n=0}^{\infty} \frac{1}{n!}"])
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["before-1", "before-2"]


PIECES = [
    r"\boxed{",
    "}",
    "{",
    r"\{",
    "$",
    "####",
    " 4",
    "\n",
    " or ",
    "answer is ",
    "<think>",
    "</think>",
    "(B) ",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "\\", ".", "x"]), max_size=12).map("".join))
def test_whatever_was_reasoned_the_last_box_is_the_answer(text):
    for is_reference, is_cut_off in itertools.product([False, True], repeat=2):
        found = final_answer(text, is_reference, is_cut_off)
        assert found is None or (all(found.texts) and not (found.is_prose and (is_reference or is_cut_off)))
    assert final_answer(rf"<think>{text} .</think>No, it is \boxed{{7}}.").texts == ("7",)


def test_what_a_run_with_samples_scores():
    keys = ["eval.samples=8", "eval.metrics=[answer,answer@4,perplexity]"]
    scored = ["answer", "answer@4", "perplexity", "answer@1", "answer@8", "answer_majority"]
    assert scored_metrics(cluster.load_recipe("demo/lm", keys))[:6] == scored
    with pytest.raises(InputError, match="answer@4 needs 4 predictions for a row, and this run writes 3"):
        cluster.load_recipe("demo/lm", [*keys, "eval.samples=3"])
    with pytest.raises(InputError, match="answer_majority needs 2 predictions"):
        cluster.load_recipe("demo/lm", ["eval.samples=0", "eval.metrics=[answer_majority]"])
