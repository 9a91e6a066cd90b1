"""Full-size runs. Each prints its figures."""

import json
import subprocess
import sys
import time

import pytest

from tests.support.commands import ROOT, proofmill, proofmill_json, read_jsonl, wandb_records
from tests.support.jobs import column

pytestmark = pytest.mark.acceptance


def test_quickstart(tmp_path):
    started = time.monotonic()
    subprocess.run(["make", "quickstart", f"RUNS={tmp_path}"], cwd=ROOT, check=True)
    print(f"make quickstart: {time.monotonic() - started:.0f} s")
    result = proofmill_json("compare", tmp_path / "fid", tmp_path / "closed-book")
    [pair] = [pair for pair in result["pairs"] if pair["metric"] == "ref_f1"]
    assert result["n"] >= 500
    assert pair["low"] > 0
    assert pair["p_adjusted"] < 0.01


def test_the_demo_is_the_same_in_every_layout(tmp_path):
    losses, texts = {}, {}
    for workers in (1, 2):
        for stage in range(4):
            run = tmp_path / f"{workers}-{stage}"
            layout = [f"cluster.workers={workers}", f"train.zero_stage={stage}", "cluster.device=cpu"]
            proofmill("run", "demo/grounded", "train.max_steps=20", "eval.limit=50", *layout, f"output={run}")
            losses[run.name] = column(read_jsonl(run / "history.jsonl"), "loss")
            texts[run.name] = column(read_jsonl(run / "eval/test/predictions.jsonl"), "prediction")
    gap = max(abs(b / a - 1) for found in losses.values() for a, b in zip(losses["1-0"], found, strict=True))
    print(f"largest relative gap between losses: {gap:.1e}")
    assert gap < 1e-4
    assert all(found == texts["1-0"] for found in texts.values())


def test_bart_base_on_proofwiki(tmp_path, corpora):
    data = f"data.path={corpora}/proofwiki/proofwiki_relinked.json.gz"
    size = ["cluster.workers=2", "train.max_steps=30", "train.batch_size=4", "eval.limit=16"]
    print(proofmill("run", "grounded/fid-gold", data, *size, f"output={tmp_path}/run", timeout=3600).stdout)
    training = json.loads((tmp_path / "run/model/training.json").read_text())
    assert training["best_valid_perplexity"] < training["initial_valid_perplexity"]
    assert len(read_jsonl(tmp_path / "run/eval/test/predictions.jsonl")) == 16
    assert sum(record.HasField("history") for record in wandb_records(tmp_path / "run")) == 31


@pytest.mark.parametrize("benchmark", ["scoring peer", "scoring scaling", "page", "calibration"])
def test_benchmarks_run_to_their_end(corpora, benchmark):
    """They print their figures, and fail if a result is wrong. No test judges speed."""
    module, *arguments = benchmark.split()
    assert subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments], cwd=ROOT).returncode == 0
