"""The files of `infra/`, and the forms that `submit` makes of them."""

import base64
import io
import json
import re
import subprocess
import sys
import zipfile
from contextlib import nullcontext
from importlib import resources

import jsonschema
import kubernetes_validate
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cluster.cli.main import app
from cluster.config.settings import Recipe
from cluster.submission.bundle import ORDER, SENT
from cluster.submission.forms import Size, kuberay_manifests, sbatch_option, slurm_script
from data_pipeline import InputError
from tests.support.commands import ROOT, proofmill
from tests.support.jobs import write_jsonl
from tests.support.services.hosts import ODD

INFRA = ROOT / "infra"
KUBERNETES = "1.33"
CLAIM = {"persistentVolumeClaim": {"claimName": "runs"}}
OUTPUT = "output=s3://bucket/run"
PAIRS = [{"source": f"{n} + 1", "target": f"It is {n + 1}."} for n in range(50)]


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


def test_the_launchers_head_may_pass_the_workers_role_and_no_other():
    made = read("launcher-roles.yaml")["Resources"]
    profiles = [own["Properties"] for own in made.values() if own["Type"] == "AWS::IAM::InstanceProfile"]
    role_of = {own["InstanceProfileName"]: own["Roles"][0]["Ref"] for own in profiles}
    nodes = read("launcher.yaml")["available_node_types"]
    head, worker = (role_of[nodes[kind]["node_config"]["IamInstanceProfile"]["Name"]] for kind in ("head", "gpu"))
    [passing] = made[head]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"]
    assert (passing["Action"], passing["Resource"]) == ("iam:PassRole", {"Fn::GetAtt": [worker, "Arn"]})
    assert (json.dumps(made).count("PassRole"), "EC2" in json.dumps(made[worker])) == (1, False)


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
    data = write_jsonl(tmp_path / "rows.jsonl", PAIRS)
    words = ["demo/nmt", "data.test_rows=5", "data.valid_rows=5"]
    words += [OUTPUT, f"data.path={data}", f"wandb.name={ODD}", "cluster.workers=12"]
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
    ("options", "limit", "notice"),
    [
        ([], "12:00:00", 600),
        (["--time=8"], "8", 120),
        (["-t 6:40", "--time-min=1"], "6:40", 100),
        (["--time=2", "-p gpu --time 0-0:20"], "0-0:20", 300),
        (["--time=UNLIMITED"], "UNLIMITED", 600),
    ],
)
def test_a_slurm_script_has_a_log_a_time_limit_and_notice_of_it(options, limit, notice):
    script = slurm_script("name", ["run"], Size(1, 0), options)
    assert (sbatch_option(script, "time", "t"), sbatch_option(script, "output", "o")) == (limit, "%x-%j.log")
    assert f"#SBATCH --signal=B:USR1@{notice}\n" in script


@pytest.mark.parametrize(
    ("volume", "mount", "output", "refused"),
    [
        (CLAIM, {}, "/mnt/runs/a", None),
        (CLAIM, {}, "file:///mnt/a", None),
        (CLAIM, {}, "/mnt2/a", "output=/mnt2/a"),
        (CLAIM, {}, "/mnt/../a", "output=/a"),
        (CLAIM, {}, "/mnt", "cluster.cache=/.proofmill-cache"),
        (CLAIM, {"readOnly": True}, "/mnt/a", "output=/mnt/a"),
        (CLAIM, {"mountPath": "/other"}, "/mnt/a", "the workers of gpu"),
        ({"emptyDir": {}}, {}, "/mnt/a", "the head"),
    ],
)
def test_a_kuberay_jobs_output_must_outlast_its_pods(tmp_path, volume, mount, output, refused):
    spec = (cluster := read("kuberay/cluster.yaml"))["spec"]
    for group, own in ((spec["headGroupSpec"], {}), (spec["workerGroupSpecs"][0], mount)):
        (pod := group["template"]["spec"])["volumes"].append({"name": "runs", **volume})
        pod["containers"][0]["volumeMounts"].append({"name": "runs", "mountPath": "/mnt", **own})
    (template := tmp_path / "cluster.yaml").write_text(yaml.safe_dump(cluster))
    with pytest.raises(InputError, match=refused) if refused else nullcontext():
        kuberay_manifests("name", Recipe(output=output), b"", Size(1, 8), None, template)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--via=slurm", "--nodes=1", "cluster.workers=16"], "cannot hold them"),
        (["--via=slurm", "--sbatch=--time=5\nrm x"], "is not one option of sbatch"),
        (["--via=slurm", "--sbatch=--time=4:59"], "Give it 5 minutes or more"),
        (["--via=slurm", "--sbatch=--time=12h"], "--time=12h is no time limit"),
        (["--via=kuberay", "output=/runs/a"], "output=/runs/a is on no shared volume"),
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
    with pytest.raises(InputError, match=re.escape(message)):
        app(["submit", "demo/grounded", OUTPUT, *words, f"--write={tmp_path}/x"], standalone_mode=False)
    assert not (tmp_path / "x").exists()
