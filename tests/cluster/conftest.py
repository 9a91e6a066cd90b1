"""One Ray for all the tests that need one, but not a private one."""

import os
import subprocess
import sys

import pytest

from cluster.runtime.session import _token
from tests.support.commands import ROOT

# In a process of its own: a job uses the Ray that its process is connected to, and most tests must use none.
HOLDER = """
import os, sys
from cluster.config.settings import ClusterSettings
from cluster.runtime import session

session._token = lambda: os.environ["RAY_AUTH_TOKEN"]
session.this_machine = lambda settings: {"CPU": 2, "GPU": 0}
with session.Session(ClusterSettings()) as private:
    private.start()
    print(sys.modules["ray"].get_runtime_context().gcs_address, flush=True)
    os.dup2(2, 1)
    sys.stdin.read()
"""
ACCESS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": _token(),  # Ray reads one in a process, so it is that of this process's private clusters
    "PYTHONPATH": str(ROOT),
}


@pytest.fixture(scope="session")
def _shared_ray():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER], env=os.environ | ACCESS, **pipes) as holder:
        address = holder.stdout.readline().strip()
        assert address
        yield address


@pytest.fixture
def ray_address(_shared_ray, monkeypatch):
    """Of a cluster with 2 CPUs, which this test and its commands may use."""
    for name, value in ACCESS.items():
        monkeypatch.setenv(name, value)
    return _shared_ray
