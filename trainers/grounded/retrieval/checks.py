"""Settings that a retriever cannot work with, and the keys that change nothing."""

from pathlib import Path
from typing import Any

from trainers.contract.family import Family
from trainers.contract.protocols import Preflight, RecipeKeys
from trainers.contract.unused import given_model, table
from trainers.grounded.checks import check_lengths, positions
from trainers.grounded.settings import RetrieverSettings

SHAPE = "model.vocabulary model.width model.layers model.heads"
OF_AN_ENCODER = (
    f"train {SHAPE} model.name model.revision model.init_from model.dropout model.theorem_tokens "
    "model.page_tokens model.similarity_scale model.pairwise_share model.joint eval.precision"
)
OF_WRITING = "eval.beams eval.max_new_tokens eval.length_penalty eval.samples eval.sample_seed"


class RetrieverChecks(Family, RecipeKeys, Preflight):
    settings: RetrieverSettings

    def check_settings(self, decoding: Any) -> None:
        self.settings.check_shape()

    def unused_keys(self, decoding: Any) -> dict[str, str]:
        settings = self.settings
        return table(
            (True, OF_WRITING, "a retriever ranks pages, and writes no text"),
            (
                not settings.is_dense,
                OF_AN_ENCODER,
                f"model.method={settings.method} has no encoder, and trains nothing",
            ),
            given_model(settings, SHAPE),
            (settings.init_from, "model.revision", "the model comes from model.init_from"),
            (
                not settings.joint,
                "model.pairwise_share",
                "with model.joint=false, the pairwise phase has all steps",
            ),
        )

    def check(self, decoding: Any, folder: Path | None) -> None:
        if self.settings.is_dense:
            lengths = {f"model.{key}": getattr(self.settings, key) for key in ("theorem_tokens", "page_tokens")}
            check_lengths(positions(self.settings, folder, with_decoder=False), lengths)
