"""A job as a Slurm script or as KubeRay manifests, made from the files in `infra/`."""

import base64
import math
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from cluster.config.installation import shipped_folder
from cluster.submission.bundle import ENTRYPOINT
from cluster.submission.client import job_environment
from cluster.tools.resolving import Resolved
from data_pipeline.core.documents import Tree
from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.outputs import Output
from data_pipeline.core.storage import Location

INFRA = shipped_folder("infra")
GPUS_PER_NODE, CPUS_PER_GPU, GIB_PER_GPU = 8, 8, 64
CONFIG_MAP_BYTES = 1_000_000
MOUNT = "/proofmill-job"
SEND_SECONDS = 25


@dataclass(frozen=True)
class Size:
    nodes: int
    gpus_per_node: int

    @classmethod
    def of(cls, resolved: Resolved, nodes: int | None, gpus_per_node: int | None) -> "Size":
        """By default, the fewest nodes that hold `cluster.workers`."""
        settings = resolved.recipes[0].cluster
        if settings.device == "cpu":
            return cls(nodes or 1, gpus_per_node or 0)
        most = gpus_per_node or GPUS_PER_NODE
        workers = settings.workers or most * (nodes or 1)
        count = nodes or math.ceil(workers / most)
        # A search or a study has work for more GPUs than one run's.
        each = gpus_per_node or (min(most, math.ceil(workers / count)) if resolved.command == "run" else most)
        if count * each < workers:
            raise InputError(f"cluster.workers={workers}: {count} nodes of {each} GPUs cannot hold them.")
        if resolved.command == "run":
            resolved.recipes[0].train.check_workers(settings.workers or count * each)
        return cls(count, each)


def _quoted(text: str) -> str:
    # sbatch refuses a script that holds a DOS line break, even inside quotes.
    return shlex.quote(text).replace("\r", "'$'\\r''")


def slurm_script(name: str, arguments: Sequence[str], size: Size, options: Sequence[str]) -> str:
    """The nodes share this machine's files, so the command is the user's own, in this folder."""
    for option in options:
        if not re.fullmatch(r"-[^\r\n]+", option):
            raise InputError(f"--sbatch {option!r} is not one option of sbatch, such as --partition=gpu.")
    head, _, body = (INFRA / "slurm.sbatch").read_text().partition("\nset -euo pipefail\n")
    own = {"job-name": name, "nodes": size.nodes, "gpus-per-node": size.gpus_per_node}
    for option, value in own.items():
        head = re.sub(rf"(?m)^#SBATCH --{option}=.*\n", f"#SBATCH --{option}={value}\n" * bool(value), head)
    lines = [
        head.rstrip("\n"),
        *(f"#SBATCH {option}" for option in options),
        "\nset -euo pipefail",
        f"cd {_quoted(str(Path.cwd()))}",
        f'PATH={_quoted(str(Path(sys.executable).parent))}:"$PATH"',
        f"set -- {' '.join(map(_quoted, arguments))}",
    ]
    return "\n".join([*lines, body])


def _cluster_spec(template: Path) -> tuple[Tree, Tree]:
    """Its metadata, and its spec."""
    try:
        documents = yaml.safe_load_all(template.read_bytes())
        clusters = [found for found in documents if isinstance(found, dict) and found.get("kind") == "RayCluster"]
        if len(clusters) != 1:
            raise ValueError(f"it has {len(clusters)} documents with `kind: RayCluster`.")
        spec = (cluster := clusters[0])["spec"]
        for group in (spec["headGroupSpec"], spec["workerGroupSpecs"][0]):
            group["template"]["spec"]["containers"][0]
    except (OSError, yaml.YAMLError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"--template {template} must hold one RayCluster, with a head and workers: {first_line(error)}"
        ) from error
    if (spec.get("authOptions") or {}).get("mode") != "token":
        raise InputError(f"--template {template} does not turn Ray's token on. Set spec.authOptions.mode: token.")
    return cluster.get("metadata") or {}, spec


def kuberay_manifests(name: str, bundle: bytes, size: Size, image: str | None, template: Path | None) -> str:
    """A RayJob with a cluster of its own, and the ConfigMap that carries the bundle to each of its pods."""
    about, spec = _cluster_spec(template or INFRA / "kuberay" / "cluster.yaml")
    workers = spec["workerGroupSpecs"][0]
    workers |= dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), size.nodes)
    resources = workers["template"]["spec"]["containers"][0].setdefault("resources", {})
    for amounts in (resources.setdefault(kind, {}) for kind in ("requests", "limits")):
        amounts["nvidia.com/gpu"] = size.gpus_per_node
        if not template:
            shares = max(1, size.gpus_per_node)
            amounts |= {"cpu": str(CPUS_PER_GPU * shares), "memory": f"{GIB_PER_GPU * shares}Gi"}
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        pod = group["template"]["spec"]
        pod["volumes"] = [*pod.get("volumes", []), {"name": "job", "configMap": {"name": name}}]
        ray = pod["containers"][0]
        ray["volumeMounts"] = [*ray.get("volumeMounts", []), {"name": "job", "mountPath": MOUNT}]
        ray["image"] = image or ray["image"]
    metadata = {"name": name} | {key: about[key] for key in ["namespace"] if key in about}
    carrier = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": dict(metadata)}
    environment = {"working_dir": f"file://{MOUNT}/job.zip", "env_vars": job_environment()}
    job = yaml.safe_load((INFRA / "kuberay" / "job.yaml").read_bytes()) | {"metadata": metadata}
    del job["spec"]["clusterSelector"]
    job["spec"] |= {
        "entrypoint": ENTRYPOINT,
        "runtimeEnvYAML": yaml.safe_dump(environment),
        "shutdownAfterJobFinishes": True,
        "ttlSecondsAfterFinished": 60,
        "backoffLimit": 3,  # each try has a new cluster, and goes on from the last checkpoint
        "rayClusterSpec": spec,
    }
    carried = {"binaryData": {"job.zip": base64.b64encode(bundle).decode()}}
    return yaml.safe_dump_all([carrier | carried, job], sort_keys=False)


def write(file: Path, text: str) -> None:
    (output := Output(Location.of(file), "submit --write")).check()
    with output.writing() as draft:
        draft.write_text(text)


def send(command: Sequence[str], text: str) -> str:
    """What the scheduler's own tool answers."""
    if not shutil.which(command[0]):
        raise InputError(f"{command[0]} is not on PATH. With --write FILE the job is written, and not sent.")
    try:
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", timeout=SEND_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise InputError(f"{command[0]} has had no answer in {SEND_SECONDS} seconds.") from error
    if done.returncode:
        raise InputError(f"{command[0]} refuses the job: {' '.join(done.stderr.split())}")
    return done.stdout.strip()
