"""A cluster that is already running: here, the private one of this test process."""

import functools
import os
import signal
import time

import pytest

from benchmarks.jobs import prepare, run
from cluster.config.recipes import family_of, load_recipe
from cluster.config.settings import ClusterSettings
from cluster.runtime.console import Screen
from cluster.runtime.pool import Pool
from cluster.runtime.scoring import HereOrPool
from cluster.runtime.session import Session
from data_pipeline import InputError
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.prepare.examples import prepare_examples
from tests.support.commands import ROOT, proofmill, proofmill_json, read_jsonl
from tests.support.jobs import SMALL, TWO_PHASE, column, make_job, write_jsonl
from tests.support.scoring import noisy_copies

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def session():
    with pytest.MonkeyPatch.context() as patch, Session(ClusterSettings(workers=2, device="cpu")) as session:
        patch.setenv("PYTHONPATH", str(ROOT))
        session.start()
        yield session


@pytest.fixture
def address(session):
    import ray

    return f"cluster.address={ray.get_runtime_context().gcs_address}"


def test_prepared_rows_do_not_depend_on_the_actors(session, tmp_path):
    recipe = load_recipe("demo/grounded")
    family = family_of(recipe)
    records, tokenizer, alone = prepare(recipe, Location.of(tmp_path / "alone"), family)
    with Screen() as screen:
        pool = Pool(session, screen, "test")
        pooled = prepare_examples(records, ["train"], family, tokenizer, Location.of(tmp_path), pool)
    assert len(pooled["train"].files) == 3
    assert list(Shards(pooled["train"].files)) == list(Shards(alone["train"].files))
    assert pooled["train"].summary == alone["train"].summary


def counting_worker(folder):
    with (folder / str(os.getpid())).open("a") as file:
        file.write("x")

    def work(task):
        if task < 0:
            raise InputError("row 3 is bad")
        return task * task

    return work


def test_each_actor_sets_up_once_and_a_mistake_comes_back_as_it_is(session, tmp_path):
    with Screen() as screen:
        pool, make = Pool(session, screen, "test"), functools.partial(counting_worker, tmp_path)
        assert pool(make, range(9)) == [n * n for n in range(9)]
        assert {file.read_text() for file in tmp_path.iterdir()} == {"x"}
        with pytest.raises(InputError, match=r"^row 3 is bad$"):
            pool(make, [1, -1])


def dying_together(folder):
    (folder / f"{os.getpid()}.pid").touch()

    def work(task):
        if task == 0 and not (folder / "died").exists():
            while len(others := list(folder.glob("*.pid"))) < 4:
                time.sleep(0.1)
            time.sleep(1)  # until the others are idle
            (folder / "died").touch()
            for pid in sorted((int(file.stem) for file in others), key=os.getpid().__eq__):
                os.kill(pid, signal.SIGKILL)
        with (folder / "done").open("a") as done:
            done.write(str(task))
        return task

    return work


def test_a_shard_is_done_again_once_when_idle_actors_die_with_its_own(address, tmp_path):
    settings = ClusterSettings(address.partition("=")[2], 4, "cpu", cpus_per_worker=0.25, max_restarts=1)
    with Screen() as screen, Session(settings) as session:
        pool = Pool(session, screen, "test", for_model=True)
        assert pool(functools.partial(dying_together, tmp_path), range(4)) == [0, 1, 2, 3]
    assert sorted((tmp_path / "done").read_text()) == list("0123")


def test_a_users_own_family_runs_stage_by_stage_on_a_cluster(address, tmp_path, group):
    job = [TWO_PHASE, *SMALL, address, "cluster.workers=2", "train.zero_stage=3", f"output={tmp_path}/run"]
    assert proofmill_json("prepare", *job)["scores"] == {}
    assert not (tmp_path / "run/history.jsonl").exists()
    assert proofmill_json("train", *job, "eval.limit=5")["scores"] == {}
    result = proofmill_json("evaluate", *job)
    assert (result["status"], result["scores"]["test"]["n"]) == ("finished", 7)
    assert '"valid_examples": 5' in (tmp_path / "run/model/training.json").read_text()
    direct = run(make_job(tmp_path / "direct", recipe=TWO_PHASE), group)
    assert column(read_jsonl(tmp_path / "run/history.jsonl"), "loss") == pytest.approx(
        column(direct, "loss"), rel=1e-4
    )


def test_more_workers_than_the_cluster_holds(address, tmp_path):
    settings = [address, "cluster.workers=4096", "train.batch_size=4096", f"output={tmp_path}/run"]
    assert "the cluster has" in proofmill("run", "demo/grounded", *settings, expect=2).stderr


def test_the_cluster_refuses_a_wrong_token(address, tmp_path):
    environment = os.environ | {"RAY_AUTH_TOKEN": "0" * 64}
    done = proofmill("run", "demo/grounded", address, f"output={tmp_path}/run", expect=2, env=environment)
    assert "token" in done.stderr.lower()


def test_scores_on_the_pool_are_those_of_one_process(session, address, tmp_path):
    systems = noisy_copies(9000, [0.1, 0.2], topic=["a", "b", "c"] * 3000)
    files = [write_jsonl(tmp_path / f"{number}.jsonl", rows) for number, rows in enumerate(systems)]
    metrics = "bleu,sentence_bleu,chrf,rouge_l,edit_rate,ref_f1"
    command = ["compare", *files, "--metrics", metrics, "--by", "topic", "--resamples", "200"]
    expected = proofmill_json(*command)
    assert proofmill_json(*command, "--cluster", address.partition("=")[2]) == expected
    assert proofmill_json(*command, "--cluster", "local") == expected
    assert "cannot connect" in proofmill(*command, "--cluster", "127.0.0.1:9", expect=2).stderr


def slow_worker():
    return lambda task: (time.sleep(0.5), task, os.getpid())[1:]


@pytest.mark.parametrize(("worth_a_pool", "moves"), [(0.1, True), (30, False)])
def test_work_moves_to_the_pool_only_once_that_pays(session, worth_a_pool, moves):
    with Screen() as screen:
        tasks, workers = zip(
            *HereOrPool(Pool(session, screen, "test"), 2, worth_a_pool)(slow_worker, range(10)), strict=True
        )
    assert tasks == tuple(range(10))
    assert (workers[0], workers[-1] != os.getpid()) == (os.getpid(), moves)
