"""A plan as the user reads it."""

from collections.abc import Iterator
from typing import Any

from cluster.runtime.hardware import gib
from cluster.tools.planning import LAYOUT, Plan

BESIDE_A_GPU = {"host": "main memory", "snapshot": "  more to save, if it is free"}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} seconds"


def _course(plan: Plan) -> Iterator[str]:
    steps, time = plan["steps"], plan["time"]
    if steps["examples"]:
        tokens = f", with {steps['tokens']:,} tokens" if steps["tokens"] else ""
        epoch = f"An epoch is {steps['per_epoch']:,}, of {steps['examples']:,} examples."
        yield f"Steps: {steps['most']:,}{tokens}, unless it stops early. {epoch}"
    else:
        epochs = f", or {_counted(steps['epochs'], 'epoch')}" if steps["epochs"] else ""
        yield f"Steps: not known without the data; at most {steps['most']:,}{epochs}."
    if chosen := " ".join(f"train.{key}={value:g}" for key, value in steps["chosen"].items()):
        yield f"Chosen for this model and data: {chosen}"
    if time:
        yield (
            f"Time: about {_duration(time['seconds'])} for the steps alone, if their {time['flops']:.1e} FLOPs "
            f"run at {time['utilisation']:.0%} of each GPU's {time['peak_flops'] / 1e12:,.0f} TFLOPs."
        )


def _table(plan: Plan) -> Iterator[str]:
    on_gpu = plan["device"] != "cpu"
    layouts: list[Any] = [plan["recipe"], *filter(None, [plan["recommended"]])]
    rows = [[f"For each {'GPU' if on_gpu else 'worker'}", "the recipe", "recommended"][: len(layouts) + 1]]
    for key in LAYOUT:
        name = "longest rows in a pass" if key == "micro_batch_size" else key
        rows.append([name, *(str(layout[key]).lower() for layout in layouts)])
    for part in (part for part in plan["recipe"]["bytes"] if on_gpu or part not in BESIDE_A_GPU):
        sizes = (layout["bytes"][part] for layout in layouts)
        rows.append([BESIDE_A_GPU.get(part, part), *("unknown" if size is None else gib(size) for size in sizes)])
    rows.append(["fits", *("yes" if layout["fits"] else "no" for layout in layouts)])
    return (f"{first:30}" + "".join(f"{cell:>13}" for cell in cells) for first, *cells in rows)


def _evaluation(plan: Plan) -> str:
    found, unit = plan["evaluation"], "worker" if plan["device"] == "cpu" else "GPU"
    start = f"Evaluation, in {found['precision']}: {gib(found['weight_bytes'])} of weights"
    where, is_wide = _counted(found["gpus"], unit), found["precision"] == "fp32"
    end = (
        f"on {where} for each copy; {found['copies']:,} at once" if found["fits"] else f"which do not fit {where}"
    )
    halving = " eval.precision=bf16 halves them." * (is_wide and (found["gpus"] > 1 or not found["fits"]))
    return f"{start}, {end}.{halving}"


def plan_text(plan: Plan) -> str:
    return "\n".join(
        [
            f"An estimate in {plan['precision']}, for {plan['workers']} x {gib(plan['card_bytes'])}, "
            f"of which {gib(plan['usable_bytes'])} can be used.",
            f"Parameters: {plan['parameters']:,}, of which {plan['trainable_parameters']:,} train.",
            *([f"The longest row: {plan['row_tokens']:,} tokens."] if plan["row_tokens"] else []),
            *_course(plan),
            f"A checkpoint: {gib(plan['checkpoint_bytes'])}; about {plan['checkpoints_kept']} are kept.",
            _evaluation(plan),
            "",
            *_table(plan),
            "",
            plan["advice"],
            *(f"Note: {note}" for note in plan["notes"]),
        ]
    )
