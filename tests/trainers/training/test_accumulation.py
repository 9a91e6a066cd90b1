"""Gradients that a sum in 16 bits would round away."""

import functools
from types import SimpleNamespace

import pytest
import torch

from benchmarks.jobs import on_workers
from trainers.contract.settings import TrainSettings
from trainers.training.checkpoints.engine_state import EngineState
from trainers.training.engine import Engine

# Exact in bf16, and in fp16 under the first loss scale. In either, LARGE + SMALL is LARGE.
LARGE, SMALL = 2**-3, 2**-15
LAYOUTS = [{"zero_stage": stage} for stage in range(4)]
LAYOUTS += [{"zero_stage": stage, "offload_optimizer": True} for stage in (1, 2, 3)]
LAYOUTS += [{"zero_stage": 3, "offload_parameters": True}]
CASES = [TrainSettings(precision="bf16", clip_norm=None, **layout) for layout in LAYOUTS]


class Sum(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix, self.vector, self.unused = (torch.nn.Parameter(torch.ones(n)) for n in ((3, 5), (7,), (2,)))

    def forward(self, slope):
        return (self.matrix.float().sum() + self.vector.float().sum()) * slope


def check_sum(settings, group):
    family = SimpleNamespace(losses=lambda model, rows, step: {"loss": model(rows[0])})
    engine = Engine(Sum(), family, settings, group)
    slopes = [[LARGE, *[SMALL] * 6], [SMALL] * 7][: group.size]
    expected = sum(map(sum, slopes)) / group.size
    for step in (1, 2):
        for slope in slopes[group.rank]:
            engine.backward(engine.losses([slope], None, training=True)["loss"])
        norm = float(engine.step(learning_rate=0.0))
        for name in ("matrix", "vector"):
            gradient = EngineState(engine).held("exp_avg", name).values / (1 - 0.9**step)
            assert gradient.tolist() == pytest.approx([expected] * len(gradient), rel=2e-6), settings
        # Under ZeRO 0, DeepSpeed rounds a copy of the finished sum for its norm.
        assert norm == pytest.approx(expected * 22**0.5, rel=2e-6 if settings.zero_stage else 2**-8)
    engine.close()


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_micro_batches_add_up_in_fp32(group, layout):
    check_sum(TrainSettings(precision="bf16", clip_norm=None, **layout), group)


@pytest.mark.parametrize("layout", LAYOUTS[1:], ids=str)
def test_and_so_they_do_in_fp16(group, layout, monkeypatch):
    # DeepSpeed asks for a CPU with fast fp16 products, and this model has no product.
    monkeypatch.setattr(
        "deepspeed.accelerator.cpu_accelerator.CPU_Accelerator.is_fp16_supported", lambda self: True
    )
    check_sum(TrainSettings(precision="fp16", clip_norm=None, **layout), group)


@pytest.mark.slow
def test_workers_add_up_in_fp32(tmp_path):
    on_workers(2, tmp_path, [functools.partial(check_sum, settings) for settings in CASES])
