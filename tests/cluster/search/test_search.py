"""Whole searches with real training: in this process, and on Ray Tune."""

import json

import pytest

from cluster import load_recipe, run_search
from cluster.search.confirmation import judge
from data_pipeline import InputError, RunError
from tests.support import firma
from tests.support.commands import (
    kill_with_ray,
    plain_environment,
    proofmill_json,
    read_jsonl,
    start,
    wait_until,
    wandb_records,
    wandb_values,
)
from tests.support.jobs import BY_ITS_FILE, SMALL, TWO_PHASE, column, of_use, run_here
from tests.support.models import tiny, tiny_naturalproofs

RATES = "search.space.train.learning_rate={choice: [0.05, 1.0e-7]}"
TOY = [*SMALL, "train.max_steps=9", "train.learning_rate=1e-5", "eval.metrics=exact", "wandb.mode=disabled"]


def search(recipe, output, *overrides):
    return run_search(recipe, [f"output={output}", "search.parallel=1", *overrides])


def losses(run):
    return column(read_jsonl(run / "history.jsonl"), "loss")


def statuses(document):
    return [trial["status"] for trial in document["trials"]]


@pytest.mark.slow
def test_a_search_stops_the_poor_keeps_the_best_and_tests_it_on_fresh_seeds(tmp_path, group):
    output, small = tmp_path / "search", [*SMALL, "train.max_steps=9", "model.width=16", "eval.max_new_tokens=2"]
    settings = [*small, "train.learning_rate=1e-5", RATES, "search.confirm_seeds=2", "wandb.mode=disabled"]
    document = search("demo/grounded", output, *settings)
    by_rate = {trial["params"]["train.learning_rate"]: trial for trial in document["trials"]}
    assert (by_rate[1e-5]["id"], by_rate[1e-7]["status"], document["best"]) == ("000", "stopped", by_rate[0.05])
    assert [point["steps"] for point in document["best"]["curve"]] == document["rungs"] == [1, 3, 9]
    assert json.loads((output / "search.json").read_text()) == document
    winner = output / "trials" / document["best"]["id"]
    assert [folder.parent for folder in output.glob("trials/*/checkpoints")] == [winner]
    assert not list(output.glob("trials/*/eval"))
    assert len(list((tmp_path / ".proofmill-cache/examples").iterdir())) == 1

    tested = document["confirmation"]
    assert (tested["verdict"], tested["metric"], tested["seeds"]) == ("better", "perplexity", [1, 2])
    assert tested["message"] in (output / "best.yaml").read_text()
    run_here(output / "best.yaml", tmp_path / "again", group)
    assert losses(tmp_path / "again") == pytest.approx(losses(winner), abs=1e-6)  # pauses change nothing
    best_loss = json.loads((tmp_path / "again/model/training.json").read_text())["best_valid_loss"]
    assert document["best"]["objective"] == pytest.approx(best_loss, abs=1e-5)

    histories = {file: file.stat().st_mtime_ns for file in output.rglob("history.jsonl")}
    assert search("demo/grounded", output, *settings) == document
    assert {file: file.stat().st_mtime_ns for file in output.rglob("history.jsonl")} == histories
    assert search("demo/grounded", output, *settings, "search.confirm_seeds=0")["confirmation"] == tested
    assert len(document["tested"]) == 1
    again = search("demo/grounded", output, *settings, "eval.metrics=sentence_bleu")
    assert column(again["tested"], "metric") == ["perplexity", "sentence_bleu"]
    assert "used the test split 2 times" in " ".join(again["notes"])
    for change, key in (("eval.limit=3", "eval.limit"), (RATES.replace("0.05", "1"), "search.space")):
        with pytest.raises(InputError, match=f"holds a different search: {key}"):
            search("demo/grounded", output, *settings, change)
    with pytest.raises(InputError, match="is not a search folder"):
        search("demo/grounded", tmp_path / "again", *settings)


@pytest.mark.slow
def test_curricula_and_weights_are_judged_on_all_levels_by_the_unweighted_loss(tmp_path):
    """With a rate too small to learn, all trials are one model, so any difference would be the objective's."""
    space = [
        "search.space=null",
        "search.space.model.curriculum.levels={choice: [[4], [1, 4]]}",
        "search.space.model.weights.translation={choice: [0.001]}",
    ]
    settings = [*firma.SMALL, *firma.NO_DECODING, "train.learning_rate=1e-12", "train.max_steps=8", *space]
    settings += ["search.rungs=2", "search.reduction=1.2", "search.confirm_seeds=0", "wandb.mode=disabled"]
    document = search("demo/search", tmp_path / "search", *settings)
    values = [point["objective"] for trial in document["trials"] for point in trial["curve"]]
    assert len(document["trials"]) == 3
    assert values == pytest.approx([values[0]] * len(values), abs=1e-5)
    assert losses(tmp_path / "search/trials/001")[0] < losses(tmp_path / "search/trials/000")[0] / 3


