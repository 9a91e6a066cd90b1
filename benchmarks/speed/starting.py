"""From the command to the first training step, on 2 CPU workers and with no cache."""

import functools
import operator
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rounds import Comparison, Timing, alternate
from data_pipeline.core.storage import Location

MOST_TIMES = 1.3


def _first_step(is_ours: bool) -> Timing:
    with tempfile.TemporaryDirectory(prefix="pm-", dir="/tmp") as scratch:
        (run := Path(scratch, "run")).mkdir()
        environment = dict(os.environ)
        if is_ours:
            words = ["run", "demo/grounded", "cluster.workers=2", "cluster.device=cpu", f"output={run}"]
            command = [str(Path(sys.executable).with_name("proofmill")), *words]
        else:
            command = [sys.executable, str(Path(__file__).with_name("minimal_ray_train.py")), str(run)]
            # As proofmill's own Ray: on loopback, with a token, and asking no cloud metadata address.
            Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
            environment |= {"HOME": scratch, "RAY_TMPDIR": scratch, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
            environment |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
            environment |= {"GLOO_SOCKET_IFNAME": "lo", "DS_ACCELERATOR": "cpu"}
        began, history = time.time(), run / "history.jsonl"
        with subprocess.Popen(command, env=environment) as process:
            while not (history.exists() and history.stat().st_size):
                if process.poll() is not None:
                    raise RuntimeError(f"{command[1]} ended before its first step.")
                time.sleep(0.05)
            ended = time.time()
            if is_ours:
                process.terminate()
    return Timing(began, ended, None, whole_process=True)


def first_step(scratch: Location, device: str, rounds: int) -> list[Comparison]:
    sides = {"proofmill": functools.partial(_first_step, True), "Ray Train": functools.partial(_first_step, False)}
    ours, theirs = alternate(sides, rounds, operator.eq)
    peer = "a minimal Ray Train script with DeepSpeed"
    return [Comparison("Starting demo/grounded", peer, round(1 / MOST_TIMES, 2), ours, theirs)]
