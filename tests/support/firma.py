"""Small FIRMA jobs."""

import torch
import transformers

from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.directions import DIRECTIONS
from tests.support.jobs import make_job
from tests.support.services.servers import tiny_chat_model
from trainers.firma.model import Task
from trainers.firma.sides import OPPOSITE
from trainers.modeling.output_layer import OutputLayer

SMALL = [
    *("data.synthetic_rows=160", "model.width=16", "model.heads=2", "model.layers=1", "model.lean.level=parse"),
    *(
        "train.batch_size=4",
        "train.max_steps=4",
        "eval.max_new_tokens=8",
        "eval.samples=0",
        "eval.lean.level=parse",
    ),
]
AT_ONCE = "model.curriculum.levels=[4]"
NO_DECODING = ["model.weights.round_trip=0", "model.weights.validity=0"]


def firma_job(output, *overrides):
    return make_job(output, *overrides, recipe="demo/firma", base=SMALL)


def tiny_qwen(folder, generation=2):
    """As the hub would hold it, with random weights, a chat template, and padding that is not the end token."""
    tiny_chat_model(folder)
    if generation == 3:
        shared = ("vocab_size", "eos_token_id", "hidden_size", "intermediate_size", "num_hidden_layers")
        shared += ("num_attention_heads", "num_key_value_heads", "initializer_range")
        earlier = transformers.AutoConfig.from_pretrained(folder)
        config = transformers.Qwen3Config(**{key: getattr(earlier, key) for key in shared}, head_dim=16)
        config.tie_word_embeddings = True
        transformers.Qwen3ForCausalLM(config).save_pretrained(folder)
    return folder


def tasks_of(job, count=4):
    """Both directions of the first validation pairs."""
    end = Tokenizer(job.tokenizer.fetch()).eos_id
    pairs = Shards(job.valid).rows(range(count))
    return [Task(way, pair[way], [*pair[OPPOSITE[way]]["tokens"], end]) for pair in pairs for way in DIRECTIONS]


def built(job):
    torch.manual_seed(job.seed)
    return job.family.build_model(Tokenizer(job.tokenizer.fetch())).eval()


def target_logits(model, tasks, without=()):
    return model.read_targets(tasks, OutputLayer.logits, without)