@pytest.mark.slow
def test_epochs_become_one_budget_of_steps_and_a_task_score_is_the_runs_own(tmp_path, group):
    settings = [*TOY, "train.max_steps=1000", "train.epochs=1", "model.first_steps=2", "search.confirm_seeds=0"]
    settings += ["eval.metrics=chrf", "search.objective=chrf", "search.rungs=2", RATES, "search.trials=2"]
    document = search(TWO_PHASE, tmp_path / "search", *settings)
    assert document["rungs"] == [2, 7]  # 56 rows, in batches of 8
    assert "has at most 7 steps" in document["notes"][-1]
    assert load_recipe(tmp_path / "search/best.yaml").train.max_steps == 7
    scores = run_here(tmp_path / "search/best.yaml", tmp_path / "run", group, "eval.splits=valid")["scores"]
    assert document["best"]["objective"] == pytest.approx(scores["valid"]["metrics"]["chrf"]["value"])
    assert document["best"]["objective"] > 0


@pytest.mark.slow
def test_failures_are_recorded_and_if_all_fail_there_is_no_best_recipe(tmp_path):
    settings = [*TOY, "search.space.model.poisoned_step={choice: [1, 5]}", "search.reduction=1.1"]
    document = search(TWO_PHASE, tmp_path / "some", *settings)
    assert statuses(document) == ["finished", "failed", "failed"]
    assert all("The text loss is nan at step" in trial["reason"] for trial in document["trials"][1:])
    assert document["confirmation"]["message"].startswith("The search found nothing better")
    with pytest.raises(RunError, match="None of the 2 trials finished"):
        search(TWO_PHASE, tmp_path / "all", *settings, "model.poisoned_step=1")
    assert json.loads((tmp_path / "all/search.json").read_text())["best"] is None
    assert not (tmp_path / "all/best.yaml").exists()


@pytest.mark.slow
def test_a_trial_that_shortens_the_targets_is_not_compared_and_a_retriever_is_trained_once(tmp_path):
    settings = [*tiny("demo/retrieved", tiny_naturalproofs(tmp_path / "corpus.json")), "wandb.mode=disabled"]
    settings += ["search.space.model.target_tokens={choice: [2]}", "search.rungs=1"]
    document = search("demo/retrieved", tmp_path / "search", *settings)
    assert statuses(document) == ["finished", "failed"]
    assert "change the validation rows or their tokens" in document["trials"][1]["reason"]
    assert [file.parts[-3] for file in tmp_path.glob("search/**/retriever/history.jsonl")] == ["start"]


@pytest.mark.slow
def test_a_retriever_paused_before_its_joint_phase_is_measured_with_its_table_filled(tmp_path):
    settings = [*tiny("demo/retriever", tiny_naturalproofs(tmp_path / "corpus.json")), "wandb.mode=disabled"]
    settings += [RATES, "train.max_steps=8", "search.rungs=2", "search.trials=2", "search.confirm_seeds=0"]
    document = search("demo/retriever", tmp_path / "search", *settings)
    history = read_jsonl(tmp_path / "search/trials/000/history.jsonl")
    assert history[document["rungs"][0] - 1]["phase"] == "pairwise"
    first, second = (trial["curve"][0]["objective"] for trial in document["trials"])
    assert first != pytest.approx(second)


