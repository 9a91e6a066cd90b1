"""Training and generating in the user's own process leave it as it was."""

import subprocess
import sys

import pytest

from tests.support.commands import ROOT

PROGRAM = """
import os, pathlib, sys, torch
import kernels
from benchmarks.jobs import run
from tests.support.jobs import make_job
from trainers.training.group import joined
from trainers.training.predictor import Predictor

def state():
    return {
        "environment": {name: os.environ.get(name) for name in sys.argv[2:]},
        "hooks": (sys.excepthook, kernels.get_kernel, torch.nn.functional.linear),
        "tf32": (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32),
        "timeout": torch.distributed.distributed_c10d.default_pg_timeout,
        "random": torch.get_rng_state().tolist(),
        "flags": (torch.is_grad_enabled(), torch.get_default_dtype(), torch.distributed.is_initialized()),
    }

before = state()
for stage in (3, 2):  # a second group in one process works too
    job = make_job(pathlib.Path(sys.argv[1], str(stage)), "train.max_steps=1", f"train.zero_stage={stage}")
    with joined(torch.device("cpu")) as group:
        run(job, group)
Predictor(job.family, job.output / "model", "cpu", "fp32", job.family.Decoding())
assert not (changed := [key for key, value in state().items() if value != before[key]]), changed

import transformers
from transformers.integrations import hub_kernels, sdpa_attention
assert transformers.AttentionInterface()["sdpa"] is sdpa_attention.sdpa_attention_forward
assert hub_kernels.get_kernel_hub is kernels.get_kernel
"""
VARIABLES = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "DS_ACCELERATOR", "GLOO_SOCKET_IFNAME", "USE_HUB_KERNELS"]


@pytest.mark.slow
def test_a_new_process_is_left_as_it_was(tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM, tmp_path, *VARIABLES], check=True, cwd=ROOT)
