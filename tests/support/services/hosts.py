"""Test hosts: each has its own network, name and /tmp, on a bridge that leads nowhere else. It needs root."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.commands import PROOFMILL, ROOT, survivors, with_compiled_lean

BIN = Path(sys.executable).parent
SUBNET = "10.77.0"
S3_HOST, HEAD, LAPTOP = f"{SUBNET}.2", f"{SUBNET}.10", f"{SUBNET}.3"
BUCKET = "s3://bucket"
ODD = 'it\'s "quoted" $(touch /tmp/made) `id` $HOME\nand a second line'


def weed():
    return shutil.which("weed", path=f"{BIN.parent}/seaweedfs/bin:{os.environ['PATH']}")


def eventually(condition, seconds=300, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return value


class Host:
    """Its processes have a PID namespace, so ending the first of them ends them all, as a crash would."""

    def __init__(self, name, disk, environment=None):
        self.name, self.disk, self.environment, self.log = name, disk, environment or {}, disk / "output.log"
        disk.mkdir(parents=True)
        with_compiled_lean(disk / "home/.cache")
        (disk / "home/ray_bootstrap_config.yaml").write_text("{}")  # so that Ray asks no metadata address
        set_up = ""
        for folder in {ROOT, BIN.parent}:  # the project itself may lie under /tmp
            if folder.is_relative_to("/tmp") and not folder.parent.is_relative_to(ROOT):
                (place := disk / folder.relative_to("/tmp")).mkdir(parents=True)
                set_up += f"mount --bind {folder} {place}; "
        set_up += f"""
            ip link set lo up; hostname {name}; mount --rbind {disk} /tmp; mount -t tmpfs tmpfs /run
            echo ready; while true; do sleep 3600 & wait; done"""
        spaces = ["--net", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        command = ["setpriv", "--pdeathsig", "KILL", "unshare", *spaces, "bash", "-ec", set_up]
        self._holder = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert self._holder.stdout.readline() == b"ready\n"
        [self.init] = self._holder.children()
        self._started = []

    def _inside(self, command, variables):
        kept = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "LANG", "LC_"))}
        home = {"HOME": "/tmp/home", "PATH": f"{BIN}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
        enter = ["nsenter", f"--target={self.init.pid}", "--net", "--uts", "--mount", "--pid", "--wdns=/tmp/home"]
        return {"args": [*enter, *map(str, command)], "env": kept | home | self.environment | (variables or {})}

    def run(self, *command, expect=0, variables=None, timeout=900, **options):
        done = subprocess.run(
            **self._inside(command, variables), capture_output=True, text=True, timeout=timeout, **options
        )
        assert expect in (None, done.returncode), done.stdout + done.stderr
        return done

    def start(self, *command, variables=None):
        with self.log.open("ab") as log:
            self._started.append(psutil.Popen(**self._inside(command, variables), stdout=log, stderr=log))
        return self._started[-1]

    def proofmill(self, *arguments, **options):
        done = self.run(PROOFMILL, *arguments, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def proofmill_json(self, *arguments, **options):
        return json.loads(self.proofmill(*arguments, "--json", **options).stdout)

    def listens(self, port):
        return any(
            line.split()[1].endswith(f":{port:04X}") and line.split()[3] == "0A"
            for table in ("tcp", "tcp6")
            for line in Path(f"/proc/{self.init.pid}/net/{table}").read_text().splitlines()
        )

    def processes(self, word):
        """Its own whose command line holds the word."""
        found = []
        for root in (self.init, *self._started):
            with suppress(psutil.NoSuchProcess):
                for process in root.children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        found += [process] * (word in " ".join(process.cmdline()))
        return found

    def crash(self):
        with suppress(psutil.NoSuchProcess):
            self.init.kill()
        for process in self._started:
            process.wait()
        assert not survivors([self.init], 60)
        self._holder.wait()
        self._holder.stdout.close()


class Network:
    def __init__(self):
        # The disks lie under /tmp, which each host covers with its own, so none can see another's.
        self.root = Path(tempfile.mkdtemp(dir="/tmp", prefix="proofmill-hosts-"))
        self.switch = Host("switch", self.root / "switch")
        self.switch.run("bash", "-ec", "ip link add bridge type bridge; ip link set dev bridge up")
        self.hosts = []

    def host(self, name, address, environment=None):
        self.hosts.append(host := Host(name, self.root / name, environment))
        port = f"port{len(self.hosts)}"
        link = ["ip", "link", "add", port, "netns", self.switch.init.pid, "type", "veth", "peer", "name", "eth0"]
        subprocess.run(list(map(str, [*link, "netns", host.init.pid])), check=True)
        self.switch.run("ip", "link", "set", port, "master", "bridge", "up")
        host.run("bash", "-ec", f"ip address add {address}/24 dev eth0; ip link set eth0 up")
        host.address = address
        return host

    def close(self):
        for host in (*self.hosts, self.switch):
            host.crash()
        shutil.rmtree(self.root, ignore_errors=True)


def s3_credentials(endpoint):
    return {
        "AWS_ACCESS_KEY_ID": "proofmill",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def s3_server(folder, address):
    """The command. SeaweedFS takes its one identity from the AWS variables of its environment."""
    sizes = ["-volume.max=100", "-master.volumeSizeLimitMB=256", "-volume.minFreeSpace=0"]
    quiet = ["-master.telemetry=false", "-s3.port.iceberg=0"]
    return [weed(), "server", f"-dir={folder}", f"-ip={address}", "-s3", *sizes, *quiet]


MAKE_BUCKET = """
import time
from pyarrow import fs
for _ in range(240):
    try:
        store, path = fs.FileSystem.from_uri("s3://bucket?allow_bucket_creation=true")
        store.create_dir(path)
        with store.open_output_stream("bucket/first") as file:
            file.write(b"x" * 10_000)
        break
    except OSError:
        time.sleep(0.5)
