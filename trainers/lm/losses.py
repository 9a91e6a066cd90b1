"""The loss of a row's answer, and of the stretches of its prompt that are scored too."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import torch

from data_pipeline.core.example import Row
from trainers.causal import forward, weights
from trainers.contract.protocols import DataShape, MetaModel, RowLengths
from trainers.lm.settings import LmSettings
from trainers.modeling import encoder_decoder
from trainers.modeling.output_layer import losses_of
from trainers.modeling.packing import packs_causal_rows
from trainers.modeling.padding import pad
from trainers.modeling.pretrained import positions_of
from trainers.training.batches import micro_batches

# For perplexity. Where a model makes all its logits at once, those of the largest vocabularies take 2 GiB.
PASS_TOKENS = 2048


def _earlier(row: Row) -> list[int]:
    spans = zip(row["scored"][::2], row["scored"][1::2], strict=True)
    return [position for start, end in spans for position in range(max(start, 1), end)]


def _answer(row: Row) -> list[int]:
    """Nothing predicts a row's first token."""
    return list(row["answer"][not row["prompt"] :])


def scored_tokens(row: Row) -> int:
    return len(_earlier(row)) + len(_answer(row))


def row_lengths(model: Any, rows: Sequence[Row]) -> list[RowLengths]:
    """In sorted order, no earlier prompt has more of a row's opening than the one just before."""
    shares = not model.config.is_encoder_decoder and packs_causal_rows(model.config)
    lengths: list[RowLengths] = []
    before: list[int] = []
    for row in sorted(rows, key=lambda row: row["prompt"]):
        opening = row["prompt"][: len(row["prompt"]) - (not row["answer"])] if shares else []
        shared, before = sum(itertools.takewhile(bool, map(operator.eq, before, opening))), opening
        lengths.append(RowLengths([len(row["prompt"])], len(row["answer"]), scored_tokens(row), shared))
    return lengths


def token_losses(model: Any, rows: Sequence[Row], device: torch.device, summed: bool = False) -> torch.Tensor:
    """The negative log-likelihood of each scored token, row after row, or their sum."""
    if model.config.is_encoder_decoder:
        if any(row["scored"] or not row["prompt"] for row in rows):
            raise ValueError("An encoder-decoder needs a prompt, and can be scored on the answer alone.")
        pairs: list[Row] = [{"passages": [row["prompt"]], "labels": row["answer"]} for row in rows]
        losses = losses_of([label for row in rows for label in row["answer"]], summed)
        return encoder_decoder.read_labels(model, pairs, [encoder_decoder.start_token(model)], losses)
    read, layouts, labels = [(row["prompt"] + row["answer"])[:-1] for row in rows], [], []
    for ids, row in zip(read, rows, strict=True):
        earlier, answer = _earlier(row), _answer(row)
        layouts.append(forward.Layout(len(ids), len(answer), ids[: len(row["prompt"])], earlier))
        labels += [row["prompt"][position] for position in earlier] + answer
    return forward.read_targets(model, pad(read, 0, device)[0], layouts, losses_of(labels, summed))


def summed_loss(model: Any, rows: Sequence[Row], device: torch.device) -> torch.Tensor:
    return token_losses(model, rows, device, summed=True)


@torch.no_grad()
def row_losses(model: Any, rows: Sequence[Row], device: torch.device) -> list[float]:
    """Each row's summed loss. Memory does not grow with the number of rows."""
    sized = [
        row | {"number": number, "source_tokens": len(row["prompt"]), "target_tokens": len(row["answer"])}
        for number, row in enumerate(rows)
        if scored_tokens(row)
    ]
    sized.sort(key=lambda row: -row["source_tokens"] - row["target_tokens"])
    found = [0.0] * len(rows)
    for part in micro_batches(sized, None, PASS_TOKENS):
        losses = token_losses(model, part, device).cpu().split(list(map(scored_tokens, part)))
        for row, own in zip(part, losses, strict=True):
            found[row["number"]] = float(own.sum())
    return found


def meta_model(settings: LmSettings, shape: DataShape) -> MetaModel:
    """Until the data is prepared, a row fills the window and half of it is scored."""
    model, in_4_bits = weights.without_weights(settings, shape.tokenizer)
    window = settings.window_within(positions_of(model.config.get_text_config()))
    source = window // 2 if shape.source is None else shape.source
    target = min(shape.target or window // 2, window)
    tokens = source + target if model.config.is_encoder_decoder else min(source + target, window)

    def loss(rows: int) -> torch.Tensor:
        if not model.config.is_encoder_decoder:
            return forward.loss_on_shapes(model, rows, tokens, target)
        row: Row = {"prompt": [0] * source, "answer": [0] * target, "scored": []}
        return summed_loss(model, [row] * rows, torch.device("meta"))

    return MetaModel(model, loss, tokens, in_4_bits=in_4_bits)
