"""The files of `infra/`, and the forms that `submit` makes of them."""

import base64
import io
import json
import re
import subprocess
import sys
import zipfile
from importlib import resources

import jsonschema
import kubernetes_validate
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cluster.submission.bundle import ORDER, SENT
from cluster.submission.forms import Size, slurm_script
from tests.support.commands import ROOT, proofmill
from tests.support.jobs import write_jsonl
from tests.support.services.hosts import ODD

INFRA = ROOT / "infra"
KUBERNETES = "1.33"
OUTPUT = "output=s3://bucket/run"


def read(name):
    return yaml.safe_load((INFRA / name).read_text())


def check_cluster(spec):
    assert spec["authOptions"] == {"mode": "token"}
    assert spec["headGroupSpec"]["serviceType"] == "ClusterIP"
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}} | group["template"]
        kubernetes_validate.validate(pod, KUBERNETES, strict=True)
        assert not re.search("hostPort|hostNetwork", json.dumps(pod))
        assert "/dev/shm" in [mount["mountPath"] for mount in pod["spec"]["containers"][0]["volumeMounts"]]


def test_the_kuberay_pods_are_valid_and_a_misspelt_one_is_not():
    check_cluster(spec := read("kuberay/cluster.yaml")["spec"])
    spec["headGroupSpec"]["template"]["spec"]["volume"] = []
    with pytest.raises(kubernetes_validate.ValidationError):
        check_cluster(spec)
    assert read("kuberay/job.yaml")["spec"]["clusterSelector"] == {"ray.io/cluster": "proofmill"}


def test_the_launcher_file_fits_rays_schema_and_has_the_token_on():
    schema = json.loads((resources.files("ray") / "autoscaler/ray-schema.json").read_text())
    jsonschema.validate(launcher := read("launcher.yaml"), schema)
    assert launcher["auth_mode"] == "token"
    assert "--dashboard-host" not in json.dumps(launcher)


def test_the_compose_file_is_valid_has_the_token_on_and_publishes_no_port():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=compose-spec", INFRA / "compose.yaml"]
    subprocess.run(check, check=True)
    [service] = read("compose.yaml")["services"].values()
    assert service["environment"]["RAY_AUTH_MODE"] == "token"
    assert not {"ports", "network_mode"} & set(service)
    for name in ("Dockerfile", "slurm.sbatch"):
        assert "RAY_AUTH_MODE=token" in (INFRA / name).read_text()


def test_a_kuberay_job_carries_its_recipe_and_data_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    monkeypatch.setenv("NCCL_DEBUG", "INFO")
    data = write_jsonl(tmp_path / "rows.jsonl", [{"source": "a", "target": "b"}])
    words = ["demo/grounded", OUTPUT, f"data.path={data}", f"wandb.name={ODD}", "cluster.workers=12"]
    words += ["train.batch_size=24"]
    proofmill("submit", *words, "--via=kuberay", "--image=mine:1", f"--write={tmp_path}/job.yaml")
    carrier, job = yaml.safe_load_all(text := (tmp_path / "job.yaml").read_text())
    kubernetes_validate.validate(carrier, KUBERNETES, strict=True)
    check_cluster(spec := job["spec"]["rayClusterSpec"])
    [workers] = spec["workerGroupSpecs"]
    [container] = workers["template"]["spec"]["containers"]
    assert (workers["replicas"], container["resources"]["limits"]["nvidia.com/gpu"]) == (2, 6)
    assert container["resources"]["requests"] == {"cpu": "48", "memory": "384Gi", "nvidia.com/gpu": 6}
    assert container["image"] == "mine:1"
    assert yaml.safe_load(job["spec"]["runtimeEnvYAML"])["env_vars"]["NCCL_DEBUG"] == "INFO"
    bundle = zipfile.ZipFile(io.BytesIO(base64.b64decode(carrier["binaryData"]["job.zip"])))
    recipe = json.loads(bundle.read(ORDER))["recipe"]
    assert recipe["wandb"]["name"] == ODD
    assert bundle.read(recipe["data"]["path"].removeprefix(SENT)) == (tmp_path / "rows.jsonl").read_bytes()
    assert "hf_secret" not in text + bundle.read(ORDER).decode()
    monkeypatch.setenv("PROOFMILL_MIRROR", "s3://key:secret@bucket/mirror")
    assert (
        "hold a secret" in proofmill("submit", *words, "--via=kuberay", f"--write={tmp_path}/x", expect=2).stderr
    )


@given(st.lists(st.text(st.sampled_from(" '\"$()`\\\n\r\t#;*!{}a=∀"), max_size=12), min_size=1, max_size=3))
def test_the_slurm_script_gives_any_words_back(words):
    script = slurm_script("name", words, Size(1, 0), [])
    assert "\r" not in script
    head = script.partition("\n# The token lives")[0]
    printed = subprocess.run(["bash", "-c", head + "\nprintf '%s\\0' \"$@\""], capture_output=True, check=True)
    assert printed.stdout.decode().split("\0")[:-1] == words


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--via=slurm", "--nodes=1", "cluster.workers=16"], "cannot hold them"),
        (["--via=slurm", "--sbatch=--time=5\nrm x"], "is not one option of sbatch"),
        (["--via=slurm", "--image=x"], "--image has no use with --via slurm"),
        (["--via=kuberay", f"--template={INFRA}/compose.yaml"], "must hold one RayCluster"),
        (["--via=kuberay", "data.path=missing.csv"], "data.path=missing.csv: no such file"),
        (["--via=slurm", "data.path=s3://bucket/rows.csv?secret_key=1"], "must not hold a secret"),
        (["--via=slurm", "model.name=s3://key:sec/ret@bucket/model"], "must not hold a secret"),
        (["--via=slurm", "--nodes=3"], "cannot be shared evenly by 24 workers"),
        (["--via=slurm", "data.path=missing.csv"], "missing.csv: no such file"),
        (["--via=kuberay", "data.path=~nobody-at-all/rows.csv"], "no such file"),
        (["--via=kuberay", "output=${oc.env:NOT_SET,runs}/x"], "output=runs/x would be in the job's temporary"),
        (["--via=kuberay", "cluster.cache=s3://key:secret@bucket/cache"], "must not hold a secret"),
    ],
)
def test_a_form_that_cannot_work_is_not_written(tmp_path, words, message):
    assert (
        message in proofmill("submit", "demo/grounded", OUTPUT, *words, f"--write={tmp_path}/x", expect=2).stderr
    )
    assert not (tmp_path / "x").exists()
