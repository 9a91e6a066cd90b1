import math

import pytest
import torch
import transformers

from benchmarks.gpu.results import in_processes
from benchmarks.gpu_bench import trainer
from benchmarks.gpu_bench.__main__ import compared
from tests.benchmarks.machine import on_a_bare_machine


@pytest.mark.slow
def test_gpu_bench_gives_the_loop_and_trainer_the_same_losses(tmp_path):
    *sides, comparison = on_a_bare_machine(tmp_path, "gpu-bench", "--only lora")
    assert [side["side"] for side in sides] == ["proofmill", "Trainer, padded", "Trainer, padding-free"]
    assert len(set(sides[0]["losses"])) == 10
    assert comparison["largest_loss_gap"] < 1e-5


@pytest.mark.slow
def test_trainer_in_bf16_takes_fewer_rows_when_memory_runs_out(tmp_path, monkeypatch):
    def cramped(model, **inputs):
        if len(inputs["input_ids"]) > 2:
            raise torch.OutOfMemoryError
        return forward(model, **inputs)

    forward = transformers.Qwen2Model.forward
    monkeypatch.setattr(transformers.Qwen2Model, "forward", cramped)
    monkeypatch.setattr(torch.backends.cuda, "enable_cudnn_sdp", lambda _: None)  # it would outlast the test
    found = trainer.measure("lora", tmp_path, torch.device("cpu"), ["train.precision=bf16"])
    padded, flat = (result for result in found if isinstance(result, dict))
    assert (padded["rows_a_pass"], flat["rows_a_pass"]) == (2, 2)
    assert padded["losses"] == pytest.approx(flat["losses"], rel=1e-3)
    assert padded["losses"] == pytest.approx([math.log(1000)] * 10, rel=0.02)


def test_the_ratio_is_to_the_fastest_peer_and_only_for_the_same_losses():
    def side(name, speed, loss=2.0):
        return {
            "model": "m",
            "precision": "fp32",
            "side": name,
            "tokens_per_second": speed,
            "losses": [3.0, loss],
            "passed": True,
        }

    failed = {"side": "c", "passed": False}
    [found] = compared([side("proofmill", 300), side("a", 100), side("b", 200), failed])
    assert (found["ratio"], found["to"], found["passed"]) == (1.5, "b", True)
    [found] = compared([side("proofmill", 300), side("a", 100, loss=2.01), side("b", 200)])
    assert (found["ratio"], found["passed"]) == (None, False)
    assert compared([failed, side("a", 100), side("b", 200)]) == []


def test_a_process_that_dies_or_hangs_loses_no_other_result():
    works = [("builtins:iter", ["good", {"n": 1}, {"n": 2}]), ("os:_exit", 1)]
    found = list(in_processes(works, None))
    assert [row["n"] for row in found if "n" in row] == [1, 2]
    assert {"part": "os:_exit", "error": "its process died", "passed": False} in found
    assert [row["error"] for row in in_processes([("signal:pause",)], 0.01)] == ["it ran out of time"]
