import io
import os
import pty
import re
import termios

import pytest
from rich.cells import cell_len
from rich.console import Console

from evaluators.reports.search.terminal import live_table, live_trials, print_search
from tests.support.data.searches import PARAMETERS, document, pruned_trials, ranges, trial

HOSTILE = "[bold]\x1b[2Jtext\nmore"
MANY = PARAMETERS | {f"model.threshold_of_level_{n}": ranges(1)["x0"] for n in range(6)}


def printed(renderable, width):
    console = Console(file=io.StringIO(), width=width)
    console.print(renderable)
    return console.file.getvalue().splitlines()


def running_search():
    trials = pruned_trials(100, MANY)
    trials[3] = trial(3, trials[3]["params"], [], "running")
    return document(trials, MANY, status="running")


@pytest.mark.parametrize(("width", "height"), [(50, 12), (80, 24), (130, 40), (240, 120)])
def test_the_live_table_fits_and_keeps_what_matters(width, height):
    search = running_search()
    lines = printed(live_table(search, width, height), width)
    assert len(lines) < height
    assert max(map(cell_len, lines)) <= width
    rows = {line[:3]: line for line in lines if re.match(r"\d{3} (?!trials)", line)}
    assert {"000", "003", "099", search["best"]["id"]} <= set(rows)
    assert f"{search['best']['objective']:.4f}" in rows[search["best"]["id"]]
    assert not any("…" in row for row in rows.values())
    assert ("Not shown" in lines[-1]) == (len(rows) < 100)
    assert len(rows) == 100 or f"{100 - len(rows)} trials" in lines[-1]


def test_a_terminal_is_measured_though_the_standard_streams_go_to_the_log(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (11, 60))
    with open(terminal, "w", closefd=False) as file, live_trials(Console(file=file)) as update:
        update(running_search())
    os.write(terminal, b"END")
    seen = b""
    while not seen.endswith(b"END"):
        seen += os.read(reader, 1 << 16)
    os.close(reader)
    os.close(terminal)
    assert "Not shown: 96 trials" in seen.decode()
    assert max(map(len, re.findall("─+", seen.decode()))) <= 60


def test_a_file_gets_one_line_for_each_event():
    first, second = {"x0": 0.5}, {"x0": 0.25}
    earlier = trial(0, first, [3.0, 2.0, 1.5])
    moments = [
        [trial(1, second, [], "running")],
        [trial(1, second, [], "running") | {"steps": 7}],
        [trial(1, second, [2.5], "running"), trial(2, first, [], "running"), trial(3, first, [], "running")],
        *[[trial(1, second, [2.5, 1.5, 1.0]), trial(2, first, [4.0]), trial(3, first, [], reason=HOSTILE)]] * 2,
    ]
    with live_trials(Console(file=(file := io.StringIO()))) as update:
        for trials in moments:
            update(document([earlier, *trials], ranges(1)))
    assert file.getvalue().splitlines() == [
        "Trial 000 finished at step 90: valid_loss 1.5000, the best so far",
        "Trial 001 started: x0=0.25",
        "Trial 001 at step 10: valid_loss 2.5000",
        "Trial 002 started: x0=0.5",
        "Trial 003 started: x0=0.5",
        "Trial 001 at step 30: valid_loss 1.5000",
        "Trial 001 finished at step 90: valid_loss 1.0000, the best so far",
        "Trial 002 stopped at step 10: valid_loss 4.0000",
        "Trial 003 failed at step 0: [bold]\ufffd[2Jtext more",
    ]


def summary(search):
    console = Console(file=io.StringIO())
    print_search(console, search)
    return console.file.getvalue()


def test_the_summary(tmp_path):
    parameters = {"model.name": {"kind": "choice", "choices": [HOSTILE]}, **ranges(1)}
    trials = [trial(n, {"model.name": HOSTILE, "x0": n / 32}, [60.0, 55.0, 50.0 - n]) for n in range(30)]
    trials.append(trial(30, trials[0]["params"], [], reason="out of memory"))
    confirmation = {"verdict": "no_better", "message": "Within chance.", "comparison": None}
    for name in ("best.yaml", "report.html"):
        (tmp_path / name).touch()
    text = summary(document(trials, parameters, output=str(tmp_path), confirmation=confirmation, notes=[HOSTILE]))
    assert re.findall(r"^(\d{3}) .*finished", text, re.M) == [f"{n:03}" for n in (*range(29, 9, -1), 0)]
    assert re.search(r"^x0 +0.90625 +0$", text, re.M)
    for said in ("Not shown: 10 trials", "030 failed: out of memory", "nothing better.\nWithin chance.", "[bold]"):
        assert said in text
    assert text.endswith(f"Best recipe: {tmp_path}/best.yaml\nReport: {tmp_path}/report.html\n")
    assert "\x1b" not in text


@pytest.mark.parametrize(("count", "said"), [(0, "No trial has finished"), (8, "005, 006, 007 failed for other")])
def test_the_summary_of_a_search_without_a_best_trial(tmp_path, count, said):
    trials = [trial(n, {"x0": 0.5}, [], reason=f"reason {n}") for n in range(count)]
    text = summary(document(trials, ranges(1), output=str(tmp_path), status="failed"))
    assert said in text
    assert "best.yaml" not in text
