"""Whole jobs of the translation family, in this process."""

import json
import math
import shutil

import pytest

import evaluators
from cluster import load_recipe
from cluster.stages.train import run_interlude
from cluster.tools.generation import Generator
from data_pipeline import InputError
from data_pipeline.core.hashing import fingerprint
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.prepare.records import load_fingerprints
from data_pipeline.readers.synthetic.sentences import generate_sentences
from tests.support.commands import proofmill, proofmill_json, read_jsonl
from tests.support.data.tiny_mizar import corpus_keys
from tests.support.jobs import TRANSLATION, column, run_here

TINY = ["model.width=16", "model.heads=2", "train.max_steps=5", "train.batch_size=4", "train.warmup_steps=0"]
SENTENCES = ["data.path=synthetic", "data.synthetic_rows=60", "data.valid_rows=4", "data.test_rows=2"]
MODELS = [name for name in TRANSLATION if not name.startswith(("corpus/", "demo/"))]
LOOP = ["model.width=16", "train.max_steps=120", "train.warmup_steps=0", "train.learning_rate=0.03"]
LOOP += ["train.batch_size=128"]  # a batch is all the rows


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_recipe_runs(name, tmp_path, group):
    recipe = load_recipe(name)
    keys = SENTENCES if recipe.data.corpus == "none" else corpus_keys(recipe.data.corpus, tmp_path)
    scores = run_here(name, tmp_path / "run", group, *TINY, *keys)["scores"]
    assert list(scores["test"]["metrics"]) == recipe.eval.metrics
    assert "perplexity" in recipe.eval.metrics
    assert ("test-reverse" in scores) == (recipe.model.method != "nmt")
    assert (tmp_path / "run/rounds.html").exists() == ("feedback" in name)


@pytest.mark.slow
def test_a_supervised_transformer_learns_and_translates_a_typed_sentence(tmp_path, group):
    keys = ["model.architecture=transformer", "model.heads=4", "train.max_steps=200", "eval.limit=50"]
    scores = run_here("demo/nmt", tmp_path / "run", group, *keys)["scores"]
    assert list(scores) == ["test"]
    assert scores["test"]["metrics"]["bleu"]["value"] > 80
    generator = Generator(str(tmp_path / "run"), ["eval.beams=3", "eval.n_best=2"])
    [answer] = generator.answer([("typed", {"source": r"Assume that $ x \in A \cup B $ ."})])
    assert answer["prediction"] == answer["candidates"][0] == r"assume x in A \/ B ;" != answer["candidates"][1]


def test_both_directions_are_scored_each_in_its_folder(tmp_path, group):
    for name, keys in (
        ("unmt", TINY),
        ("copy", ["model.method=copy", "model.shared_layers=0", "eval.metrics=[bleu]"]),
    ):
        assert list(run_here("demo/unmt", tmp_path / name, group, *keys, *SENTENCES)["scores"]) == [
            "test",
            "test-reverse",
        ]
        there, back = (
            read_jsonl(tmp_path / name / f"eval/{way}/predictions.jsonl") for way in ("test", "test-reverse")
        )
        assert (column(there, "source"), column(there, "reference")) == (
            column(back, "reference"),
            column(back, "source"),
        )
    runs = {name: str(tmp_path / name) for name in ("unmt", "copy")}
    assert evaluators.compare(runs, split="test-reverse")["n"] == 2
    back = read_jsonl(tmp_path / "unmt/eval/test-reverse/predictions.jsonl")
    assert column(back, "target_tokens") == [len(text.split()) + 1 for text in column(back, "reference")]
    [typed] = Generator(runs["unmt"], ["eval.direction=reverse"]).answer(
        [("typed", {"source": back[0]["source"]})]
    )
    assert typed["prediction"] == back[0]["prediction"]
    with pytest.raises(InputError, match=r"model.heads=1, and the run of model.init_from has 2"):
        run_here(
            "demo/unmt",
            tmp_path / "next",
            group,
            *TINY,
            *SENTENCES,
            "model.heads=1",
            f"model.init_from={runs['unmt']}",
        )