else:
    raise SystemExit("S3 did not start")
"""


class Cluster:
    """S3, a Ray head that takes no work, worker nodes of one CPU each, and a laptop."""

    def __init__(self, network, *head_options, **head_variables):
        self.network, self.count = network, 0
        self.storage = s3_credentials(f"http://{S3_HOST}:8333")
        self.secrets = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "WANDB_API_KEY": secrets.token_hex(20)}
        self.secrets["AWS_SECRET_ACCESS_KEY"] = self.storage["AWS_SECRET_ACCESS_KEY"]
        self.variables = {
            **self.storage,
            **self.secrets,
            "RAY_AUTH_MODE": "token",
            "RAY_USAGE_STATS_ENABLED": "0",
            "HF_HUB_OFFLINE": "1",
            "RAY_health_check_period_ms": "1000",
            "RAY_enable_worker_prestart": "0",
        }
        network.host("store", S3_HOST, self.storage).start(*s3_server("/tmp/home", S3_HOST))
        self.head = network.host("head", HEAD, self.variables | head_variables)
        self._start_ray(self.head, "--head", "--num-cpus=0", "--dashboard-host=0.0.0.0", *head_options)
        own = {"RAY_AUTH_TOKEN": self.secrets["RAY_AUTH_TOKEN"], "RAY_API_SERVER_ADDRESS": f"http://{HEAD}:8265"}
        self.laptop = network.host("laptop", LAPTOP, self.storage | own)
        self.laptop.run("python", "-c", MAKE_BUCKET)
        eventually(lambda: self.head.listens(8265) and self.head.listens(52365))

    def _start_ray(self, host, *options, **variables):
        common = ["--block", f"--node-ip-address={host.address}", "--object-store-memory=100000000"]
        host.ray = host.start("ray", "start", *common, *options, variables=variables)

    def add_node(self, *options, **variables):
        self.count += 1
        node = self.network.host(f"node{self.count}", f"{SUBNET}.{10 + self.count}", self.variables)
        self._start_ray(node, f"--address={HEAD}:6379", "--num-cpus=1", *options, **variables)
        eventually(lambda: "Ray runtime started" in node.log.read_text() or node.listens(52365))
        return node

    def api(self, path):
        script = 'printf "header = \\"Authorization: Bearer %s\\"" "$RAY_AUTH_TOKEN" | curl -sf -K - "$0"'
        return self.laptop.run("bash", "-c", script, f"http://{HEAD}:8265/api/{path}").stdout

    def log(self, job):
        return json.loads(self.api(f"jobs/{job}/logs"))["logs"]

    def hear(self, job, words, after=""):
        deadline = time.monotonic() + 300
        while True:
            log = self.log(job)
            if after in log and words in log[log.index(after) :]:
                return
            assert "\nError: " not in log, log
            assert time.monotonic() < deadline, log
            time.sleep(0.5)

    def results(self, job, *options):
        """Waits for its end, and fetches its folder."""
        self.laptop.proofmill("jobs", "logs", job, "--follow")
        folder = self.laptop.proofmill_json("jobs", "fetch", job, *options)["folder"]
        return self.laptop.disk / Path(folder).relative_to("/tmp")
