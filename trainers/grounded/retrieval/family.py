"""The retriever family. Its prediction for a theorem is a list of titles, one a line, best first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_pipeline.core.errors import InputError
from data_pipeline.core.settings import PAGES
from trainers.contract.family import TRAINING_PAGES_ONLY, Extent, Family
from trainers.contract.phase import Phase, Step
from trainers.contract.settings import SCRATCH, Decoding
from trainers.grounded.retrieval.unused import unused_keys
from trainers.grounded.settings import FIELDS, SCRATCH_POSITIONS, RetrieverSettings

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from data_pipeline.core.example import Example, Record, Row
    from data_pipeline.core.shards import Mapper
    from data_pipeline.core.storage import Location
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from trainers.modeling.sketch import Sketch


class Retriever(Family):
    Settings = RetrieverSettings
    fields = FIELDS
    cites_pages = True
    settings: RetrieverSettings
    _tensors: tuple[Any, Any] | None = None

    @property
    def _dense(self) -> bool:
        return self.settings.method == "dense"

    def ranked_pages(self) -> int:
        return self.settings.results

    def depends_on_seed(self) -> bool:
        return self._dense

    def check_settings(self, decoding: Decoding) -> None:
        super().check_settings(decoding)
        self.settings.check_shape()

    def unused_keys(self, decoding: Decoding) -> dict[str, str]:
        return super().unused_keys(decoding) | unused_keys(self.settings)

    def check(self, decoding: Decoding, folder: Path | None) -> None:
        from trainers.modeling.pretrained import fetch_model

        if not self._dense:
            return
        settings, positions = self.settings, SCRATCH_POSITIONS
        if folder or settings.name != SCRATCH:
            config = fetch_model(str(folder or settings.name), settings.revision)
            if config.is_encoder_decoder:
                raise InputError(
                    f"model.name={settings.name} is an encoder-decoder. A retriever needs an encoder."
                )
            positions = getattr(config, "max_position_embeddings", None) or 1 << 30
        for key in ("theorem_tokens", "page_tokens"):
            if getattr(settings, key) > positions:
                raise InputError(f"model.{key}={getattr(settings, key)}: the model has room for {positions}.")

    def write_tokenizer(self, folder: Path, texts: Iterable[str]) -> None:
        from data_pipeline.tokenization.tokenizer import learn_tokenizer

        if self._dense:
            super().write_tokenizer(folder, texts)
        else:
            learn_tokenizer(folder, [], self.settings.vocabulary)  # never used, but every run has one

    def tokenizer_key(self) -> Any:
        return super().tokenizer_key(), self._dense

    def example_settings(self) -> Mapping[str, Any]:
        return {"theorem_tokens": self.settings.theorem_tokens if self._dense else None}

    def example_columns(self) -> Mapping[str, pa.DataType]:
        import pyarrow as pa

        return dict.fromkeys(("tokens", "gold", "itself"), pa.large_list(pa.int32()))

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example]:
        from trainers.grounded.retrieval.examples import make_examples

        return make_examples(records, tokenizer, self.corpus.pages, self.example_settings()["theorem_tokens"])

    def build_model(self, tokenizer: Tokenizer) -> torch.nn.Module:
        import torch

        if not self._dense:
            return torch.nn.Module()
        from trainers.grounded.retrieval.dense import build

        return build(self.settings, tokenizer, self.corpus.training_pages)

    def sketch(self, extent: Extent) -> Sketch:
        from trainers.grounded.retrieval.dense import sketch

        return sketch(self.settings, extent)

    def save_model(self, model: Any, folder: Path) -> None:
        if self._dense:
            super().save_model(model, folder)
            model.theorems.transformer.config.save_pretrained(folder)

    def load_model(self, folder: Path, tokenizer: Tokenizer) -> torch.nn.Module:
        from data_pipeline.core.storage import Location
        from data_pipeline.prepare.corpus import Corpus

        if not self._dense:
            return self.build_model(tokenizer)
        from trainers.grounded.retrieval.dense import load

        return load(folder, self.settings, Corpus.at(Location.of(folder / PAGES)).training_pages)

    def start_from(self, folder: Path, tokenizer: Tokenizer) -> torch.nn.Module:
        """Only the encoders carry over, since the pages may be others."""
        from trainers.grounded.retrieval.dense import DenseRetriever

        earlier: Any = self.load_model(folder, tokenizer)
        if not self._dense:
            return self.build_model(tokenizer)
        model = DenseRetriever(earlier.theorems.transformer, self.corpus.training_pages, self.settings)
        model.pages = earlier.pages
        return model

    def checkpoint_activations(self, model: Any) -> None:
        for encoder in (model.theorems, model.pages):
            super().checkpoint_activations(encoder.transformer)

    def phases(self) -> list[Phase]:
        if not self._dense:
            return []
        from trainers.grounded.retrieval.dense import fill_table

        share = self.settings.pairwise_share if self.settings.joint else 1.0
        pairwise = Phase(
            "pairwise", {"pairwise": 1.0}, max_share=share, trainable=lambda name: not name.startswith("table.")
        )
        joint = Phase(
            "joint", {"joint": 1.0}, trainable=lambda name: not name.startswith("pages."), begin=fill_table
        )
        return [pairwise, joint] if self.settings.joint else [pairwise]

    def counts(self, rows: list[Row], step: Step) -> Mapping[str, int]:
        return {step.phase: sum(bool(row["gold"]) for row in rows)}

    def losses(self, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        from trainers.grounded.retrieval.dense import joint_loss, pairwise_loss

        return {step.phase: (joint_loss if step.phase == "joint" else pairwise_loss)(model, rows, step)}

    def before_generating(self, model: Location, device: str, pool: Mapper) -> None:
        if self._dense:
            from trainers.grounded.retrieval.index import Index

            self._index, self._tensors = Index(model, self.corpus), None
            self._index.complete(self.load_model, device, pool)

    def generate(self, model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[str]:
        import numpy as np

        pages = self.corpus.pages.all
        count = len(self.corpus.training_pages if rows[0].get(TRAINING_PAGES_ONLY) else pages)
        lists = []
        for row, scores in zip(rows, self._scores(model, rows, tokenizer, count), strict=True):
            most = min(count, self.settings.results + len(row["itself"]))
            # Pages that tie keep the corpus's order.
            near = np.flatnonzero(scores >= np.partition(scores, -most)[-most])
            best = [
                page for page in near[np.argsort(-scores[near], kind="stable")[:most]] if page not in row["itself"]
            ]
            lists.append("\n".join(pages[page].title for page in best[: self.settings.results]))
        return lists

    def _scores(self, model: Any, rows: list[Row], tokenizer: Tokenizer, count: int) -> Any:
        import numpy as np

        pages = self.corpus.pages
        if self.settings.method == "frequency":
            return [np.array([page.citations for page in pages.all[:count]])] * len(rows)
        if self.settings.method == "bm25":
            from trainers.grounded.retrieval.lexical import bm25_scores

            return bm25_scores(pages, count, [row["source"] for row in rows])
        vectors, priors = self._tensors = self._tensors or self._index.tensors(model)
        return (model.queries(rows, tokenizer) @ vectors[:count].T + priors[:count]).cpu().numpy()
