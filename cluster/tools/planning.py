"""`proofmill plan`: the sizes of a run, and the layout that suits a card."""

import dataclasses
import math
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict, cast

import torch

from cluster.config.paths import with_absolute_paths
from cluster.config.recipes import family_of
from cluster.config.settings import Recipe
from cluster.config.trees import is_within
from cluster.folders.revisions import Revisions
from cluster.folders.run import RunFolder, differences
from data_pipeline.core.errors import InputError
from data_pipeline.prepare.manifest import Manifest
from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer
from trainers.contract.family import Family
from trainers.contract.protocols import DataShape, MetaModel, OtherModels, RecipeKeys, Tuning, optional
from trainers.contract.settings import TrainSettings
from trainers.modeling.names import SCRATCH
from trainers.training.memory import Footprint

GIB = 1 << 30
CARDS = {
    **{"t4": 15, "v100-16": 16, "v100-32": 32, "a10": 22, "l4": 22, "rtx-3090": 24, "rtx-4090": 24},
    **{"l40s": 44, "a100-40": 40, "a100-80": 80, "h100": 79, "h200": 140},
}
"""In GiB."""
WITHOUT_BF16 = ("t4", "v100-16", "v100-32")
# The rest is for CUDA's context, NCCL's buffers, and gaps between the allocator's blocks.
USABLE_SHARE, RESERVED_BYTES = 0.9, GIB
LAYOUT = ("zero_stage", "offload_optimizer", "activation_checkpointing", "micro_batch_size")
# From the fastest.
LAYOUTS = ((2, False, False), (2, False, True), (3, False, True), (2, True, True), (3, True, True))


class Layout(TypedDict):
    zero_stage: int
    offload_optimizer: bool
    activation_checkpointing: bool
    micro_batch_size: int | None
    bytes: dict[str, int | None]
    """The fields of `Memory`."""
    fits: bool


class Plan(TypedDict):
    """What `plan --json` prints."""

    workers: int
    device: str
    card: str
    card_bytes: int
    usable_bytes: int
    precision: str
    parameters: int
    trainable_parameters: int
    row_tokens: int | None
    steps: dict[str, int | None]
    checkpoint_bytes: int
    checkpoints_kept: int
    recipe: Layout
    recommended: Layout | None
    notes: list[str]


def _card_bytes(card: str) -> int:
    try:
        size = CARDS.get(card) or float(card.removesuffix("gib").removesuffix("gb"))
    except ValueError:
        size = math.nan
    if not 0 < size < 100_000:
        raise InputError(f"--card {card}: give its memory in GiB, as in --card 48, or one of {', '.join(CARDS)}.")
    return int(size * GIB)


def _prepared(recipe: Recipe) -> Manifest | None:
    """The `data.json` of the run, if it was prepared with these data and model settings."""
    run = RunFolder(recipe.output)
    if not (run.exists() and (run.root / "data.json").exists()):
        return None
    changed = differences(run.recipe(), run.followed_by(with_absolute_paths(recipe)))
    if any(not is_within(key, ["train", "seed"]) for key in changed):
        return None
    manifest: Manifest = (run.root / "data.json").read_json()
    return manifest


def _shape(recipe: Recipe, prepared: Manifest | None) -> DataShape:
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        learn_tokenizer(Path(scratch), [], 0)
        tokenizer = Tokenizer(Path(scratch))
    tokenizer.size = (prepared and prepared.get("vocabulary")) or recipe.model.vocabulary
    if not prepared:
        return DataShape(tokenizer)
    lengths = prepared["splits"]["train"]["tokens"]
    return DataShape(tokenizer, int(lengths["source"]["max"]), int(lengths["target"]["max"]))


def meta_model_of(recipe: Recipe, family: Family | None = None) -> MetaModel:
    """At the lengths of its data, if its run is prepared."""
    shape = _shape(recipe, _prepared(recipe))
    with torch.device("meta"):
        return optional(family or family_of(recipe), OtherModels).sketch(shape)


def _candidates(family: Family, settings: TrainSettings, rows: int) -> Iterator[TrainSettings]:
    sizes = [rows, *(1 << power for power in reversed(range((rows - 1).bit_length())))]
    for layout in LAYOUTS:
        for size in sizes:
            changes: dict[str, Any] = dict(zip(LAYOUT, (*layout, size), strict=True))
            try:
                optional(family, RecipeKeys).check_training(candidate := dataclasses.replace(settings, **changes))
                candidate.check()
            except InputError:
                break
            yield candidate


def _steps(settings: TrainSettings, prepared: Manifest | None, family: Family) -> dict[str, int | None]:
    examples = prepared["splits"]["train"]["examples"] if prepared else None
    if examples:
        settings = dataclasses.replace(settings, **optional(family, Tuning).chosen_training(settings, examples))
    each_epoch = examples and math.ceil(examples / settings.batch_size)
    most = settings.max_steps
    if each_epoch and settings.epochs:
        phases = family.phases()
        # Phases that choose their rows share the epochs out.
        most = min(most, each_epoch * settings.epochs * (1 if phases[0].select else len(phases)))
    return {"examples": examples, "per_epoch": each_epoch, "most": most, "epochs": settings.epochs}


