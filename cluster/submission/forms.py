"""A job as a Slurm script or as KubeRay manifests, made from the files in `infra/`."""

import base64
import math
import os
import posixpath
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import yaml

from cluster.config.installation import shipped_folder
from cluster.config.settings import Recipe
from cluster.runtime.hardware import GPUS_PER_NODE
from cluster.submission.bundle import ENTRYPOINT
from cluster.submission.client import job_environment
from cluster.tools.resolving import Resolved
from data_pipeline.core.documents import Tree
from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.outputs import Output
from data_pipeline.core.storage import Location

INFRA = shipped_folder("infra")
CPUS_PER_GPU, GIB_PER_GPU = 8, 64
CONFIG_MAP_BYTES = 1_000_000
MOUNT = "/proofmill-job"
SEND_SECONDS = 25
# Slurm gives its notice up to a minute early, and a job must start and take a step before that.
LEAST_MINUTES, MOST_NOTICE_SECONDS = 5, 600
OF_ONE_POD = {"emptyDir", "ephemeral", "configMap", "secret", "downwardAPI", "projected", "image"}
"""Kinds of volume that other pods do not see, or that end with their pod."""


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


def sbatch_option(script: str, long: str, short: str) -> str:
    """Its value, or nothing. As in sbatch, the last one counts."""
    pattern = rf"(?m)^#SBATCH (?:.* )?(?:--{long}[= ] *|-{short} *)(\"[^\"]*\"|'[^']*'|\S+)"
    return str(["", *re.findall(pattern, script)][-1]).strip("\"'")


def _seconds(limit: str) -> float:
    """Of a time limit in any of sbatch's forms."""
    if limit.lower() in ("infinite", "unlimited", "-1"):
        return math.inf
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", limit)):
        raise InputError(f"--sbatch=--time={limit} is no time limit. Give one such as 90, 12:00:00 or 2-0.")
    parts = list(map(int, found[2].split(":")))
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return 86_400 * int(found[1] or 0) + sum(map(int.__mul__, parts, units)) or math.inf


def _notice_seconds(limit: str) -> int:
    """How long before its time limit a job begins to save. A short job keeps most of its time for training."""
    if (seconds := _seconds(limit)) < 60 * LEAST_MINUTES:
        raise InputError(
            f"--sbatch=--time={limit}: the job would be requeued before its first step, again and again. "
            f"Give it {LEAST_MINUTES} minutes or more."
        )
    return int(min(seconds / 4, MOST_NOTICE_SECONDS))


def _partition_limit(partitions: str) -> str | None:
    """The longest time that one of these, or else the default one, allows. None if Slurm is not here to ask."""
    try:
        listing = send(["sinfo", "--noheader", "--format=%P %l"], "", lambda warning: None)
    except InputError:
        return None
    rows = re.findall(r"(?m)^([^\s*]+)(\*?) ([\d:-]+|infinite)$", listing)
    limits = [most for name, star, most in rows if (name in partitions.split(",") if partitions else star)]
    return max(limits, key=_seconds, default=None)


def _time_limit(head: str, theirs: str, warn: Callable[[str], None]) -> str:
    """sbatch takes a job that asks for more than its partition allows, and the job then waits for ever."""
    most = _partition_limit(os.environ.get("SBATCH_PARTITION") or sbatch_option(theirs, "partition", "p"))
    if not (asked := os.environ.get("SBATCH_TIMELIMIT") or sbatch_option(theirs, "time", "t")):
        return min(filter(None, [sbatch_option(head, "time", "t"), most]), key=_seconds)
    if most and _seconds(asked) > _seconds(most):
        warn(
            f"Warning: the partition allows {most}, not {asked}. The job never starts, unless its QOS lifts that."
        )
    return asked


def log_of(script: str, name: str, job: str) -> Path:
    file = sbatch_option(script, "output", "o").replace("%x", name).replace("%j", job)
    return Path(sbatch_option(script, "chdir", "D"), file).absolute()