def test_a_users_function_is_the_objective_and_may_not_change(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code := tmp_path / "own.py").write_text("def errors(prediction, reference):\n    return 3\n")
    settings = [*TOY, RATES, "search.trials=1", "search.rungs=1", "eval.metrics=['own.py:errors=9..0']"]
    document = search(TWO_PHASE, "search", *settings, "search.objective=errors")
    assert (document["best"]["objective"], document["objective"]["lower_is_better"]) == (3, True)
    assert document["objective"]["name"] == document["confirmation"]["metric"] == "errors"
    record = json.loads((tmp_path / "search/search.json").read_text())
    record["objective"]["code"] = "of an earlier own.py"
    (tmp_path / "search/search.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=f"{code}:errors=9..0 has changed"):
        search(TWO_PHASE, "search", *settings, "search.objective=errors")


def test_changed_data_ends_a_search_and_bad_data_leaves_no_folder(tmp_path):
    rows = [f"question {n},answer {n}" for n in range(40)]
    (data := tmp_path / "data.csv").write_text("\n".join(["source,target", *rows]))
    settings = [*of_use(TWO_PHASE, TOY, f"data.path={data}"), RATES, "search.trials=1", "search.rungs=1"]
    search(TWO_PHASE, tmp_path / "search", *settings)
    data.write_text("\n".join(["source,target", *rows[1:]]))
    with pytest.raises(InputError, match=r"the content of data\.path has changed"):
        search(TWO_PHASE, tmp_path / "search", *settings, "search.trials=2")
    with pytest.raises(InputError, match="no such file"):
        search(TWO_PHASE, tmp_path / "none", *settings, "data.path=absent.csv")
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("metric", "difference", "p", "verdict"),
    [
        ("overall", 2, 0.01, "better"),
        ("overall", -2, 0.01, "worse"),
        ("overall", 2, 0.06, "no_better"),
        ("overall", 2, None, "no_better"),
        ("perplexity", 2, 0.01, "worse"),
    ],
)
def test_the_verdict_follows_the_test_and_the_metrics_direction(metric, difference, p, verdict):
    pair = {"metric": metric, "difference": difference, "low": None, "high": None, "p_adjusted": p}
    found, message = judge(pair, metric, "004", 3)
    assert (found, message.startswith("The search found nothing better")) == (verdict, verdict != "better")


def test_a_trial_larger_than_the_cluster_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match=r"cluster\.workers=4096: each needs .* which hold"):
        run_search("demo/search", [f"output={tmp_path}/search", "cluster.workers=4096", "train.batch_size=4096"])
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_killed_search_goes_on_and_survives_a_dead_trial(tmp_path):
    output, rates = tmp_path / "search", "search.space.train.learning_rate={log: [1e-4, 0.1]}"
    settings = [*TOY, rates, "search.confirm_seeds=0", "search.rungs=2", "search.reduction=1.1"]
    settings += ["model.fatal_file=fatal"]  # a trial finds it only from the user's own working folder
    (tmp_path / "fatal").touch()

    def trials():
        return json.loads(record.read_text())["trials"] if (record := output / "search.json").exists() else []

    def written(trials):
        return [(output / "trials" / trial["id"] / "history.jsonl").stat().st_mtime_ns for trial in trials]

    on_tune = ["wandb.mode=offline", "search.trials=100", "search.parallel=2", "cluster.cpus_per_worker=0.5"]
    environment = plain_environment(tmp_path / "home")
    process = start("search", TWO_PHASE, f"output={output}", *settings, *on_tune, env=environment, cwd=tmp_path)
    wait_until(lambda: statuses({"trials": trials()})[:2] == ["finished"] * 2 and trials()[2:], process)
    kill_with_ray(process, "ResourceTrainable")  # as Tune names the class
    assert not (tmp_path / "fatal").exists()  # one of those two has died, and gone on
    log = (output / "proofmill.log").read_text()
    assert "ActorDiedError" in log
    assert log.count("Trial task failed") == 1  # any other would have cost an actor
    runs = set()
    for trial in trials()[:2]:
        records = list(wandb_records(output / "trials" / trial["id"]))
        runs |= {(record.run.run_group, record.run.run_id) for record in records if record.HasField("run")}
        summary = wandb_values(item for record in records for item in record.summary.update)
        assert summary["objective"] == trial["objective"]
    assert [name for name, _ in runs] == ["search", "search"]

    ended, count = [trial for trial in trials() if trial["status"] != "running"], len(trials()) + 1
    before = written(ended)
    document = search(TWO_PHASE, output, *settings, f"search.trials={count}")
    assert column(document["trials"], "id") == [f"{n:03d}" for n in range(count)]
    assert (all(trial in document["trials"] for trial in ended), written(ended)) == (True, before)
    assert set(statuses(document)) <= {"finished", "stopped"}
    assert not list(output.rglob("*.pkl"))


@pytest.mark.slow
def test_a_trial_of_two_workers_pauses_and_measures_what_one_worker_does(tmp_path, ray_address):
    settings = [*TOY, BY_ITS_FILE, RATES, "search.trials=1", "search.rungs=2"]
    on_ray = [f"output={tmp_path}/two", "cluster.workers=2", f"cluster.address={ray_address}"]
    alone = search(TWO_PHASE, tmp_path / "one", *settings)["best"]["curve"]
    together = proofmill_json("search", TWO_PHASE, *settings, *on_ray)["best"]["curve"]
    assert column(together, "steps") == [3, 9]
    assert column(together, "objective") == pytest.approx(column(alone, "objective"), abs=1e-5)
