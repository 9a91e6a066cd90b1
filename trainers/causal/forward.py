"""The forward pass of training: logits for the targets' tokens alone, on packed rows where the model allows it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainers.modeling.packing import PackedMask, end_to_end, is_plain_decoder, one_of_each, positions


class Layout(NamedTuple):
    """Of a row that holds a prompt and all but the last token of its target."""

    length: int
    target_tokens: int
    opening: Sequence[int] = ()
    """First tokens whose embeddings are the table's own. Rows that begin alike read them once."""


def target_logits(model: Any, embeddings: Tensor, rows: Sequence[Layout]) -> Tensor:
    """The logits for the tokens of all targets, end to end, in fp32. `embeddings` are padded on the right."""
    if is_plain_decoder(model.config):
        return _packed(model, embeddings, rows).float()
    predicts = within([(row.length - row.target_tokens, row.length) for row in rows], embeddings)
    # The output layer is the largest, and a prompt's positions need not pass through it.
    with model.get_output_embeddings().register_forward_pre_hook(lambda _, states: states[0][predicts][None]):
        # No real token of a causal model can see the padding.
        return Tensor.float(model(inputs_embeds=embeddings, use_cache=False).logits[0])


def _packed(model: Any, embeddings: Tensor, rows: Sequence[Layout]) -> Tensor:
    decoder, device, width = model.get_decoder(), embeddings.device, embeddings.shape[1]
    places = end_to_end([row.length for row in rows], [row.opening for row in rows])
    origins = one_of_each(places, [n * width + np.arange(row.length) for n, row in enumerate(rows)], device)
    states, mask = (
        embeddings.flatten(0, 1).index_select(0, origins)[None],
        PackedMask(places, places, True, device),
    )
    rotation = decoder.rotary_emb(states, positions(places, device)[None])
    for layer in decoder.layers:
        states = layer(states, attention_mask=mask, position_embeddings=rotation)
    predicts = np.concatenate([own[len(own) - row.target_tokens :] for own, row in zip(places, rows, strict=True)])
    scored = decoder.norm(states[0].index_select(0, torch.from_numpy(predicts).to(device)))
    logits: Tensor = model.get_output_embeddings()(scored)
    return logits


def within(spans: Sequence[tuple[int, int]], padded: Tensor) -> Tensor:
    """A mask of one span in each row."""
    starts, ends = torch.tensor(spans, device=padded.device).T[:, :, None]
    columns = torch.arange(padded.shape[1], device=padded.device)
    return torch.logical_and(starts <= columns, columns < ends)
