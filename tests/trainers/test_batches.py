import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainers.batches import BatchOrder
from trainers.schedule import rate_factor


@given(st.lists(st.integers(1, 500), min_size=1, max_size=300), st.integers(1, 9), st.integers(0, 3))
def test_each_epoch_has_each_example_once(lengths, batch_size, epoch):
    order = BatchOrder(np.array(lengths), batch_size, [0])
    batches = [order.batch(epoch * order.steps_per_epoch + index) for index in range(order.steps_per_epoch)]
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert sum(len(batch) != batch_size for batch in batches) <= 1


def test_batches_group_lengths_and_differ_between_epochs():
    lengths = np.random.default_rng(0).integers(1, 500, 4000)
    order = BatchOrder(lengths, 16, [0])
    padded = sum(lengths[order.batch(index)].max() * 16 for index in range(250))
    assert padded < 1.05 * lengths.sum()
    assert order.batch(0).tolist() != order.batch(250).tolist()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("constant", [0.5, 1, 1, 1, 1, 1]),
        ("linear", [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("cosine", [0.5, 1, 1, 0.8536, 0.5, 0.1464]),
    ],
)
def test_schedules(kind, expected):
    assert [rate_factor(kind, step, 2, 6) for step in range(1, 7)] == pytest.approx(expected, abs=1e-4)