def make_plan(recipe: Recipe, card: str, gpus: int | None) -> Plan:
    recipe = Revisions.of(RunFolder(recipe.output)).pin(recipe, look_up=False)
    card, workers, settings = card.strip().lower(), gpus or recipe.cluster.workers or 1, recipe.train
    size, family, on_gpu = _card_bytes(card), family_of(recipe), recipe.cluster.device != "cpu"
    if not family.phases():
        raise InputError("This recipe trains nothing, so there is nothing to plan.")
    settings.check_workers(workers)
    suited = "fp32" if not on_gpu else "fp16" if card in WITHOUT_BF16 else "bf16"
    precision = suited if settings.precision == "auto" else settings.precision
    family = dataclasses.replace(family, device="cuda" if on_gpu else "cpu", precision=precision)
    footprint = Footprint(family, lambda: meta_model_of(recipe, family), workers, settings.batch_size // workers)
    usable, prepared = int(size * USABLE_SHARE) - RESERVED_BYTES, _prepared(recipe)

    def described(layout: TrainSettings) -> Layout:
        memory = footprint.of(layout)
        keys = {key: getattr(layout, key) for key in LAYOUT}
        return cast("Layout", keys | {"bytes": dataclasses.asdict(memory), "fits": memory.peak <= usable})

    options = map(described, _candidates(family, settings, footprint.rows))
    notes = {
        "The lengths are the recipe's limits. After `proofmill prepare` they are the data's.": not prepared,
        "The vocabulary is model.vocabulary, the most that it can be.": not prepared
        and recipe.model.name == SCRATCH,
        "This family's `sketch` has no loss, so the peak leaves activations out.": not footprint.meta.loss,
        "The retriever trains first, and is not counted. Plan its recipe too.": recipe.retriever.recipe,
    }
    return {
        "workers": workers,
        "device": family.device,
        "card": card,
        "card_bytes": size,
        "usable_bytes": usable,
        "precision": family.precision,
        "parameters": footprint.parameters,
        "trainable_parameters": footprint.trainable,
        "row_tokens": footprint.meta.tokens,
        "steps": _steps(settings, prepared, family),
        "checkpoint_bytes": footprint.checkpoint_bytes,
        "checkpoints_kept": settings.keep_checkpoints + 1,
        "recipe": described(settings),
        "recommended": next((option for option in options if option["fits"]), None),
        "notes": [note for note, applies in notes.items() if applies],
    }


def _size(count: int | None) -> str:
    if count is None:
        return "unknown"
    return f"{count / GIB:,.1f} GiB" if count >= GIB else f"{count / (1 << 20):,.0f} MiB"


def plan_text(plan: Mapping[str, Any]) -> str:
    steps, on_gpu, advice = plan["steps"], plan["device"] != "cpu", plan["recommended"]
    layouts = [plan["recipe"], *filter(None, [advice])]
    parts = [name for name in plan["recipe"]["bytes"] if on_gpu or name != "host"]
    rows = [
        [f"For each {'GPU' if on_gpu else 'worker'}", "the recipe", "recommended"][: len(layouts) + 1],
        *(
            [key, *(str(layout[key] if layout[key] is not None else "all").lower() for layout in layouts)]
            for key in LAYOUT
        ),
        *(
            [name.replace("host", "main memory"), *(_size(layout["bytes"][name]) for layout in layouts)]
            for name in parts
        ),
        ["fits", *("yes" if layout["fits"] else "no" for layout in layouts)],
    ]
    epoch = f"; {steps['per_epoch']:,} in an epoch of {steps['examples']:,} examples" if steps["examples"] else ""
    limit = f", or {steps['epochs']} epochs" if steps["epochs"] and not epoch else ""
    overrides = advice and " ".join(f"train.{key}={str(advice[key]).lower()}" for key in LAYOUT)
    return "\n".join(
        [
            f"An estimate in {plan['precision']}, for {plan['workers']} x {_size(plan['card_bytes'])}, "
            f"of which {_size(plan['usable_bytes'])} can be used.",
            f"Parameters: {plan['parameters']:,}, of which {plan['trainable_parameters']:,} train.",
            f"Steps: at most {steps['most']:,}{limit}{epoch}.",
            f"A checkpoint: {_size(plan['checkpoint_bytes'])}; about {plan['checkpoints_kept']} are kept.",
            *([f"The longest row: {plan['row_tokens']:,} tokens."] if plan["row_tokens"] else []),
            "",
            *(f"{first:26}" + "".join(f"{cell:>13}" for cell in cells) for first, *cells in rows),
            "",
            f"Recommended: {overrides}"
            if advice
            else "No layout fits. Take more or larger GPUs, or shorter rows.",
            *(f"Note: {note}" for note in plan["notes"]),
        ]
    )
