"""The loss of the scored tokens."""

from collections.abc import Sequence
from typing import Any

import torch

from data_pipeline.core.example import Row
from trainers.causal import forward
from trainers.modeling.padding import pad


def scored_tokens(row: Row) -> int:
    return len(row["answer"]) + int(sum(row["scored"][1::2]) - sum(row["scored"][::2]))


def summed_loss(model: Any, rows: Sequence[Row], device: torch.device) -> torch.Tensor:
    read = [row["prompt"] + row["answer"][:-1] for row in rows]
    layouts = [forward.Layout(len(ids), len(row["answer"])) for ids, row in zip(read, rows, strict=True)]
    logits = forward.target_logits(model, model.get_input_embeddings()(pad(read, 0, device)[0]), layouts)
    labels = torch.tensor([label for row in rows for label in row["answer"]], device=device)
    return torch.nn.functional.cross_entropy(logits, labels, reduction="sum")
