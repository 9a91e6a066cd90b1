"""Algorithm 1."""

import dataclasses

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.jobs import run
from data_pipeline.core.shards import Shards, write_shard
from data_pipeline.core.storage import Location
from data_pipeline.readers.synthetic.pairs import generate_pairs
from tests.support.firma import NO_DECODING, firma_job
from tests.support.jobs import column, write_jsonl
from trainers.contract.phase import TrainingState
from trainers.contract.settings import TrainSettings
from trainers.firma.curriculum import Course
from trainers.firma.settings import WATCHED, Curriculum

pytestmark = pytest.mark.usefixtures("shared_cache")

LEVELS = np.array([1] * 6 + [3] * 10 + [4] * 4)
COURSE = Course([1, 2, 3, 4], Curriculum(tolerance=0.1, replay_share=0.75))


@pytest.fixture
def state(tmp_path):
    write_shard(file := Location.of(tmp_path / "rows"), pa.record_batch({"level": LEVELS, "fits": LEVELS**0}))
    return TrainingState(
        Shards([file]), Shards([file]), np.arange(20), TrainSettings(max_steps=420, batch_size=2), 0, {}, (0, 0)
    )


def after(state, **results):
    named = {
        name.replace("_", "-"): {WATCHED[level]: loss for level, loss in losses.items()}
        for name, losses in results.items()
    }
    return dataclasses.replace(state, results=named)


def test_a_phase_takes_the_levels_up_to_its_own_and_an_empty_level_is_skipped(state):
    first, second, third, last = (COURSE.lesson(level, state) for level in (1, 2, 3, 4))
    assert second is None
    assert [len(chosen.train) for chosen in (first, third, last)] == [6, 16, 20]
    assert [set(LEVELS[chosen.valid]) for chosen in (first, third, last)] == [{1}, {1, 3}, {1, 3, 4}]
    assert [chosen.max_steps for chosen in (first, third, last)] == [420 * 6 // 42, 420 * 16 // 36, 420]


def test_the_course_trains_no_longer_than_its_epochs_of_all_rows(state):
    state = dataclasses.replace(state, settings=TrainSettings(epochs=5, batch_size=2))
    for level in (1, 3, 4):
        taken = state.steps_taken + COURSE.lesson(level, state).max_steps
        state = dataclasses.replace(state, steps_taken=taken)
    assert state.steps_taken == 5 * 20 / 2
    assert COURSE.replay(4, after(state, level_1={1: 1.0}, level_4={1: 2.0})).max_steps == 5


def test_only_a_level_that_fell_back_is_replayed(state):
    assert COURSE.replay(3, after(state, level_1={1: 1.0}, level_3={1: 1.09, 3: 5.0})) is None
    replay = COURSE.replay(3, after(state, level_1={1: 1.0}, level_3={1: 1.11, 3: 5.0}))
    assert LEVELS[replay.train].tolist() == [1] * 6 + [3] * 2
    assert replay.valid.tolist() == COURSE.lesson(3, state).valid.tolist()
    history = {"level_1": {1: 1.0}, "level_3": {1: 2.0, 3: 2.0}, "level_3_replay": {1: 1.5, 3: 2.5}}
    assert COURSE.fallen_back(4, after(state, **history, level_4={1: 1.4, 3: 2.1, 4: 9.0})) == [1]
    assert COURSE.fallen_back(4, after(state, **history, level_4={1: 1.0, 3: 2.3, 4: 9.0})) == [3]
    assert COURSE.replay(2, after(state, **history)) is None


@pytest.mark.slow
def test_a_real_fall_is_replayed_and_resuming_anywhere_is_exact(tmp_path, group):
    # The rows of level 3 outnumber those of level 1, and look like nothing in them.
    rows = [row for _, row in generate_pairs(160, 0) if int(row["level"]) == 1]
    rows = [row for row in rows if row["split"] != "train"] + [row for row in rows if row["split"] == "train"][:8]
    rows += [
        {"id": f"{n}", "split": "train" if n > 1 else "valid", "level": 3, "topic": ""}
        | {"source": "Q" * (n + 1), "target": f"theorem thm : {'Z' * (n + 1)}"}
        for n in range(42)
    ]
    settings = [
        *(f"data.path={write_jsonl(tmp_path / 'rows.jsonl', rows)}", *NO_DECODING, "model.dropout=0.1"),
        *("train.epochs=1", "train.max_steps=100", "train.learning_rate=0.05", "train.batch_size=2"),
    ]
    unbroken = run(firma_job(tmp_path / "unbroken", *settings), group)
    assert column(unbroken, "phase") == ["level-1"] * 3 + ["level-3"] * 21 + ["level-3-replay"] * 3
    first, fallen, replayed = (losses[WATCHED[1]] for losses in column(unbroken, "valid_losses"))
    assert first * 1.02 < fallen > replayed

    job = firma_job(tmp_path / "broken", *settings)
    for step in (3, 15, 24, 26, None):
        resumed = run(job, group, step)
    for key in ("loss", "phase", "learning_rate", "valid_losses"):
        assert column(resumed, key) == column(unbroken, key)
    best = min((line for line in unbroken[3:] if "valid_loss" in line), key=lambda line: line["valid_loss"])
    assert (job.output / "model/training.json").read_json()["best_step"] == best["step"]


def test_a_level_ends_when_it_has_converged(tmp_path, group):
    settings = [*NO_DECODING, "model.curriculum.levels=[2,4]", "model.curriculum.replay_share=0"]
    still = ["train.learning_rate=1e-30", "train.validate_every=1", "train.validate_rows=4", "train.max_steps=90"]
    history = run(firma_job(tmp_path / "run", *settings, *still), group)
    assert column(history, "phase") == ["level-2"] * 3 + ["level-4"] * 3
    assert history[0]["learning_rate"] * 1e30 == pytest.approx(1 / 3)  # a tenth of its 30 steps warm up
