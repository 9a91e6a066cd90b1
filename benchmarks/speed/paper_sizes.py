"""The papers' models with random weights, on synthetic rows that fill their windows. `small` ones suit a CPU."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from cluster.config.loading import load_recipe
from cluster.config.settings import Recipe
from cluster.runtime.workers import open_workers
from cluster.stages.job import Job
from cluster.stages.pipeline import ready_to_train
from cluster.stages.train import training_job
from cluster.tools.planning import meta_model_of
from data_pipeline.core.example import Row
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import learn_tokenizer
from trainers.modeling.tracing import on_shapes
from trainers.training.job import TrainingJob

GOAL = 0.45
"""The utilisation wanted of the 7B model."""
SENTENCE_TOKENS, HYPOTHESES = 64, 10
# A byte is a token here. With these a row has the 40 tokens of prompt that `plan` allows for.
PROMPTS = [
    "system=null",
    *(f"{way}='Please translate this statement: {{source}}'" for way in ("formalize", "informalize")),
]
FIRMA = ["model.ablation=minimal", *(f"model.prompts.{key}" for key in PROMPTS)]


def _bart(width: int, layers: int, vocabulary: int) -> dict[str, Any]:
    stack = {"layers": layers, "attention_heads": width // 64, "ffn_dim": 4 * width}
    stacks = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in stack.items()}
    return {
        "model_type": "bart",
        "d_model": width,
        "vocab_size": vocabulary,
        "decoder_start_token_id": 1,
        **stacks,
    }


def qwen(kind: str, *sizes: int, tied: bool) -> dict[str, Any]:
    keys = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads vocab_size"
    shape = dict(zip(keys.split(), sizes, strict=True))
    return {"model_type": kind, "tie_word_embeddings": tied, "head_dim": 128, **shape}


QWEN_7B = qwen("qwen2", 3584, 18944, 28, 28, 4, 152064, tied=False)
QWEN_TINY = qwen("qwen2", 64, 128, 2, 2, 1, 1000, tied=True) | {"head_dim": 32}


@dataclass(frozen=True)
class Size:
    name: str
    recipe: str
    overrides: list[str]
    config: dict[str, Any] = field(default_factory=dict)
    """Of the pretrained model that the recipe would download."""


def sizes(small: bool) -> list[Size]:
    bart, compact, large = _bart(768, 6, 50265), qwen("qwen3", 1024, 3072, 28, 16, 8, 151936, tied=True), QWEN_7B
    batch, lstm = [], []
    if small:
        bart, compact, large = (
            _bart(256, 1, 4000),
            qwen("qwen3", 256, 768, 2, 2, 1, 8000, tied=True),
            qwen("qwen2", 256, 1024, 2, 2, 1, 8000, tied=False),
        )
        batch, lstm = ["train.batch_size=2"], ["train.batch_size=32", "model.width=256", "model.vocabulary=8000"]
    return [
        Size("Fusion-in-Decoder on bart-base", "grounded/fid-gold", batch, bart),
        Size("NMT", "nmt/parallel", lstm),
        Size("FIRMA on Qwen3-0.6B, LoRA", "firma/qwen-0.6b", [*FIRMA, *batch], compact),
        Size("FIRMA on Qwen2.5-7B, LoRA", "firma/qwen-7b", [*FIRMA, *batch, "model.quantization=none"], large),
        Size("FIRMA on Qwen2.5-7B, QLoRA", "firma/qwen-7b", [*FIRMA, *batch], large),
    ]


def _rows(recipe: Recipe) -> Iterator[Row]:
    rng, words = random.Random(0), itertools.cycle(range(recipe.model.vocabulary))
    for number in range(10 * recipe.train.batch_size):
        if recipe.family == "translation":
            sides = [[f"w{word}" for word in itertools.islice(words, SENTENCE_TOKENS)] for _ in range(2)]
            yield {
                key: " ".join(rng.sample(side, len(side)))
                for key, side in zip(("source", "target"), sides, strict=True)
            }
        elif recipe.family == "firma":
            bounds = [rng.randrange(1000, 10_000) for _ in range(HYPOTHESES)]
            assumed = " ".join(f"(h{n % 10} : {bound} < x + y)" for n, bound in enumerate(bounds))
            english = " ".join(f"Let ${bound} < x + y$." for bound in bounds)
            yield {"source": f"{english} Then $0 < x + y$.", "target": f"theorem t {assumed} : 0 < x + y"}
        else:
            titles = [f"Lemma {n}" for n in range(recipe.model.references)]
            pages = {"references": titles, "reference_texts": ["It holds. " * 30] * len(titles)}
            yield {"source": f"Claim {number}.", "target": "It follows. " * 50, **pages}


def write_model(shape: dict[str, Any], target: Path, device: str) -> None:
    """As the hub would hold it, or not at all. On the meta device it gets no weights."""
    config = transformers.AutoConfig.for_model(**shape, pad_token_id=0, eos_token_id=1)
    (folder := target.with_suffix(".part")).mkdir(exist_ok=True)
    learn_tokenizer(folder, [], 0)
    config.save_pretrained(folder)
    kind = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    if device != "meta":
        with torch.device(device):  # a GPU draws billions of numbers in a moment
            model = kind.from_config(config, dtype=torch.float32 if device == "cpu" else torch.bfloat16)
        model.save_pretrained(folder, max_shard_size="4GB")
    folder.rename(target)


def recipe_for(size: Size, folder: Path, weights_on: str, *overrides: str) -> Recipe:
    """It writes the rows and the model into `folder`, which sizes with one model can share."""
    own = folder / size.name
    keys = [*size.overrides, *overrides, f"data.path={own}/rows.jsonl", f"output={own}/run", "wandb.mode=disabled"]
    if size.config:
        if not (model := folder / size.config["model_type"]).exists():
            write_model(size.config, model, weights_on)
        keys.append(f"model.name={model}")
    recipe = load_recipe(size.recipe, [*keys, "train.validate_rows=1"])
    Location.of(str(recipe.data.path)).write_json_lines(_rows(recipe))
    return recipe


def prepared(recipe: Recipe) -> TrainingJob:
    """Into its run folder, where `plan` finds the lengths."""
    with open_workers(recipe) as workers:
        job = Job.of(recipe, workers, "train", nested=True)
        with ready_to_train(job) as (data, _):
            return training_job(job, data)


def step_flops(recipe: Recipe) -> int:
    """In the matrix products of a forward and backward pass. Nothing counts twice for being computed again."""
    sketch = meta_model_of(recipe)
    assert sketch.loss
    with FlopCounterMode(display=False) as counter, on_shapes():
        torch.Tensor.backward(sketch.loss(recipe.train.batch_size * sketch.rows_per_example))
    return int(counter.get_total_flops())
