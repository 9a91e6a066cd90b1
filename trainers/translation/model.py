"""One encoder and a decoder for each language that is written, around one table of embeddings."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.protocols import DataShape, MetaModel
from trainers.modeling.output_layer import OutputLayer
from trainers.modeling.padding import on_device, pad, real_places
from trainers.translation.recurrent import RecurrentDecoder, RecurrentEncoder
from trainers.translation.settings import LANGUAGES, TARGET, TranslationSettings
from trainers.translation.transformer import TransformerDecoder, TransformerEncoder

TRACED_TOKENS = 12
UNASKED = -1
"""In the labels of a masked sentence, a token that is not predicted."""


class Pair(NamedTuple):
    source: list[int]
    target: list[int]


class Head(nn.Module):
    """Scores each token by its embedding, and by how common it is in the language."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.norm, self.project = nn.LayerNorm(width), nn.Linear(width, width, bias=False)
        self.bias = nn.Parameter(torch.zeros(size))

    def forward(self, states: Tensor, embeddings: Tensor) -> Tensor:
        return linear(self.project(self.norm(states)), embeddings, self.bias)

    def losses(self, states: Tensor, embeddings: Tensor, labels: Tensor, summed: bool) -> Tensor:
        return OutputLayer(embeddings, self.bias).losses(self.project(self.norm(states)), labels, summed)


class Translator(nn.Module):
    # An LSTM's cells run once for each token, so workers cannot gather weights module by module under ZeRO 3.
    _z3_leaf = True

    embeddings: Tensor
    has_read_corpus: Tensor
    decoders_are_new: Tensor

    def __init__(self, settings: TranslationSettings, tokenizer: Tokenizer) -> None:
        super().__init__()
        width, size, recurrent = settings.width, tokenizer.size, settings.architecture == "lstm"
        self.width, self.pad_id, self.eos_id = width, tokenizer.pad_id, tokenizer.eos_id
        table = torch.randn(size, width) / width**0.5
        if settings.method == "unmt":
            self.register_buffer("embeddings", table)  # a checkpoint would leave out a frozen parameter
        else:
            self.embeddings = nn.Parameter(table)
        self.register_buffer("has_read_corpus", torch.tensor(False))
        self.register_buffer("decoders_are_new", torch.tensor(True))
        self.marks_source = settings.method == "xlm"
        self.languages = nn.Parameter(torch.randn(len(LANGUAGES), width) / 2) if settings.is_unsupervised else None
        self.encoder = (RecurrentEncoder if recurrent else TransformerEncoder)(settings)
        self.written = LANGUAGES if settings.is_unsupervised else (TARGET,)
        stacks = [(RecurrentDecoder if recurrent else TransformerDecoder)(settings) for _ in self.written]
        for n in range(settings.shared_layers):
            stacks[-1].layers[n] = stacks[0].layers[n]
        self.decoders = nn.ModuleList(stacks)
        self.heads = nn.ModuleList(Head(width, size) for _ in self.written)
        self.masked_head = Head(width, size) if settings.method == "xlm" else None

    def embed(self, ids: Tensor, language: int | None) -> Tensor:
        if self.embeddings.dtype != (dtype := self.writer(TARGET)[1].bias.dtype):
            self.embeddings = self.embeddings.to(dtype)  # DeepSpeed lowers the precision of parameters only
        embedded: Tensor = embedding(ids, self.embeddings) * self.width**0.5
        return embedded if language is None or self.languages is None else embedded + self.languages[language]

    def encode(self, sentences: Sequence[list[int]], language: int) -> tuple[Tensor, Tensor]:
        ids, mask = pad(sentences, self.pad_id, self.embeddings.device)
        return self.encoder(self.embed(ids, language if self.marks_source else None), mask), mask

    def writer(self, language: int) -> tuple[RecurrentDecoder | TransformerDecoder, Head]:
        place = self.written.index(language)
        return self.decoders[place], self.heads[place]  # type: ignore[return-value]

    def forward(self, zero: Tensor, work: Callable[[], Tensor]) -> Tensor:
        """All of a step's work is one pass. ZeRO 3 takes it to be over when `zero` gets its gradient."""
        return work() + zero

    def losses(self, pairs: Sequence[Pair], reads: int, writes: int | None, summed: bool = False) -> Tensor:
        """Each pair's negative log-likelihood, or their sum. With no `writes`, the targets label masked tokens."""
        encoded, mask = self.encode([pair.source for pair in pairs], reads)
        labels, _ = pad(targets := [pair.target for pair in pairs], self.pad_id, encoded.device)
        asked = on_device(real_places(list(map(len, targets)))[np.concatenate(targets) != UNASKED], labels.device)
        if writes is None:
            assert self.masked_head is not None
            states, head = encoded, self.masked_head
        else:
            decoder, head = self.writer(writes)
            inputs = labels.roll(1, dims=1)
            inputs[:, 0] = self.eos_id
            states = decoder(decoder.start(encoded, mask), self.embed(inputs, writes))
        losses = head.losses(
            states.flatten(0, 1).index_select(0, asked), self.embeddings, labels.take(asked), summed
        )
        return losses if summed else losses.new_zeros(labels.shape).put(asked, losses).sum(dim=1)


def build(settings: TranslationSettings, tokenizer: Tokenizer) -> nn.Module:
    return nn.Module() if settings.method == "copy" else Translator(settings, tokenizer)


def meta_model(settings: TranslationSettings, shape: DataShape) -> MetaModel:
    """Without pairs, a row is both denoised and back-translated."""
    model = Translator(settings, shape.tokenizer)
    lengths = [tokens or settings.sentence_tokens for tokens in (shape.source, shape.target)]
    # An LSTM is traced token by token, which is slow, and its memory is the same for more and shorter rows.
    pieces = math.ceil(max(lengths) / TRACED_TOKENS) if settings.architecture == "lstm" else 1
    pairs = [Pair(*([0] * math.ceil(length / pieces) for length in lengths))] * pieces

    def loss(rows: int) -> Tensor:
        return torch.stack([model.losses(pairs * rows, 1 - side, side, True) for side in model.written]).sum()

    return MetaModel(model, loss, sum(lengths), counted_tokens=max(lengths) if len(model.written) > 1 else None)


class Writing:
    """Translations under way, as `trainers.decoding.search` wants them."""

    def __init__(self, model: Translator, sentences: Sequence[list[int]], writes: int) -> None:
        self.model, self.language = model, writes
        self.decoder, self.head = model.writer(writes)
        self.state = self.decoder.start(*model.encode(sentences, 1 - writes))
        self._read(torch.full((len(sentences), 1), model.eos_id, device=model.embeddings.device))

    def _read(self, tokens: Tensor) -> None:
        states = self.decoder(self.state, self.model.embed(tokens.reshape(-1, 1), self.language))
        self.logits: Tensor = self.head(states[:, 0], self.model.embeddings).view(*tokens.shape, -1)

    def advance(self, rows: Tensor | None, parents: Tensor, tokens: Tensor) -> None:
        state, (count, beams, _) = self.state, self.logits.shape
        if rows is not None:
            state.memory = [part[rows] for part in state.memory]
        if rows is not None or beams > 1 or tokens.shape[1] > 1:
            kept = torch.arange(count, device=tokens.device) if rows is None else rows
            chosen = (kept[:, None] * beams + parents).flatten()
            state.own = [part.index_select(0, chosen) for part in state.own]
        self._read(tokens)
