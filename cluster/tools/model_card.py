"""The README of an exported model, with the hub's metadata. It may be published, so it holds no path."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from cluster.config.settings import Recipe
from cluster.folders.evaluation import COMPARISON, GENERATION, MARKER, SCORES
from cluster.folders.run import RunFolder
from cluster.stages.baseline import SUFFIX
from cluster.stages.report import TRAINED_MODEL, UNTRAINED_MODEL
from data_pipeline.core.errors import printable
from data_pipeline.core.storage import Location
from data_pipeline.prepare.manifest import Manifest
from data_pipeline.tokenization.tokenizer import CHAT_TEMPLATE
from evaluators.reports.tables import Figure, p_value, with_interval
from evaluators.results import Estimate, Pair, Scores
from trainers.contract.protocols import Exported
from trainers.decoding.vllm.settings import LORA_RANKS
from trainers.modeling.names import SCRATCH

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
"""A run stores every path in full, so none looks like this."""
_TRAIN_KEYS = ("batch_size", "learning_rate", "epochs", "schedule", "warmup_share", "weight_decay", "precision")
_EVAL_KEYS = ("max_new_tokens", "beams", "no_repeat_ngram_size", "stop", "clean", "precision")
_SAMPLING_KEYS = ("samples", "temperature", "top_p", "top_k")


def _public(address: str) -> str:
    """A hub id, or else the last part of a path."""
    return address if _HUB_ID.fullmatch(address) else address.partition("?")[0].rstrip("/").rpartition("/")[2]


def _code(value: object) -> str:
    text = " ".join(printable(str(value)).split()).replace("|", "\\|")
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if len(ticks) > 1 else f"`{text}`"


def _block(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _figure(entry: Estimate | Pair | None, metric: str) -> str:
    figure = with_interval(entry, metric) if entry else Figure("")
    return f"{figure.text} {figure.interval}".strip()


def model_card(name: str, run: RunFolder, recipe: Recipe, manifest: Manifest, exported: Exported) -> str:
    scored = {
        split: folder for split in recipe.eval.splits if ((folder := run.root / "eval" / split) / SCORES).exists()
    }
    parts = [
        f"---\n{yaml.safe_dump(_metadata(name, recipe, exported, scored), sort_keys=False)}---",
        f"# {_code(name)}",
        " ".join([_origin(run, recipe, exported), *exported.notes]),
        "## Use",
        *_use(name, recipe, exported),
        "## Scores",
        *([part for split in scored for part in _scores(split, scored[split])] or ["It has not been scored."]),
        "## Data",
        *_data(manifest, recipe),
        "## Training",
        _training(run, recipe),
    ]
    return "\n\n".join(parts) + "\n"


def _metadata(name: str, recipe: Recipe, exported: Exported, scored: dict[str, Location]) -> dict[str, Any]:
    is_adapter, base, data = exported.kind == "adapter", recipe.model.name, str(recipe.data.path)
    found: dict[str, Any] = {"library_name": "peft" if is_adapter else "transformers"}
    found |= {"pipeline_tag": "text-generation", "tags": ["proofmill"]}
    if base != SCRATCH and _HUB_ID.fullmatch(base):
        found |= {"base_model": base, "base_model_relation": "adapter" if is_adapter else "finetune"}
    if "/" in data and _HUB_ID.fullmatch(data):
        found["datasets"] = [data]
    results = [
        {
            "task": {"type": "text-generation"},
            "dataset": {"name": _public(data), "type": _public(data), "split": split},
            "metrics": [
                {"type": _public(metric), "value": entry["value"]}
                for metric, entry in (folder / SCORES).read_json()["metrics"].items()
                if entry["value"] is not None
            ],
        }
        for split, folder in scored.items()
    ]
    return found | ({"model-index": [{"name": name, "results": results}]} if results else {})


def _origin(run: RunFolder, recipe: Recipe, exported: Exported) -> str:
    model, trainer = recipe.model, f"with proofmill {run.record()['versions']['proofmill']}"
    base = _code(_public(model.name)) + f" (revision {_code(model.revision)})" * bool(model.revision)
    start = f" Training began from the run {_code(_public(model.init_from))}." if model.init_from else ""
    if model.name == SCRATCH:
        return f"A language model that was trained from random weights {trainer}.{start}"
    what = "A LoRA adapter for" if exported.kind == "adapter" else "A fine-tune of"
    return f"{what} {base}, trained {trainer}. The licences of that model and of the data apply.{start}"


def _use(name: str, recipe: Recipe, exported: Exported) -> Iterator[str]:
    yield "`reply` asks the model as it was asked in training, and decodes as its evaluation did."
    yield _block(exported.code, "python")
    for key, meaning in (("system", "The system turn"), ("prompt", "The template of the user's turn")):
        if text := getattr(recipe.model, key, None):
            yield f"{meaning}, which the chat template does not add:"
            yield _block(text, "text")
    model, is_adapter = recipe.model, exported.kind == "adapter"
    if exported.is_encoder_decoder or (is_adapter and model.quantization != "none"):
        return
    words = ["vllm", "serve", name, *["--dtype", "float32"] * (exported.kind == "merged")]
    if is_adapter:
        rank = min((rank for rank in LORA_RANKS if rank >= model.lora_rank), default=model.lora_rank)
        words[2:] = [_public(model.name), *["--revision", model.revision] * bool(model.revision), "--enable-lora"]
        words += ["--lora-modules", f"{name}={name}", "--max-lora-rank", str(rank)]
        words += ["--chat-template", f"{name}/{CHAT_TEMPLATE}", "--generation-config", name]
    yield "To serve it with vLLM, which samples unless a request has `temperature` 0:"
    yield _block(shlex.join(words), "sh")
    if getattr(recipe.eval, "no_repeat_ngram_size", None):
        yield "vLLM has no `no_repeat_ngram_size`, so its replies can loop where those that were scored did not."
    if stops := getattr(recipe.eval, "stop", None):
        yield "The server does not know `eval.stop`, so add this to each request:"
        yield _block(json.dumps({"stop": stops}), "json")


def _scores(split: str, folder: Location) -> Iterator[str]:
    scores: Scores = (folder / SCORES).read_json()
    settings, baseline = (folder / MARKER).read_json()[GENERATION], folder.parent / (split + SUFFIX)
    head, rows = ["Metric", "This model"], []
    untrained, pairs = dict[str, Estimate](), dict[str, Pair]()
    # A baseline may be left from an evaluation with other settings.
    if (baseline / SCORES).exists() and _same_settings(baseline, folder):
        untrained = (baseline / SCORES).read_json()["metrics"]
        found = (folder / COMPARISON).read_json()["pairs"] if (folder / COMPARISON).exists() else []
        pairs = {
            pair["metric"]: pair for pair in found if (pair["a"], pair["b"]) == (TRAINED_MODEL, UNTRAINED_MODEL)
        }
        head += ["Before training", *["Difference", "Adjusted p"] * bool(pairs)]
    for metric, entry in scores["metrics"].items():
        figures = [_figure(own, metric) for own in (entry, untrained.get(metric), pairs.get(metric))]
        p = p_value(pairs[metric]["p_adjusted"]) if metric in pairs else ""
        rows.append([_code(_public(metric)), *figures, p][: len(head)])
    keys = [*_EVAL_KEYS, *_SAMPLING_KEYS * bool(settings.get("samples"))]
    listed = ", ".join(_code(f"eval.{key}={settings[key]}") for key in keys if settings.get(key))
    yield f"On {scores['n']:,} rows of the {split} split, with 95% intervals. Generated with {listed}."
    yield _table(head, rows)


def _same_settings(one: Location, other: Location) -> bool:
    first, second = ((folder / MARKER).read_json() | {"subject": None} for folder in (one, other))
    return bool(first == second)


def _data(manifest: Manifest, recipe: Recipe) -> Iterator[str]:
    rows = []
    for source in manifest["sources"]:
        path = source.get("path") or (recipe.data.path if source["key"] == "data.path" else source["key"])
        name = _code(_public(str(path))) + " (synthetic)" * source["synthetic"]
        rows.append([name, f"{source['rows']:,}", _code(source["sha256"][:16])])
    yield _table(["Source", "Rows", "Hash"], rows)
    counts = (
        f"{part['examples']:,} in {split}" for split, part in manifest["splits"].items() if "examples" in part
    )
    yield f"Examples: {', '.join(counts)}."


def _training(run: RunFolder, recipe: Recipe) -> str:
    model, summary = recipe.model, run.training()
    train = vars(recipe.train) | run.record().get("chosen", {})
    values = {f"train.{key}": train[key] for key in _TRAIN_KEYS} | {"seed": recipe.seed}
    if model.has_adapter():
        values |= {f"model.{key}": getattr(model, key) for key in ("lora_rank", "lora_alpha", "quantization")}
    rows = [[_code(key), _code(value)] for key, value in values.items() if value is not None]
    rows += [["Steps", f"{summary['steps']:,}"]]
    if loss := summary.get("best_valid_loss"):
        rows += [["Step of these weights", f"{summary['best_step']:,}"], ["Their validation loss", f"{loss:.4f}"]]
    return _table(["Setting", "Value"], rows)
