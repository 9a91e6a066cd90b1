"""A causal language model with FIRMA's layers around it."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.directions import FORMALIZE
from trainers.causal import forward
from trainers.causal.chat import stop_tokens_after
from trainers.firma.prompts import Shot, frames
from trainers.firma.settings import FirmaSettings
from trainers.firma.sides import Side
from trainers.firma.structure import Forest, StructureEncoder
from trainers.firma.validity import ValidityHead
from trainers.modeling.output_layer import Reader, Result
from trainers.modeling.padding import on_device, pad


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
        self.stops = stop_tokens_after(language, self.frames[FORMALIZE], tokenizer)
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
        places = np.concatenate([row * ids.shape[1] + np.arange(*span) for row, span in enumerate(spans)])
        of_sources, flat = on_device(places, ids.device), embeddings.flatten(0, 1)
        forest = Forest([task.source for task in tasks], self.device)
        # ZeRO 3 frees a module's weights once its input has a gradient: too soon, if that input needs none.
        sources = flat.index_select(0, of_sources).requires_grad_(torch.is_grad_enabled())
        residual, levels = self.structure(sources, forest, without)
        return flat.index_add(0, of_sources, residual).view_as(embeddings), mask, levels

    def read_targets(
        self, tasks: Sequence[Task], read: Reader[Result], without: Collection[str] = ()
    ) -> tuple[Result, Tensor | None]:
        """What `read` makes of the tokens of all targets, end to end, and the router's logits for each source."""
        embeddings, _, levels = self.inputs(tasks, without)
        rows = [
            forward.Layout(frame.size + len(source["tokens"]) + len(target[:-1]), len(target), frame.before)
            for direction, source, target in tasks
            for frame in [self.frames[direction]]
        ]
        return forward.read_targets(self.language, embeddings, rows, read), levels

    def prompts(self, tasks: Sequence[Task], without: Collection[str] = ()) -> list[Any]:
        """For an engine: token ids, or embeddings where FIRMA's layers add to them."""
        if self.structure is None:
            return [[*self.frames[way].before, *side["tokens"], *self.frames[way].after] for way, side, _ in tasks]
        embeddings, mask, _ = self.inputs(tasks, without)
        return [row[:length] for row, length in zip(embeddings, mask.sum(dim=1).tolist(), strict=True)]

    def chances(self, texts: Sequence[Sequence[int]]) -> list[float]:
        """For each text, how likely the validity head thinks it that Lean accepts it."""
        assert self.validity is not None
        tokens = torch.tensor([token for text in texts for token in text], device=self.device)
        return list(self.validity(self.embed(tokens), list(map(len, texts)))[0].sigmoid().tolist())
