"""The retriever family. Its prediction for a theorem is a list of titles, one a line, best first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainers.contract.lazy import lazy_modules
from trainers.contract.phase import Phase, Step
from trainers.contract.protocols import TRAINING_PAGES_ONLY, DataShape, MetaModel, OtherModels, OwnData, Retrieval
from trainers.grounded.retrieval.checks import RetrieverChecks
from trainers.grounded.settings import FIELDS, RetrieverSettings

if TYPE_CHECKING:
    import pyarrow as pa
    import torch
    from torch import nn

    from data_pipeline.core.example import Example, Record, Row
    from data_pipeline.core.shards import Mapper
    from data_pipeline.core.storage import Location
    from data_pipeline.tokenization import tokenizer as tokenizers
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from trainers.grounded.retrieval import examples, generation, index, lexical
    from trainers.grounded.retrieval import model as dense
else:
    nn, tokenizers = lazy_modules(__package__, "torch.nn", "data_pipeline.tokenization.tokenizer")
    examples, generation, index, lexical, dense = lazy_modules(
        __package__, ".examples", ".generation", ".index", ".lexical", ".model"
    )


class Retriever(RetrieverChecks, OwnData, OtherModels, Retrieval):
    Settings = RetrieverSettings
    recipe_defaults = {"eval": {"metrics": ["recall10", "recall100", "full10", "full100"]}}  # noqa: RUF012
    fields = FIELDS
    cites_pages = True

    def ranked_pages(self) -> int:
        return self.settings.results

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        if self.settings.is_dense:
            super().write_tokenizer(folder, texts)
        else:
            tokenizers.learn_tokenizer(folder, [], self.settings.vocabulary)  # never used, but every run has one

    def example_columns(self) -> Mapping[str, pa.DataType]:
        return examples.COLUMNS

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example]:
        most_tokens = self.settings.for_examples()["theorem_tokens"]
        return examples.make_examples(records, tokenizer, self.corpus.pages, most_tokens)

    def build_model(self, tokenizer: Tokenizer) -> nn.Module:
        if not self.settings.is_dense:
            return nn.Module()
        return dense.build(self.settings, tokenizer, self.corpus.training_pages)

    def sketch(self, shape: DataShape) -> MetaModel:
        return dense.meta_model(self.settings, shape)

    def save_model(self, model: Any, folder: Path) -> None:
        if self.settings.is_dense:
            super().save_model(model, folder)
            model.theorems.transformer.config.save_pretrained(folder)

    def load_model(self, folder: Path, tokenizer: Tokenizer) -> nn.Module:
        return dense.load(folder, self.settings) if self.settings.is_dense else nn.Module()

    def start_from(self, folder: Path, tokenizer: Tokenizer) -> nn.Module:
        return dense.with_other_pages(dense.load(folder, self.settings), self.corpus.training_pages)

    def phases(self) -> list[Phase]:
        if not self.settings.is_dense:
            return []
        share = self.settings.pairwise_share if self.settings.joint else 1.0
        pairwise = Phase(
            "pairwise", {"pairwise": 1.0}, max_share=share, trainable=lambda name: not name.startswith("table.")
        )
        joint = Phase(
            "joint",
            {"joint": 1.0},
            trainable=lambda name: not name.startswith("pages."),
            begin=lambda model, step: dense.fill_table(model, step),
        )
        return [pairwise, joint] if self.settings.joint else [pairwise]

    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        return {step.phase: sum(bool(row["gold"]) for row in rows)}

    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        return {
            step.phase: (dense.joint_loss if step.phase == "joint" else dense.pairwise_loss)(model, rows, step)
        }

    def build_index(self, model: Location, device: str, pool: Mapper) -> None:
        if self.settings.is_dense:
            index.Index(model, self.corpus).complete(self.load_model, device, pool)

    @cached_property
    def _index(self) -> index.Index:
        assert self.trained
        return index.Index(self.trained, self.corpus)

    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Any) -> list[str]:
        pages = self.corpus.pages
        count = len(self.corpus.training_pages if rows[0].get(TRAINING_PAGES_ONLY) else pages.all)
        if self.settings.is_dense:
            scores = self._index.scores(model, rows, tokenizer, count)
        elif self.settings.method == "bm25":
            scores = lexical.bm25_scores(pages, count, [row["source"] for row in rows])
        else:
            scores = [[page.citations for page in pages.all[:count]]] * len(rows)
        return [
            generation.best_titles(own, pages.all, row["itself"], self.settings.results)
            for row, own in zip(rows, scores, strict=True)
        ]
