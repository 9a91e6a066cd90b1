"""The stand-in for a GPU refuses what CUDA refuses, and counts the waits that it has."""

import pytest
import torch

from tests.support.devices.simulated import GPU, SECOND_GPU, simulated_gpus
from tests.support.devices.waits import counting_waits

FAULTS = [
    lambda x: x + torch.ones(3),
    lambda x: x + x.to(SECOND_GPU),
    lambda x: x.index_select(0, torch.tensor([1])),
    lambda x: torch.ones(3)[x.long()],
    lambda x: torch.stack([x[0], torch.tensor(1.0)]),
    lambda x: torch.tensor(1.0).add_(x[0]),
    lambda x: x.numpy(),
]
READS = [
    lambda x: x[0].item(),
    lambda x: bool(x.any()),
    lambda x: x.tolist(),
    lambda x: x.nonzero(),
    lambda x: x[x > 0],
    lambda x: x.long().bincount(),
    lambda x: x.repeat_interleave(x.long()),
]
COPIES = [
    lambda x: x.cpu(),
    lambda x: x[[0, 1]],
    lambda x: x[torch.tensor([0, 1])],
    lambda x: x.new_tensor([1.0]),
    lambda x: torch.tensor([1], device=x.device),
    lambda x: x.copy_(torch.ones(3)),
]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_tensor_left_behind_fails(fault):
    with simulated_gpus(), pytest.raises((RuntimeError, TypeError), match="device"):
        fault(torch.arange(3.0, device=GPU))


@pytest.mark.parametrize("wait", READS + COPIES)
def test_each_wait_counts_once(wait):
    with simulated_gpus(), counting_waits() as waits:
        wait(torch.arange(3.0, device=GPU))
    with counting_waits(on_cpu=True) as reads:
        wait(torch.arange(3.0))
    assert (len(waits), len(reads)) == (1, wait in READS)
    assert __file__ in waits[0]


def test_a_model_on_two_devices_keeps_its_values_and_ties_and_needs_no_wait():
    layers, rows = torch.nn.Sequential(*(torch.nn.Linear(3, 3) for _ in range(3))), torch.randn(2, 3)
    layers[1].weight = layers[0].weight
    [expected] = torch.autograd.grad(layers(rows).sum(), layers[0].weight)
    with simulated_gpus():
        first, second = layers[:2].to(GPU), layers[2].to(SECOND_GPU)
        with counting_waits() as waits:
            second(first(rows.to(GPU, non_blocking=True)).to(SECOND_GPU) * torch.tensor(1.0)).sum().backward()
        torch.testing.assert_close(layers[1].weight.grad.cpu(), expected)
    assert not waits
