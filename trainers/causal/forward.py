"""The forward pass of training, on packed rows where the model allows it. Only scored tokens get logits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_pipeline.core.shards import Indices
from trainers.modeling.output_layer import Reader, Result, losses_of, read_output
from trainers.modeling.packing import PackedMask, end_to_end, one_of_each, packs_causal_rows, positions


class Layout(NamedTuple):
    """Of a row that holds a prompt and all but the last token of its target."""

    length: int
    target_tokens: int
    opening: Sequence[int] = ()
    """First tokens whose embeddings are the table's own. Rows that begin alike read them once."""
    earlier: Sequence[int] = ()
    """The positions of the prompt's tokens that are scored too. None is 0, which nothing predicts."""

    def predicting(self) -> Indices:
        target = np.arange(self.length - self.target_tokens, self.length)
        return np.concatenate([np.array(self.earlier, np.int64) - 1, target])


def read_targets(model: Any, inputs: Tensor, rows: Sequence[Layout], read: Reader[Result]) -> Result:
    """`read` has all rows' scored tokens, end to end. `inputs` are ids or embeddings, padded on the right."""
    device, options = inputs.device, {}
    places = [number * inputs.shape[1] + np.arange(row.length) for number, row in enumerate(rows)]
    # If the rows stay padded they need no mask: no real token of a causal model can see the padding.
    if packs_causal_rows(model.config):
        padded, places = places, end_to_end([row.length for row in rows], [row.opening for row in rows])
        inputs = inputs.flatten(0, 1).index_select(0, one_of_each(places, padded, device))[None]
        options = PackedMask(places, places, True).as_arguments(device)
        options["position_ids"] = positions(places, device)[None]
    options["inputs_embeds" if inputs.is_floating_point() else "input_ids"] = inputs
    wanted = np.concatenate([own[row.predicting()] for own, row in zip(places, rows, strict=True)])
    return read_output(model, lambda: model(**options, use_cache=False).logits, wanted, read)


def loss_on_shapes(model: Any, rows: int, tokens: int, scored: int, opening: int = 0) -> Tensor:
    """For `plan`: the loss of so many rows, each of which reads `tokens` and is scored on the last `scored`."""
    ids = torch.zeros(rows, tokens, dtype=torch.long, device="meta")
    layouts = [Layout(tokens, scored, [0] * opening)] * rows
    return read_targets(model, ids, layouts, losses_of([0] * rows * scored, summed=True))
