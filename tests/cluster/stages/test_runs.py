"""Whole jobs, through the command, on real Ray, DeepSpeed and W&B."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

import cluster
from cluster import load_recipe
from tests.support.commands import (
    ROOT,
    kill_with_ray,
    plain_environment,
    proofmill,
    proofmill_json,
    read_jsonl,
    start,
    steps_in,
    survivors,
    wait_until,
    wandb_records,
    wandb_values,
)
from tests.support.jobs import TWO_PHASE, column, run_here, write_jsonl
from tests.support.models import tiny, tiny_naturalproofs

pytestmark = pytest.mark.slow

# 40 steps to an epoch.
JOB = [
    "demo/grounded",
    "data.synthetic_rows=400",
    "train.batch_size=8",
    "train.max_steps=100",
    "cluster.workers=2",
]
JOB += ["train.checkpoint_every=25", "train.validate_every=50", "cluster.device=cpu"]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """An undisturbed run in a bare environment, with each of its processes and network calls noted."""
    root = tmp_path_factory.mktemp("first")
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect,sendto", "-o", str(root / "trace")]
    job = start("run", *JOB, f"output={root}/run", "--json", prefix=trace, env=plain_environment(root / "home"))
    seen, tokens, listening = set(), set(), set()
    while job.poll() is None:
        with contextlib.suppress(psutil.Error):
            for process in job.children(recursive=True):
                seen.add(process)
                tokens.add(process.environ().get("RAY_AUTH_TOKEN"))
                listening |= {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
        with contextlib.suppress(psutil.TimeoutExpired):
            job.wait(1)
    out, err = job.communicate()
    assert job.returncode == 0, err
    return SimpleNamespace(
        root=root,
        run=root / "run",
        result=json.loads(out),
        said=err,
        seen=seen,
        tokens=tokens - {None},
        listening=listening,
    )


@pytest.fixture
def copy(first, tmp_path):
    shutil.copytree(first.root / ".proofmill-cache", tmp_path / ".proofmill-cache")
    return shutil.copytree(first.run, tmp_path / "run")


def files(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}


def test_the_run_folder(first):
    assert first.result == {
        "output": str(first.run),
        "status": "finished",
        "scores": {"test": json.loads((first.run / "eval/test/scores.json").read_text())},
    }
    record = json.loads((first.run / "run.json").read_text())
    assert (record["format_version"], record["status"]) == (2, "finished")
    assert {"code", "torch", "deepspeed"} <= record["versions"].keys()
    assert json.loads((first.run / "data.json").read_text())["splits"]["train"]["examples"] == 320
    assert column(read_jsonl(first.run / "history.jsonl"), "step") == list(range(1, 101))
    predictions = read_jsonl(first.run / "eval/test/predictions.jsonl")
    assert column(predictions, "id") == [f"synthetic-{n}" for n in range(10, 401, 10)]
    assert {"id", "source", "prediction", "reference"} <= predictions[0].keys()
    for name in ("config.yaml", "report.html", "model/model.safetensors", "model/tokenizer.json"):
        assert (first.run / name).stat().st_size


def test_the_user_sees_results_and_the_log_takes_the_chatter(first):
    assert "ref_f1" in first.said
    assert f"wandb sync {first.run}/wandb/offline-run-" in first.said
    assert "pid=" not in first.said
    assert "pid=" in (first.run / "proofmill.log").read_text()


def test_private_ray_keeps_to_loopback_and_leaves_nothing_behind(first):
    calls = re.findall(r'(\w+)\(.*?_port=htons\((\d+)\).*?"([\d.:a-f]+)"', (first.root / "trace").read_text())
    loopback = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert len(calls) > 20
    assert {
        (call, port, host)
        for call, port, host in calls
        if call != "bind" and (host not in loopback or port == "53")
    } == set()
    assert first.listening
    assert first.listening <= loopback
    assert len(first.seen) > 8
    assert not survivors(first.seen, 0)
    assert not list((first.root / "home").iterdir())


def test_the_token_is_in_no_file(first):
    [token] = first.tokens
    assert not [file for file in files(first.run) if token.encode() in file.read_bytes()]


def check_wandb(run, steps):
    records = list(wandb_records(run))
    [opened] = [record.run for record in records if record.HasField("run")]
    assert opened.run_id == json.loads((run / "run.json").read_text())["wandb_id"]
    assert wandb_values(opened.config.update)["train"]["max_steps"] == steps
    logged = [wandb_values(record.history.item) for record in records if record.HasField("history")]
    assert column(logged, "_step") == list(range(steps + 1))
    history = read_jsonl(run / "history.jsonl")
    for key in ("loss", "learning_rate", "tokens_per_second", "peak_memory_gib", "data_wait_share"):
        assert column(logged, key) == column(history, key)
    assert logged[0]["valid_perplexity"] == history[0]["initial_valid_perplexity"]
    summary = {k: v for record in records for k, v in wandb_values(record.summary.update).items()}
    scores = json.loads((run / "eval/test/scores.json").read_text())
    assert summary["test/sentence_bleu"] == scores["metrics"]["sentence_bleu"]["value"]
    [table] = run.glob("wandb/*/files/media/table/test/*.json")
    predictions = column(read_jsonl(run / "eval/test/predictions.jsonl"), "prediction")
    assert [row[2] for row in json.loads(table.read_text())["data"]] == predictions


def test_wandb_holds_the_run(first):
    check_wandb(first.run, 100)


def test_a_finished_recipe_only_prints_its_result(first):
    before = files(first.root)
    assert proofmill_json("run", *JOB, f"output={first.run}", "train.zero_stage=3") == first.result
    assert proofmill_json("evaluate", first.run) == first.result
    assert files(first.root) == before


def test_interrupted_then_killed_on_ray_then_run_again(first, tmp_path):
    run = tmp_path / "run"
    command = ["run", *JOB, f"output={run}", "cluster.workers=1"]

    job = start(*command)
    wait_until(lambda: steps_in(run) >= 30, job)
    family = job.children(recursive=True)
    os.killpg(job.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
    said = job.communicate(timeout=300)[1]
    assert ("Traceback" in said, "run the same command again" in said) == (False, True)
    assert job.returncode == 130
    assert (run / f"checkpoints/step-{steps_in(run):08d}/state.json").exists()
    assert not survivors(family, 0)
    assert json.loads((run / "run.json").read_text())["status"] == "interrupted"

    job = start(*command, "cluster.workers=2")
    wait_until(lambda: steps_in(run) >= 60, job)  # in the second epoch
    kill_with_ray(job, "RayTrainWorker")
    assert steps_in(run) < 100

    assert "Going on from the checkpoint of step" in proofmill(*command).stderr
    history, expected = read_jsonl(run / "history.jsonl"), read_jsonl(first.run / "history.jsonl")
    for key in ("step", "loss", "learning_rate", "tokens", "valid_loss"):
        assert column(history, key) == pytest.approx(column(expected, key), rel=1e-4)
    lines, expected = (read_jsonl(folder / "eval/test/predictions.jsonl") for folder in (run, first.run))
    assert column(lines, "prediction") == column(expected, "prediction")
    check_wandb(run, 100)


@pytest.mark.parametrize(("rows", "workers"), [(7, 3), (1, 2), (7, 1)])
def test_each_example_is_evaluated_once_whatever_the_actors(first, copy, rows, workers, ray_address):
    trained = files(copy / "model")
    settings = [f"eval.limit={rows}", f"cluster.workers={workers}", "eval.batch_size=1"]
    settings += [f"cluster.address={ray_address}", "cluster.cpus_per_worker=0.5"] * (workers > 1)
    assert cluster.evaluate(copy, [*settings, "wandb.mode=disabled"])["scores"]["test"]["n"] == rows
    whole = {line["id"]: line for line in read_jsonl(first.run / "eval/test/predictions.jsonl")}
    sample = read_jsonl(copy / f"eval/test-limit-{rows}/predictions.jsonl")
    assert len(set(column(sample, "id"))) == rows
    for line in sample:
        assert line == whole[line["id"]] | {"nll": pytest.approx(whole[line["id"]]["nll"], rel=1e-4)}
    assert files(copy / "model") == trained


def test_other_metrics_need_no_new_predictions(copy):
    before = (copy / "eval/test/predictions.jsonl").stat().st_mtime_ns
    result = proofmill_json("run", *JOB, f"output={copy}", "eval.metrics=ref_f1,sentence_bleu")
    assert list(result["scores"]["test"]["metrics"]) == ["ref_f1", "sentence_bleu"]
    assert (copy / "eval/test/predictions.jsonl").stat().st_mtime_ns == before
    check_wandb(copy, 100)


def test_an_interrupted_evaluation_keeps_its_finished_shards(copy):
    command = ["evaluate", copy, "eval.splits=train", "eval.batch_size=1", "eval.max_new_tokens=2"]
    command += ["cluster.workers=1", "wandb.mode=disabled"]
    job = start(*command)
    wait_until(lambda: len(list(copy.glob("eval/train/parts/*/*.jsonl"))) >= 3, job)
    job.terminate()
    job.communicate(timeout=300)
    assert job.returncode == 128 + signal.SIGTERM
    part = min(copy.glob("eval/train/parts/*/*.jsonl"))
    [row] = read_jsonl(part)
    write_jsonl(part, [row | {"lines": [row["lines"][0] | {"prediction": "made before the interruption"}]}])
    assert cluster.evaluate(copy, command[2:])["scores"]["train"]["n"] == 320
    predictions = read_jsonl(copy / "eval/train/predictions.jsonl")
    assert len(set(column(predictions, "id"))) == 320
    assert column(predictions, "prediction").count("made before the interruption") == 1
    assert not (copy / "eval/train/parts").exists()


def test_a_run_is_scored_on_new_data_with_leakage_checked(copy, tmp_path):
    from data_pipeline.readers.synthetic.proofs import generate_proofs

    trained_on = next(cells for _, cells in generate_proofs(400, 0) if cells["split"] == "train")
    (tmp_path / "new.csv").write_text(
        f"claim;target\n{trained_on['source']};By [[A]].\nSomething new.;By [[B]].\n"
    )
    before = files(copy / "eval/test"), load_recipe(copy / "config.yaml").data, (copy / "data.json").read_text()
    keys = ["data.path=new.csv", "data.columns.source=claim", "cluster.workers=1"]
    done = proofmill("evaluate", copy, *keys, "--json", cwd=tmp_path)
    [(name, scores)] = json.loads(done.stdout)["scores"].items()
    assert name.startswith("new-")
    assert scores["n"] == 2
    assert json.loads((copy / "eval" / name / "data.json").read_text())["splits"]["test"]["leakage"]["ids"] == [
        "1"
    ]
    assert "1 test rows have a source that occurs in training" in done.stderr
    assert before == (
        files(copy / "eval/test"),
        load_recipe(copy / "config.yaml").data,
        (copy / "data.json").read_text(),
    )
    assert "seed is fixed" in proofmill("evaluate", copy, "seed=5", expect=2).stderr


def test_generate_writes_what_evaluation_wrote(first, tmp_path):
    from data_pipeline.readers.synthetic.proofs import generate_proofs

    rows = [cells for _, cells in generate_proofs(400, 0) if cells["split"] == "test"]
    expected = column(read_jsonl(first.run / "eval/test/predictions.jsonl"), "prediction")
    table = write_jsonl(tmp_path / "in.jsonl", [{k: v for k, v in row.items() if k != "target"} for row in rows])
    assert column(proofmill_json("generate", first.run, "--file", table)["rows"], "prediction") == expected
    fields = [f"--field={key}={json.dumps(rows[0][key])}" for key in ("references", "reference_texts")]
    done = proofmill("generate", first.run, rows[0]["source"], f"--field=title={rows[0]['title']}", *fields)
    assert done.stdout == expected[0] + "\n"


def test_the_python_functions_can_be_called_again_and_again(first):
    for _ in range(2):
        assert (
            cluster.run(JOB[0], [*JOB[1:], f"output={first.run}"]) == cluster.evaluate(first.run) == first.result
        )
        assert cluster.generate(first.run, "x + y") == cluster.generate(first.run, [{"source": "x + y"}])


def test_training_goes_on_when_wandb_fails_and_a_bad_loss_fails_the_run(tmp_path):
    environment = plain_environment(tmp_path / "home") | {"WANDB_BASE_URL": "http://127.0.0.1:9"}
    settings = ["data.synthetic_rows=70", "wandb.mode=online", "wandb.project=a/b", "model.poisoned_step=6"]
    done = proofmill("run", TWO_PHASE, f"output={tmp_path}/run", *settings, expect=1, env=environment)
    assert "W&B failed, and the job goes on" in done.stderr
    assert "Error: The text loss is nan at step 6." in done.stderr
    assert steps_in(tmp_path / "run") == 5
    assert json.loads((tmp_path / "run/run.json").read_text())["status"] == "failed"


def test_a_retrieved_recipe_gives_on_ray_what_it_gives_in_one_process(tmp_path, group, ray_address):
    recipe = "grounded/next-step-retrieved"
    size = [
        *tiny(recipe, tiny_naturalproofs(tmp_path / "corpus.json")),
        "model.dropout=0",
        "retriever.model.dropout=0",
    ]
    pooled, alone = tmp_path / "pooled/run", tmp_path / "alone/run"
    done = proofmill(
        "run", recipe, *size, "cluster.workers=2", f"cluster.address={ray_address}", f"output={pooled}"
    )
    assert "W&B failed" not in done.stderr
    run_here(recipe, alone, group, *size)
    for name in ("retriever/eval/test/predictions.jsonl", "eval/test/predictions.jsonl"):
        assert read_jsonl(pooled / name) == read_jsonl(alone / name)
    ids = {
        record.run.run_id
        for run in (pooled, pooled / "retriever")
        for record in wandb_records(run)
        if record.HasField("run")
    }
    assert len(ids) == 2


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(tmp_path, source):
    import sysconfig

    def call(*command, **options):
        return subprocess.run(
            list(map(str, command)), check=True, capture_output=True, text=True, **options
        ).stdout

    repository, venv = tmp_path / "repository", tmp_path / "venv"
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    if source == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, repository)
        [target] = tmp_path.glob("*.whl")
    else:
        call("git", "init", "-q", cwd=repository)
        call("git", "add", ".", cwd=repository)
        call(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
            "commit",
            "-qm",
            "test",
            cwd=repository,
        )
        target = f"git+file://{repository}"
    # The new environment borrows this one's libraries. Their .pth files, and so the checkout, stay out of reach.
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    call(venv / "bin/python", "-m", "pip", "install", *options, target, cwd=tmp_path)
    shutil.rmtree(repository)
    assert not (packages / "configs").exists()
    assert str(venv) in call(venv / "bin/python", "-c", "import cluster; print(cluster.__file__)", cwd=tmp_path)
    assert (packages / "proofmill/py.typed").exists()
    small = ["data.synthetic_rows=40", "train.max_steps=2", "eval.max_new_tokens=4", "wandb.mode=disabled"]
    result = json.loads(call(venv / "bin/proofmill", "run", "demo/grounded", *small, "--json", cwd=tmp_path))
    assert (result["output"], result["scores"]["test"]["n"]) == (str(tmp_path / "runs/demo-grounded"), 4)
