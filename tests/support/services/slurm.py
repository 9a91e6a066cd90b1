"""Real Slurm on test hosts that share one folder."""

import os
import secrets
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.services.hosts import SUBNET, Network, eventually

SETTINGS = """
ClusterName=test
SlurmctldHost=node0({first})
SlurmUser=root
StateSaveLocation=/tmp/home
SlurmdSpoolDir=/tmp/spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
ReturnToService=2
AuthInfo=cred_expire=5
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
{nodes}
PartitionName=spare Nodes=ALL Default=YES PriorityTier=1 GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


@contextmanager
def slurm(count, cpus):
    """Its first host, whose `shared` is the folder."""
    network, shared = Network(), Path(tempfile.mkdtemp(dir="/var/tmp", prefix="proofmill-slurm-"))
    try:
        addresses = [f"{SUBNET}.{20 + n}" for n in range(count)]
        nodes = (f"NodeName=node{n} NodeAddr={at} CPUs={cpus} RealMemory=8000" for n, at in enumerate(addresses))
        (shared / "slurm.conf").write_text(SETTINGS.format(first=addresses[0], nodes="\n".join(nodes)))
        os.write(key := os.open(shared / "key", os.O_CREAT | os.O_WRONLY, 0o600), secrets.token_bytes(64))
        os.close(key)
        variables = {"SLURM_CONF": str(shared / "slurm.conf"), "PYTHONPATH": str(Path(__file__).parents[3])}
        hosts = [network.host(f"node{n}", address, variables) for n, address in enumerate(addresses)]
        files = [f"--{name}-file=/run/munge/{name}" for name in ("log", "pid", "seed")]
        for host in hosts:
            host.run("mkdir", "/run/munge", "/tmp/spool")
            host.run("munged", "--force", f"--key-file={shared}/key", *files)
        hosts[0].start("slurmctld", "-D")
        for host in hosts:
            host.start("slurmd", "-D")
        eventually(
            lambda: hosts[0].run("sinfo", "-hp", "spare", "-o%t%D", expect=None).stdout == f"idle{count}\n", 60
        )
        hosts[0].shared = shared
        yield hosts[0]
    finally:
        network.close()
        shutil.rmtree(shared, ignore_errors=True)