def slurm_script(
    name: str, arguments: Sequence[str], size: Size, options: Sequence[str], warn: Callable[[str], None] = print
) -> str:
    """The nodes share this machine's files, so the command is the user's own, in this folder."""
    for option in options:
        if not re.fullmatch(r"-[^\r\n]+", option):
            raise InputError(f"--sbatch {option!r} is not one option of sbatch, such as --partition=gpu.")
    head, _, body = (INFRA / "slurm.sbatch").read_text().partition("\nset -euo pipefail\n")
    theirs = [f"#SBATCH {option}" for option in options]
    limit = _time_limit(head, "\n".join(theirs), warn)
    own = {"job-name": name, "nodes": size.nodes, "gpus-per-node": size.gpus_per_node}
    own |= {"time": limit, "signal": f"B:USR1@{_notice_seconds(limit)}"}
    for option, value in own.items():
        head = re.sub(rf"(?m)^#SBATCH --{option}=.*\n", f"#SBATCH --{option}={value}\n" * bool(value), head)
    lines = [
        head.rstrip("\n"),
        *theirs,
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
        for group in (spec["headGroupSpec"], spec["workerGroupSpecs"][0], *spec["workerGroupSpecs"]):
            _keeps(group["template"]["spec"], PurePosixPath())
    except (OSError, yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"--template {template} must hold one RayCluster, with a head and workers: {first_line(error)}"
        ) from error
    if (spec.get("authOptions") or {}).get("mode") != "token":
        raise InputError(f"--template {template} does not turn Ray's token on. Set spec.authOptions.mode: token.")
    return cluster.get("metadata") or {}, spec


def _keeps(pod: Tree, path: PurePosixPath) -> bool:
    """Whether what Ray's container writes there outlasts the pod. The innermost mount decides."""
    mounts = [own for own in pod["containers"][0].get("volumeMounts", []) if path.is_relative_to(own["mountPath"])]
    mount = max(mounts, key=lambda own: len(own["mountPath"]), default=None)
    volumes = [own for own in pod.get("volumes", []) if mount and own["name"] == mount["name"]]
    # A volume that names no kind is an emptyDir.
    return bool(mount and not mount.get("readOnly") and volumes and volumes[0].keys() - OF_ONE_POD - {"name"})


def _refuse_lost_output(spec: Tree, recipe: Recipe) -> None:
    """The job's cluster is deleted when it ends, and with it every file that is on no volume."""
    beside = posixpath.join(recipe.output, "../.proofmill-cache")
    groups = {"the head": spec["headGroupSpec"]}
    groups |= {f"the workers of {group.get('groupName')}": group for group in spec["workerGroupSpecs"]}
    for key, address in (("output", recipe.output), ("cluster.cache", recipe.cluster.cache or beside)):
        path = posixpath.normpath(address.removeprefix("file://"))
        for who, group in groups.items() if path.startswith("/") else ():
            if not _keeps(group["template"]["spec"], PurePosixPath(path)):
                raise InputError(
                    f"{key}={path} is on no shared volume that {who} can write, so it would be lost with the "
                    f"job's pods. Set {key}=s3://BUCKET/NAME, or mount a volume there in each pod of --template."
                )


def kuberay_manifests(
    name: str, recipe: Recipe, bundle: bytes, size: Size, image: str | None, template: Path | None
) -> str:
    """A RayJob with a cluster of its own, and the ConfigMap that carries the bundle to each of its pods."""
    about, spec = _cluster_spec(template or INFRA / "kuberay" / "cluster.yaml")
    _refuse_lost_output(spec, recipe)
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


def send(command: Sequence[str], text: str, warn: Callable[[str], None]) -> str:
    """What the scheduler's own tool answers."""
    if not shutil.which(command[0]):
        raise InputError(f"{command[0]} is not on PATH. With --write FILE the job is written, and not sent.")
    try:
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", timeout=SEND_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise InputError(f"{command[0]} has had no answer in {SEND_SECONDS} seconds.") from error
    if done.returncode:
        raise InputError(f"{command[0]} refuses the job: {' '.join(done.stderr.split())}")
    if done.stderr.strip():
        warn(done.stderr.strip())
    return done.stdout.strip()
