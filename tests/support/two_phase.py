"""A family of two phases and two losses, which uses every seam that the grounded family leaves alone."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import torch
from torch.nn import functional

from data_pipeline import Dropped, Example, setting
from trainers import Family, ModelSettings, Phase


@dataclass
class Settings(ModelSettings):
    first_steps: int = setting(4, "Length of the first phase.")
    length_weight: float = setting(0.5, "Weight of the second loss.")
    fresh_optimizer: bool = setting(False, "Whether the second phase starts the optimizer afresh.")
    poisoned_step: int | None = setting(None, "The step whose loss is NaN.")
    fatal_file: str = setting("", "The first process to find this file removes it, and dies.")


class Bigram(torch.nn.Module):
    def __init__(self, vocabulary):
        super().__init__()
        self.embedding = torch.nn.Embedding(vocabulary, 16)
        self.never_trained = torch.nn.Linear(16, 16)
        self.next_token = torch.nn.Linear(16, vocabulary)
        self.length = torch.nn.Linear(16, 1)

    def forward(self, ids):
        return self.never_trained(self.embedding(torch.tensor(ids))).to(self.next_token.weight.dtype)


class TwoPhase(Family):
    Settings = Settings

    def example_columns(self):
        return {"ids": pa.list_(pa.int32())}

    def make_examples(self, records, tokenizer):
        for record, ids in zip(records, tokenizer.encode([record["target"] for record in records]), strict=True):
            if "unusable" in record["target"]:
                yield Dropped(record["id"], "unusable")
            else:
                columns = {"ids": [tokenizer.eos_id, *ids, tokenizer.eos_id]}
                yield Example(record["id"], record["source"], record["target"], 1, len(ids) + 1, columns)

    def build_model(self, tokenizer):
        return Bigram(tokenizer.size)

    def phases(self):
        return [
            Phase(
                "noisy",
                {"text": 1.0, "length": self.settings.length_weight},
                max_steps=self.settings.first_steps,
                trainable=lambda name: name.startswith(("next_token", "length")),
                rewrite=drop_tokens,
            ),
            Phase(
                "self-taught",
                {"text": 2.0, "length": 0.0},
                trainable=lambda name: name.startswith(("next_token", "embedding")),
                fresh_optimizer=self.settings.fresh_optimizer,
                derive=lambda rows, step: [continued(row, step) for row in rows[::2]],
                rewrite=lambda rows, step: [continued(row, step) for row in rows],
                decodes=True,
            ),
        ]

    def counts(self, rows, step):
        return {"text": sum(len(row["ids"]) - 1 for row in rows), "length": len(rows)}

    def losses(self, model, rows, step):
        states = model([token for row in rows for token in row["ids"][:-1]])
        labels = torch.tensor([token for row in rows for token in row["ids"][1:]])
        losses = {"text": functional.cross_entropy(model.next_token(states).float(), labels, reduction="sum")}
        if "length" in step.weights:
            lengths = [len(row["ids"]) - 1 for row in rows]
            pooled = torch.stack([part.mean(dim=0) for part in states.split(lengths)])
            losses["length"] = (model.length(pooled)[:, 0].float() - torch.tensor(lengths) / 10).square().sum()
        if (fatal := Path(self.settings.fatal_file)).is_file():
            fatal.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        if step.number == self.settings.poisoned_step:
            losses["text"] = losses["text"] * torch.nan
        return losses

    def generate(self, model, rows, tokenizer, decoding):
        return tokenizer.decode([[likeliest_after(model, row["ids"][1])] for row in rows])


def likeliest_after(model, token):
    return int(model.next_token(model([token])).argmax())


def drop_tokens(rows, step):
    return [
        row | {"ids": row["ids"][:2] + [token for token in row["ids"][2:] if rng.random() > 0.3]}
        for row, rng in zip(rows, map(step.rng, rows), strict=True)
    ]


def continued(row, step):
    """The row with what the model so far would write next: a number of calls that differs between workers."""
    ids = list(row["ids"])
    for _ in range(len(ids) % 3 + 1):
        ids.append(likeliest_after(step.model, ids[-1]))
    return row | {"ids": ids}