def unrelated_texts(folder):
    pairs = [row for _, row in generate_sentences(70, 0)]
    (folder / "a.txt").write_text("\n".join([*column(pairs[:40], "source"), "", "last ."]))
    (folder / "b.txt").write_text("\n".join(column(pairs[40:], "target")))
    return [
        f"data.path={folder}/a.txt",
        f"data.target_path={folder}/b.txt",
        "data.valid_rows=6",
        "data.test_rows=6",
    ]


def test_unrelated_texts_are_selected_and_scored_on_round_trips_and_say_so(tmp_path, group):
    keys = [*TINY, *unrelated_texts(tmp_path)]
    with pytest.raises(InputError, match=r"42 lines .* 30\..*data.parallel=false"):
        run_here("demo/xlm", tmp_path / "run", group, *keys)
    scores = run_here("demo/xlm", tmp_path / "run", group, *keys, "data.parallel=false")["scores"]["test"]
    assert scores["notes"] == [
        note.removeprefix(f"{tmp_path}/") for note in evaluators.score(str(tmp_path / "run"))["notes"]
    ]
    assert any(note.startswith("6 rows are in one language") for note in scores["notes"])
    lines = read_jsonl(tmp_path / "run/eval/test/predictions.jsonl")
    assert all(line["source"] == line["reference"] and "translation" in line for line in lines)
    assert math.isfinite(read_jsonl(tmp_path / "run/history.jsonl")[-1]["valid_losses"]["bleu_gap"])
    assert column(json.loads((tmp_path / "run/data.json").read_text())["dropped"], "reason") == ["empty line"]
    with pytest.raises(InputError, match="in one language, which only unmt and xlm"):
        run_here("demo/nmt", tmp_path / "nmt", group, *keys, "data.parallel=false")


@pytest.mark.parametrize(
    ("recipe", "keys", "message"),
    [
        ("demo/xlm", "model.architecture=lstm", "needs model.architecture=transformer"),
        ("demo/xlm", "model.width=20", "multiple of 8"),
        ("demo/xlm", "model.shared_layers=3", "more than model.layers"),
        ("demo/xlm", "model.unsupervised.masked_share=0.7", "no step for back-translation"),
        ("demo/xlm", "model.feedback.library=mizar", "needs model.method=nmt"),
        ("demo/nmt", "model.shared_layers=1", "no two decoders"),
        ("demo/nmt", "eval.direction=reverse", "one way only"),
        ("demo/nmt", "eval.n_best=2", "as many eval.beams"),
        ("demo/nmt", "eval.prefer_elaborated=true eval.beams=2", "needs eval.theory"),
        ("corpus/parallel", "eval.well_formed=true", "decodes nothing"),
        ("nmt/feedback", "data.path=mizar train.patience=2", "the same steps"),
        ("nmt/feedback", "data.path=mizar train.max_steps=4", "no step for some"),
        ("demo/grounded", "eval.n_best=2", "a key of the family translation"),
    ],
)
def test_settings_that_cannot_work_are_refused(recipe, keys, message):
    with pytest.raises(InputError, match=message):
        load_recipe(recipe, keys.split())


@pytest.fixture(scope="module")
def loop(tmp_path_factory, group):
    folder = tmp_path_factory.mktemp("loop")
    keys = [*LOOP, *corpus_keys("mizar-tptp", folder)]
    return folder, keys, run_here("nmt/feedback-small", folder / "run", group, *keys)


