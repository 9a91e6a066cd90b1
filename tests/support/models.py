"""Tiny models and corpora for tests."""

import json
import random

import tokenizers
import torch
import transformers

from cluster import load_recipe
from data_pipeline.tokenization.tokenizer import learn_tokenizer
from tests.support.jobs import of_use

LLAMA_70B = {"model_type": "llama", "hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80}
LLAMA_70B |= {
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
}


def tiny_model_folder(folder, kind, pad="<pad>", lowercase=False):
    """A model as the hub would hold it, with random weights. The BART one has bart-base's generation defaults."""
    folder.mkdir()
    learn_tokenizer(folder, [], 258)
    backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    if lowercase:
        backend.normalizer = tokenizers.normalizers.Lowercase()
    ids = {"vocab_size": 259, "pad_token_id": 0, "eos_token_id": 1}
    torch.manual_seed(0)
    if kind == "bart":
        backend.add_special_tokens(["<s>"])
        backend.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 1), ("<s>", 258))
        sizes = {
            f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in (("layers", 1), ("ffn_dim", 64))
        }
        config = transformers.BartConfig(d_model=64, init_std=0.1, decoder_start_token_id=1, **sizes, **ids)
    else:
        config = transformers.T5Config(d_model=32, d_ff=64, d_kv=8, num_layers=1, decoder_start_token_id=0, **ids)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    model.generation_config.no_repeat_ngram_size = 3
    model.save_pretrained(folder)
    transformers.TokenizersBackend(tokenizer_object=backend, eos_token="</s>", pad_token=pad).save_pretrained(
        folder
    )
    return folder


def tiny_naturalproofs(file, change=lambda split, proof: proof, theorems=60):
    """A synthetic corpus in the NaturalProofs format. `change` rewrites a proof: its `contents` and `refs`."""
    rng = random.Random(0)
    words = ["group", "ring", "field", "graph", "lattice", "module"]
    definitions = [
        {"id": n, "title": f"Definition:{word}", "contents": [f"A {word} is a set."]}
        for n, word in enumerate(words)
    ]
    pages, splits = [], {split: {"examples": [], "ref_ids": []} for split in ("train", "valid", "test")}
    for n in range(theorems):
        split, word = {8: "valid", 9: "test"}.get(n % 10, "train"), words[n % len(words)]
        earlier = [page["title"] for page in pages if page["split"] == "train"]
        refs = [f"Definition:{word}", *rng.sample(earlier, min(len(earlier), n % 3))]
        proof = change(split, {"contents": [*(f"By [[{title}]]." for title in refs), "Done."], "refs": refs})
        proof["ref_ids"] = []
        page = {"id": 100 + n, "title": f"Theorem {n}", "contents": [f"Every {word} has property {n}."]}
        pages.append(page | {"proofs": [proof], "split": split})
        splits[split]["examples"].append([page["id"], 0])
    for split, part in splits.items():
        part["ref_ids"] = [
            page["id"] for page in definitions + pages if page.get("split", "train") in ("train", split)
        ]
    file.write_text(
        json.dumps({"dataset": {"theorems": pages, "definitions": definitions, "others": []}, "splits": splits})
    )
    return file


TINY_MODEL = ["name=scratch", "vocabulary=400", "width=16", "layers=1", "heads=2"]
TINY_TRAINING = ["max_steps=4", "batch_size=4", "warmup_steps=0"]


def tiny(recipe, corpus):
    """Overrides that shrink a recipe, and its retriever."""
    sizes = [*(f"model.{key}" for key in TINY_MODEL), *(f"train.{key}" for key in TINY_TRAINING)]
    nested = [f"retriever.{key}" for key in sizes] if load_recipe(recipe).retriever.recipe else []
    return of_use(recipe, [*sizes, *nested, "eval.max_new_tokens=6"], f"data.path={corpus}")
