import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainers.training.batches import BatchOrder, fullest_pass, micro_batches, share_of
from trainers.training.schedule import rate_factor


@given(st.lists(st.integers(1, 500), min_size=1, max_size=300), st.integers(1, 9), st.integers(0, 3))
def test_each_epoch_has_each_example_once(lengths, batch_size, epoch):
    order = BatchOrder(np.array(lengths), batch_size, [0])
    batches = [order.batch(epoch * order.steps_per_epoch + index) for index in range(order.steps_per_epoch)]
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert sum(len(batch) != batch_size for batch in batches) <= 1


@pytest.mark.parametrize(
    ("most_rows", "tokens", "rows"), [(4, 100, [2, 3]), (1, 100, [0]), (9, 30, [4, 5, 6]), (4, 5, [])]
)
def test_the_pass_that_is_tried_for_memory_is_the_fullest(most_rows, tokens, rows):
    lengths = np.array([60, 55, 50, 45, 10, 10, 9])
    assert fullest_pass(np.arange(7), lengths, most_rows, tokens).tolist() == rows


@given(st.lists(st.integers(1, 500), max_size=40), st.none() | st.integers(1, 9), st.none() | st.integers(1, 900))
def test_micro_batches_are_as_full_as_their_limits_allow(lengths, size, tokens):
    def fits(part):
        load = sum(row["source_tokens"] + 1 for row in part)
        return len(part) == 1 or (len(part) <= (size or 99) and load <= (tokens or load))

    rows = [{"source_tokens": length, "target_tokens": 1} for length in lengths]
    parts = micro_batches(rows, size, tokens)
    assert [row for part in parts for row in part] == rows
    assert all(map(fits, parts))
    assert not any(fits([*part, following[0]]) for part, following in itertools.pairwise(parts))


@given(st.integers(1, 8), st.integers(1, 70))
def test_workers_share_a_batch_evenly(workers, rows):
    shares = [share_of(np.arange(rows), rank, workers) for rank in range(workers)]
    assert sorted(np.concatenate(shares)) == list(range(rows))
    assert np.ptp(list(map(len, shares))) <= 1
    if rows % (2 * workers) == 0:
        assert len(set(map(sum, shares))) == 1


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
