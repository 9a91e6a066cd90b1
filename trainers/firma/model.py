"""A causal language model with FIRMA's layers around it."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.metrics.options import FORMALIZE
from trainers.causal.generation import Prompt
from trainers.firma.prompts import Shot, frames
from trainers.firma.settings import FirmaSettings
from trainers.firma.sides import Side
from trainers.firma.structure import Forest, StructureEncoder
from trainers.firma.validity import ValidityHead
from trainers.modeling.packing import Reach, end_to_end, is_plain_decoder, one_of_each, positions
from trainers.modeling.padding import pad


class Task(NamedTuple):
    direction: str
    source: Side
    target: Sequence[int] = ()
    """With its end token."""


class Prompted(nn.Module):
    """A baseline's shots. It is the whole model where the weights are elsewhere."""

    def __init__(self, shots: Sequence[Shot]) -> None:
        super().__init__()
        self.shots = shots


class FirmaModel(Prompted):
    def __init__(self, language: Any, settings: FirmaSettings, tokenizer: Tokenizer, shots: Sequence[Shot] = ()):
        super().__init__(shots)
        self.language = language
        self.frames = frames(settings.prompts, shots, tokenizer)
        ends = language.generation_config.eos_token_id
        self.stops = {tokenizer.eos_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        # A base model may end its turn as the chat template does, with a token that its own settings do not name.
        # In gpt-oss's format, which has channels, that token also ends the reasoning.
        if "<|channel|>" not in tokenizer.decode([sorted(tokenizer.special)], special=True)[0]:
            self.stops.update([token for token in self.frames[FORMALIZE].after if token in tokenizer.special][:1])
        self._padding = tokenizer.pad_id
        width = language.get_input_embeddings().embedding_dim
        self.structure = StructureEncoder(settings, width) if settings.parts() else None
        self.validity = ValidityHead(width, settings.width) if settings.has_validity_head() else None

    @property
    def device(self) -> torch.device:
        return torch.device(self.language.get_input_embeddings().weight.device)

    def embed(self, tokens: Tensor) -> Tensor:
        embeddings: Tensor = self.language.get_input_embeddings()(tokens)
        return embeddings

    def inputs(self, tasks: Sequence[Task], without: Collection[str] = ()) -> tuple[Tensor, Tensor, Tensor | None]:
        """Embeddings of each prompt and all but the last of its target; their mask; the router's logits."""
        sequences, spans = [], []
        for direction, source, target in tasks:
            before, after = self.frames[direction]
            sequences.append([*before, *source["tokens"], *after, *target[:-1]])
            spans.append((len(before), len(before) + len(source["tokens"])))
        ids, mask = pad(sequences, self._padding, self.device)
        embeddings = self.embed(ids)
        if self.structure is None:
            return embeddings, mask, None
        is_source = _within(spans, mask)
        forest = Forest([task.source for task in tasks], self.device)
        # ZeRO 3 frees a module's weights once its input has a gradient: too soon, if that input needs none.
        sources = embeddings[is_source].requires_grad_(torch.is_grad_enabled())
        residual, levels = self.structure(sources, forest, without)
        return embeddings.index_put((is_source,), residual, accumulate=True), mask, levels

    def target_logits(self, tasks: Sequence[Task], without: Collection[str] = ()) -> tuple[Tensor, Tensor | None]:
        """The logits for the tokens of all targets, end to end, and the router's for each source."""
        embeddings, mask, levels = self.inputs(tasks, without)
        ends = [self.frames[way].size + len(source["tokens"]) + len(target[:-1]) for way, source, target in tasks]
        if is_plain_decoder(self.language.config):
            return self.packed_logits(tasks, embeddings, ends).float(), levels
        predicts = _within([(end - len(task.target), end) for task, end in zip(tasks, ends, strict=True)], mask)
        # The output layer is the largest, and a prompt's positions need not pass through it.
        with self.language.get_output_embeddings().register_forward_pre_hook(
            lambda _, states: states[0][predicts][None]
        ):
            # Padding is on the right, where no real token of a causal model can see it.
            return self.language(inputs_embeds=embeddings, use_cache=False).logits[0].float(), levels

    def packed_logits(self, tasks: Sequence[Task], embeddings: Tensor, ends: Sequence[int]) -> Tensor:
        """The instruction that opens a direction's rows is read once."""
        decoder, device, width = self.language.get_decoder(), self.device, embeddings.shape[1]
        places = end_to_end(ends, [self.frames[task.direction].before for task in tasks])
        origins = one_of_each(places, [row * width + np.arange(end) for row, end in enumerate(ends)], device)
        states, reach = (
            embeddings.flatten(0, 1).index_select(0, origins)[None],
            Reach(places, places, True, device),
        )
        rotation = decoder.rotary_emb(states, positions(places, device)[None])
        for layer in decoder.layers:
            states = layer(states, attention_mask=reach, position_embeddings=rotation)
        predicts = np.concatenate(
            [row[len(row) - len(task.target) :] for row, task in zip(places, tasks, strict=True)]
        )
        scored = decoder.norm(states[0].index_select(0, torch.from_numpy(predicts).to(device)))
        logits: Tensor = self.language.get_output_embeddings()(scored)
        return logits

    def prompts(self, tasks: Sequence[Task], limits: Sequence[int], without: Collection[str] = ()) -> list[Prompt]:
        embeddings, mask, _ = self.inputs(tasks, without)
        return [Prompt(row[real], limit) for row, real, limit in zip(embeddings, mask, limits, strict=True)]

    def chances(self, texts: Sequence[Sequence[int]]) -> list[float]:
        """For each text, how likely the validity head thinks it that Lean accepts it."""
        assert self.validity is not None
        tokens = torch.tensor([token for text in texts for token in text], device=self.device)
        return list(self.validity(self.embed(tokens), list(map(len, texts)))[0].sigmoid().tolist())


def _within(spans: Sequence[tuple[int, int]], mask: Tensor) -> Tensor:
    starts, ends = torch.tensor(spans, device=mask.device).T[:, :, None]
    columns = torch.arange(mask.shape[1], device=mask.device)
    return torch.logical_and(starts <= columns, columns < ends)
