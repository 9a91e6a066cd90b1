"""The dense retriever of NaturalProofs: two encoders, and then a vector of its own for each training page."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModel, BertConfig

from data_pipeline.core.example import Row
from data_pipeline.core.settings import PAGES
from data_pipeline.core.storage import Location
from data_pipeline.prepare.corpus import Corpus
from data_pipeline.readers.pages import Page
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.phase import Step
from trainers.contract.protocols import DataShape, MetaModel
from trainers.grounded.retrieval.examples import page_text, windows
from trainers.grounded.settings import SCRATCH_POSITIONS, RetrieverSettings
from trainers.modeling.names import SCRATCH
from trainers.modeling.packing import PackedMask, allow_packing, end_to_end, positions, takes_packed_rows
from trainers.modeling.padding import on_device, pad
from trainers.modeling.pretrained import from_config, load_pretrained, model_config
from trainers.modeling.tensor_files import load_model

PAGES_AT_ONCE = 64
PACKED_KINDS = ("bert",)
# Jeffreys' prior: a page that no training proof cites counts as cited half a time.
UNSEEN_CITATIONS = 0.5


class Encoder(torch.nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        is_causal = getattr(transformer.config, "is_decoder", False)
        self.transformer = allow_packing(transformer, () if is_causal else PACKED_KINDS)
        if hasattr(transformer, "pooler"):
            transformer.pooler = None  # it would get no gradient

    def forward(self, sequences: Sequence[list[int]], filler: int) -> torch.Tensor:
        """The mean state of each sequence, at unit length."""
        device = self.transformer.device
        if takes_packed_rows(self.transformer.config):
            places, ids = end_to_end(list(map(len, sequences))), on_device(np.concatenate(sequences), device)
            options = PackedMask(places, places, False).as_arguments(device)
            packed = self.transformer(input_ids=ids[None], position_ids=positions(places, device)[None], **options)
            padded, mask = pad(places, 0, device)
            states = functional.embedding(padded, packed.last_hidden_state.squeeze(0))
        else:
            ids, mask = pad(sequences, filler, device)
            states = self.transformer(input_ids=ids, attention_mask=mask).last_hidden_state
        return functional.normalize((states.float() * mask[..., None]).sum(dim=1), dim=-1)


class PageTable(torch.nn.Module):
    filled: torch.Tensor

    def __init__(self, pages: int, width: int) -> None:
        super().__init__()
        self.vectors = torch.nn.Parameter(torch.zeros(pages, width))
        self.priors = torch.nn.Parameter(torch.zeros(pages))
        self.register_buffer("filled", torch.tensor(0))

    def forward(self, queries: torch.Tensor) -> torch.Tensor:
        return queries @ self.vectors.float().T + self.priors.float()


class DenseRetriever(torch.nn.Module):
    def __init__(self, transformer: Any, pages: Sequence[Page], settings: RetrieverSettings) -> None:
        """`pages` are the training pages."""
        super().__init__()
        self.theorems, self.pages = Encoder(transformer), Encoder(copy.deepcopy(transformer))
        self.table = PageTable(len(pages), transformer.config.hidden_size)
        self.known, self.settings = pages, settings

    def queries(self, rows: Sequence[Row], tokenizer: Tokenizer) -> torch.Tensor:
        vectors: torch.Tensor = self.theorems([row["tokens"] for row in rows], tokenizer.pad_id)
        return vectors * self.settings.similarity_scale

    def encode_pages(self, pages: Sequence[Page], tokenizer: Tokenizer) -> torch.Tensor:
        vectors: torch.Tensor = self.pages(self._tokens(pages, tokenizer), tokenizer.pad_id)
        return vectors

    def _tokens(self, pages: Sequence[Page], tokenizer: Tokenizer) -> list[list[int]]:
        return windows(list(map(page_text, pages)), tokenizer, self.settings.page_tokens)

    def encode_many(self, pages: Sequence[Page], tokenizer: Tokenizer) -> torch.Tensor:
        """In batches of similar lengths."""
        tokens = self._tokens(pages, tokenizer)
        vectors = self.table.vectors.new_empty(len(pages), self.table.vectors.shape[1], dtype=torch.float32)
        order = sorted(range(len(pages)), key=lambda number: -len(tokens[number]))
        for start in range(0, len(order), PAGES_AT_ONCE):
            batch = order[start : start + PAGES_AT_ONCE]
            vectors[on_device(batch, vectors.device)] = self.pages(
                [tokens[number] for number in batch], tokenizer.pad_id
            )
        return vectors


def build(settings: RetrieverSettings, tokenizer: Tokenizer, pages: Sequence[Page]) -> DenseRetriever:
    if settings.name == SCRATCH:
        config = BertConfig(
            vocab_size=tokenizer.size,
            hidden_size=settings.width,
            num_hidden_layers=settings.layers,
            num_attention_heads=settings.heads,
            intermediate_size=4 * settings.width,
            max_position_embeddings=SCRATCH_POSITIONS,
            pad_token_id=tokenizer.pad_id,
        )
        return DenseRetriever(from_config(AutoModel, config, settings.dropout), pages, settings)
    transformer = load_pretrained(
        AutoModel, settings.name, settings.revision, settings.dropout, dtype=torch.float32
    )
    return DenseRetriever(transformer, pages, settings)


def meta_model(settings: RetrieverSettings, shape: DataShape) -> MetaModel:
    """Of the pairwise phase, which trains both encoders. The table of pages is left out."""
    if settings.name == SCRATCH:
        model = build(settings, shape.tokenizer, [])
    else:
        config = model_config(settings.name, settings.revision)
        model = DenseRetriever(from_config(AutoModel, config, settings.dropout), [], settings)
    tokens = shape.source or settings.theorem_tokens
    return MetaModel(
        model,
        lambda rows: model.theorems([[0] * tokens] * rows, 0).sum(),
        tokens,
        batch_wide=lambda share: model.pages([[0] * settings.page_tokens] * share, 0).sum(),
    )


def load(folder: Path, settings: RetrieverSettings) -> DenseRetriever:
    pages = Corpus.at(Location.of(folder / PAGES)).training_pages
    model = DenseRetriever(from_config(AutoModel, model_config(folder), settings.dropout), pages, settings)
    load_model(model, folder)
    return model


def with_other_pages(earlier: DenseRetriever, pages: Sequence[Page]) -> DenseRetriever:
    """Only the encoders carry over."""
    model = DenseRetriever(earlier.theorems.transformer, pages, earlier.settings)
    model.pages = earlier.pages
    return model


def fill_table(model: DenseRetriever, step: Step) -> None:
    """Each page starts from its encoding, and from how often it is cited, which in-batch negatives divide out."""
    table, mine = model.table, slice(step.group.rank, None, step.group.size)
    vectors = torch.zeros_like(table.vectors)
    vectors[mine] = model.encode_many(model.known[mine], step.tokenizer)
    table.vectors.copy_(step.group.summed(vectors))
    # Relative to an uncited page, so that a page from outside training has a prior of 0.
    table.priors.copy_(torch.tensor([page.citations / UNSEEN_CITATIONS for page in model.known]).log1p())
    table.filled.fill_(1)


def pairwise_loss(model: DenseRetriever, rows: list[Row], step: Step) -> torch.Tensor:
    """Each theorem picks one of its pages out of those drawn for the whole batch, on all workers."""

    def drawn(row: Row) -> int:
        return int(step.rng(row).choice(row["gold"]))

    candidates = sorted({drawn(row) for row in step.whole_batch() if row["gold"]})
    # Every worker encodes a share, and at least one page, so that all run the same modules.
    mine = list(range(step.group.rank, len(candidates), step.group.size))
    encoded = model.encode_pages([model.known[candidates[n]] for n in mine] or model.known[:1], step.tokenizer)
    shares = encoded.new_zeros(len(candidates) + 1, encoded.shape[1])
    shares = shares.index_copy(0, on_device(mine or [len(candidates)], encoded.device), encoded)
    scores = model.queries(rows, step.tokenizer) @ step.group.summed(shares)[:-1].T
    places = {page: place for place, page in enumerate(candidates)}
    wanted, barred = torch.zeros(2, *scores.shape, dtype=torch.bool)
    for index, row in enumerate(rows):
        if row["gold"]:
            # Its other pages are no negatives, nor is the theorem itself.
            barred[index, [places[page] for page in row["gold"] + row["itself"] if page in places]] = True
            wanted[index, places[drawn(row)]] = True
    return _cross_entropy(scores, wanted, barred & ~wanted)


def joint_loss(model: DenseRetriever, rows: list[Row], step: Step) -> torch.Tensor:
    """A softmax over all the training pages, against an even share for each gold one."""
    scores = model.table(model.queries(rows, step.tokenizer))
    wanted, barred = torch.zeros(2, *scores.shape, dtype=torch.bool)
    for index, row in enumerate(rows):
        wanted[index, row["gold"]] = True
        barred[index, [page for page in row["itself"] if page < scores.shape[1]]] = True
    return _cross_entropy(scores, wanted, barred)


def _cross_entropy(scores: torch.Tensor, wanted: torch.Tensor, barred: torch.Tensor) -> torch.Tensor:
    shares = on_device(wanted / wanted.sum(dim=1, keepdim=True).clamp(min=1), scores.device)
    return -(scores.masked_fill(on_device(barred, scores.device), -1e4).log_softmax(dim=1) * shares).sum()
