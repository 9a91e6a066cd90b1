"""A real Ray cluster that scales up, is busy, or has logical GPUs."""

import json
import shutil
import time

import pytest
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

from tests.support.commands import PROOFMILL, ROOT
from tests.support.jobs import SMALL
from tests.support.services.hosts import BUCKET, Cluster, Network, eventually

pytestmark = [pytest.mark.slow, pytest.mark.acceptance]

TELLING = """
import os
from mine import TwoPhase

class Telling(TwoPhase):
    def phases(self):
        return super().phases()[:1]

    def losses(self, model, rows, step):
        assert os.environ["NCCL_DEBUG"] == "WARN"
        return super().losses(model, rows, step)
"""
HOLD_EVERY_CPU = """
import ray, time, pathlib
ray.init("auto")
ray.util.placement_group([{"CPU": 2}] * 2).wait(120)
pathlib.Path("held").touch()
while pathlib.Path("held").exists():
    time.sleep(0.2)
"""


@pytest.fixture(scope="module")
def cluster():
    network = Network()
    identity = dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), FAKE_HEAD_NODE_ID)
    try:
        config = f"--autoscaling-config={ROOT}/tests/support/autoscaling.yaml"
        scaling = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1"}
        yield Cluster(network, config, PYTHONPATH="/tmp/home", **scaling, **identity)
    finally:
        network.close()


def on_the_head(*words):
    # Not through `submit`: nodes on one disk would each unpack its bundle over the others' copy.
    return ["train", *words, *SMALL, "cluster.address=auto"]


def test_a_cluster_that_scales_up_is_waited_for_and_nccl_settings_reach_its_workers(cluster):
    home = cluster.head.disk / "home"
    shutil.copy(ROOT / "tests/support/two_phase.py", home / "mine.py")
    (home / "telling.py").write_text(TELLING)
    (home / "mine.yaml").write_text("family: telling:Telling\ndata: {path: synthetic}\nmodel: {vocabulary: 300}")
    words = on_the_head("mine.yaml", "cluster.workers=2", "cluster.device=cpu", f"output={BUCKET}/grown")
    said = cluster.head.proofmill(*words, "eval.metrics=[bleu]", variables={"NCCL_DEBUG": "WARN"}).stderr
    assert "Waiting for the cluster: it is scaling up for 2 CPU workers." in said


def test_what_it_can_never_grow_to_is_refused(cluster):
    started = time.monotonic()
    words = on_the_head("demo/grounded", "cluster.workers=8", "cluster.device=cuda", f"output={BUCKET}/large")
    assert "cluster.workers=8: each needs 1 CPU and 1 GPU" in cluster.head.proofmill(*words, expect=2).stderr
    print(f"{time.monotonic() - started:.1f} s")


def test_a_busy_cluster_is_waited_for_and_gpu_workers_are_packed(cluster):
    cluster.head.start("python", "-c", HOLD_EVERY_CPU)
    eventually((held := cluster.head.disk / "home/held").exists, 120)
    words = on_the_head("demo/grounded", "cluster.workers=2", "cluster.device=cuda", f"output={BUCKET}/busy")
    job = cluster.head.start(PROOFMILL, *words)
    eventually(lambda: "Waiting for the cluster" in cluster.head.log.read_text(), 120)
    held.unlink()
    assert job.wait(180) == 1  # the GPUs are only logical, so the workers are placed and then find no card
    assert "can use none there" in cluster.head.log.read_text()
    actors = json.loads(cluster.api("v0/actors?detail=1&limit=1000"))["data"]["result"]["result"]
    workers = [actor for actor in actors if "RayTrainWorker" in actor["class_name"]]
    with_gpus = [actor for actor in workers if "GPU" in json.dumps(actor["required_resources"])]
    assert len(with_gpus) == 2
    assert len({actor["node_id"] for actor in with_gpus}) == 1