def test_the_loop_adds_pairs_and_its_control_only_trains_as_long(loop, group):
    folder, keys, result = loop
    assert list(result["scores"]) == ["test-round-1", "test-round-2", "test"]
    rounds = json.loads((folder / "run/rounds.json").read_text())["rounds"]
    assert column(rounds, "steps") == [40, 80, 120]
    assert [entry["metrics"] for entry in rounds] == column(result["scores"].values(), "metrics")
    for entry in rounds[1:]:
        assert entry["candidates"] == sum(entry["fates"].values()) == 3 * 14
        assert entry["parse"] >= entry["elaborate"] > 0
    added = list(Shards([Location.of(folder / "run/rounds/round-2/rows.arrow")]))
    assert len(added) == rounds[1]["added"] > 0
    assert all(row["source"].startswith("for A being set holds ") for row in added)
    assert "pairs added" in (folder / "run/rounds.html").read_text()
    learnt = load_fingerprints(Location.of(folder / "run/train_fingerprints.npy"))
    assert {fingerprint(row["source"]) for row in added} <= set(learnt[0].tolist())

    run_here("nmt/feedback-small", folder / "control", group, *keys, "model.feedback.add_pairs=false")
    ours, control = (read_jsonl(folder / name / "history.jsonl") for name in ("run", "control"))
    assert column(ours, "learning_rate") == column(control, "learning_rate")
    assert column(ours, "loss")[:40] == column(control, "loss")[:40]
    assert (ours[40]["examples"], control[40]["examples"]) == (14 + len(added), 14)
    assert ours[80]["examples"] == 14 + len(added) + rounds[2]["added"]


@pytest.mark.slow
def test_a_round_goes_on_after_a_kill_and_adds_no_held_out_or_known_pair(loop, group, monkeypatch):
    folder, keys, _ = loop
    held_out = read_jsonl(folder / "run/eval/test/predictions.jsonl")[0]["reference"]
    candidates = {
        "c! b0": "syntax_error",
        "c! b0 cnr3_hidden__2 b0 b1": "type_error",
        "c! b0 cr2_hidden__2 b0 b0": "unprintable",
        held_out.replace("b0", "b7"): "held_out",
        "c! b0 cnr3_hidden__2 b0 b0": "added",
        "c! b1 cnr3_hidden__2 b1 b1": "known",
        "c! b0 " + "c~__1 " * 200 + "cnr3_hidden__2 b0 b0": "too_long",
    }

    def killed(job, number, *_):
        lines = [{"id": str(n), "candidate": text} for n, text in enumerate(candidates)]
        (job.round(number) / "parts/decoded-000000.jsonl").write_json_lines(lines)
        raise KeyboardInterrupt

    for name, stand_in in (("planted", killed), ("resumed", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))):
        monkeypatch.setattr("cluster.stages.train.run_interlude", stand_in)
        with pytest.raises(KeyboardInterrupt):
            run_here("nmt/feedback-small", folder / name, group, *keys)
        monkeypatch.setattr("cluster.stages.train.run_interlude", run_interlude)
        run_here("nmt/feedback-small", folder / name, group, *keys, until="train")
    report = json.loads((folder / "planted/rounds/round-2/report.json").read_text())
    assert report["fates"] == {"timeout": 0} | dict.fromkeys(candidates.values(), 1)
    assert (report["parse"], report["elaborate"]) == pytest.approx((600 / 7, 500 / 7))
    [row] = Shards([Location.of(folder / "planted/rounds/round-2/rows.arrow")])
    assert (row["source"], row["reference"]) == ("for A being set holds A in A ;", "c! b0 cnr3_hidden__2 b0 b0")
    whole, resumed = (column(read_jsonl(folder / name / "history.jsonl"), "loss") for name in ("run", "resumed"))
    assert resumed == whole


@pytest.mark.slow
def test_the_loop_on_ray_with_two_workers_and_its_constrained_outputs(loop, tmp_path, ray_address):
    folder, keys, _ = loop
    more = ["model.feedback.rounds=2", "train.max_steps=80", "cluster.workers=2", "wandb.mode=disabled"]
    more.append(f"cluster.address={ray_address}")
    shutil.copytree(folder / ".proofmill-cache", tmp_path / ".proofmill-cache")
    said = proofmill("run", "nmt/feedback-small", *keys, *more, "eval.well_formed=true", f"output={tmp_path}/run")
    assert "pairs added" in said.stdout
    ours, alone = (column(read_jsonl(run / "run/history.jsonl"), "loss") for run in (tmp_path, folder))
    assert ours[:10] == pytest.approx(alone[:10], abs=1e-4)
    assert proofmill_json("score", tmp_path / "run")["metrics"]["tptp_parse"]["value"] == 100
