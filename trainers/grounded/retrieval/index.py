"""A vector for each page of a corpus: the model's own where it has one, and else encoded by the pool and kept."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from data_pipeline.core.example import Row
from data_pipeline.core.settings import PAGES
from data_pipeline.core.shards import Indices, Mapper, read_shard, shard_name, write_shard
from data_pipeline.core.storage import Location
from data_pipeline.prepare.corpus import Corpus
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.modeling.tensor_files import open_model
from trainers.modeling.weight_files import fetch_trained
from trainers.training.batches import chunks

SHARD_PAGES = 1024

LoadModel = Callable[[Path, Tokenizer], Any]


class Index:
    def __init__(self, model: Location, corpus: Corpus) -> None:
        self.model, self.corpus = model, corpus
        self._tensors: tuple[Any, Any] | None = None
        filled = bool(open_model(fetch_trained(model))["table.filled"])
        known = Corpus.at(model / PAGES).training_pages if filled else []
        places = {page.title: number for number, page in enumerate(known)}
        self.table_rows = np.array([places.get(page.title, -1) for page in corpus.pages.all], np.int64)
        folder = model.parent / "index" / corpus.digest
        # Training pages apart, so that not even their rounding depends on the others.
        in_training = np.array([page.in_training for page in corpus.pages.all], bool)
        unknown = [np.flatnonzero((self.table_rows < 0) & chosen) for chosen in (in_training, ~in_training)]
        parts = [part for numbers in unknown for part in chunks(numbers, SHARD_PAGES)]
        self.shards = [(part, folder / shard_name(number)) for number, part in enumerate(parts)]

    def complete(self, load: LoadModel, device: str, pool: Mapper) -> None:
        make_worker = functools.partial(_PageEncoder, load, self.model, self.corpus, device)
        pool(make_worker, [shard for shard in self.shards if not shard[1].exists()])

    def scores(self, model: Any, rows: list[Row], tokenizer: Tokenizer, count: int) -> Any:
        """Of each row, for the first `count` pages."""
        vectors, priors = self._tensors = self._tensors or self._read(model)
        return (model.queries(rows, tokenizer) @ vectors[:count].T + priors[:count]).cpu().numpy()

    def _read(self, model: Any) -> tuple[Any, Any]:
        """Each page's vector and prior, on the model's device."""
        vectors, priors = (part[self.table_rows].float() for part in (model.table.vectors, model.table.priors))
        for numbers, file in self.shards:
            stored = read_shard(file)["vector"].flatten().to_numpy().reshape(len(numbers), -1)
            vectors[numbers], priors[numbers] = vectors.new_tensor(stored), 0
        return vectors, priors


class _PageEncoder:
    def __init__(self, load: LoadModel, model: Location, corpus: Corpus, device: str) -> None:
        self.tokenizer, self.pages = Tokenizer(folder := model.fetch()), corpus.pages.all
        self.model = load(folder, self.tokenizer).to(device).eval().requires_grad_(False)

    def __call__(self, task: tuple[Indices, Location]) -> None:
        numbers, file = task
        vectors = self.model.encode_many([self.pages[number] for number in numbers], self.tokenizer).cpu().numpy()
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        write_shard(file, pa.record_batch({"vector": column}))
