"""Training jobs made through the real stage functions, in this process."""

import json
from pathlib import Path

from benchmarks.jobs import training_job
from cluster.config.recipes import (
    built_in_recipes,
    checked_recipe,
    experiment_in,
    merged_recipe,
    recipe_layers,
    unused_in,
)
from cluster.config.unused_keys import why_unused
from cluster.stages.pipeline import run_recipe
from data_pipeline.core.storage import Location

SMALL = ["data.synthetic_rows=70", "train.batch_size=8", "train.max_steps=20", "train.warmup_steps=3"]
TWO_PHASE = str(Path(__file__).with_name("two_phase.yaml"))
BY_ITS_FILE = f"family={Path(TWO_PHASE).with_suffix('.py')}:TwoPhase"
SINGLE_RUNS = [name for name in built_in_recipes() if not experiment_in(recipe_layers(name))]
TRANSLATION = [name for name in SINGLE_RUNS if any(word in name for word in ("corpus/", "nmt", "xlm"))]


def write_jsonl(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(file)


def of_use(recipe, shrinking, *overrides):
    """Those keys of a list for many recipes that this one has a use for, and then its own overrides."""
    unused = unused_in(merged_recipe(recipe_layers(recipe), [*shrinking, *overrides]))
    kept = [key for key in shrinking if not why_unused(key.partition("=")[0], unused) or "model.name=" in key]
    return [*kept, *overrides]


def shrunk(recipe, overrides):
    """One list of keys shrinks many recipes, so here a key that a recipe has no use for is let through."""
    return checked_recipe(recipe_layers(recipe), overrides)


def make_job(output, *overrides, recipe="demo/grounded", base=SMALL):
    return training_job(shrunk(recipe, [*base, *overrides]), Location.of(output))


def run_here(recipe, output, group, *overrides, until="evaluate"):
    """A whole job on one worker, which is this process. It trains in `group`."""
    keys = [f"output={output}", "wandb.mode=disabled", "cluster.workers=1", "cluster.cpus_per_worker=1"]
    return run_recipe(shrunk(recipe, [*keys, *overrides]), until)


def column(history, key):
    values = [line[key] for line in history if key in line]
    assert values, f"no line has {key!r}"  # or two runs would agree on a misspelt key
    return values
