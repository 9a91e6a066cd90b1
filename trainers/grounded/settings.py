"""The keys of grounded recipes. The generator's defaults are those of the paper's appendix B.3."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from data_pipeline import InputError, setting
from data_pipeline.core.documents import Tree
from data_pipeline.core.example import FieldKind
from trainers.contract.settings import Decoding, ModelSettings
from trainers.modeling.names import SCRATCH

FIELDS: Mapping[str, FieldKind] = {"title": "text", "references": "list", "reference_texts": "list"}
SCRATCH_POSITIONS = 1024
# The decoder's start takes up to two positions.
START_TOKENS = 2


@dataclass
class TransformerSettings(ModelSettings):
    dropout: float | None = setting(None, "Every dropout rate; by default the model's own.", least=0, below=1)
    width: int = setting(256, "With `scratch`: the hidden size.", least=1)
    layers: int = setting(3, "With `scratch`: layers in each encoder and decoder.", least=1)
    heads: int = setting(4, "With `scratch`: attention heads.", least=1)

    def check_shape(self) -> None:
        if self.name == SCRATCH and self.width % self.heads:
            raise InputError(f"model.width={self.width} must be a multiple of model.heads={self.heads}.")


@dataclass
class GroundedSettings(TransformerSettings):
    references: int = setting(
        8,
        "The most references given with a theorem; 0 is closed-book. Gold ones, unless there is a retriever.",
        least=0,
    )
    titles_only: bool = setting(False, "Give the references' titles alone, in one passage.")
    passage_tokens: int = setting(200, "The most tokens in a passage: the theorem with a reference.", least=16)
    target_tokens: int = setting(500, "The most tokens of a proof, with its end token, that are scored.", least=2)
    denoise: bool = setting(False, "Train on six denoising tasks first.")
    denoise_share: float = setting(0.5, "The most of `train.max_steps` that denoising takes.", above=0, below=1)

    def for_examples(self) -> Tree:
        return {
            key: getattr(self, key) for key in ("references", "titles_only", "passage_tokens", "target_tokens")
        }


@dataclass
class GroundedDecoding(Decoding):
    task: Literal["full", "next_step"] = setting("full", "Write whole targets, or each step after the true ones.")
    constrain: Literal["none", "corpus", "given"] = setting(
        "none", "A reference mention can name anything, a page of the corpus, or one that the model was given."
    )

    task_keys: ClassVar[tuple[str, ...]] = ("task",)

    def task_name(self) -> str:
        return self.task


@dataclass
class RetrieverSettings(TransformerSettings):
    method: Literal["dense", "bm25", "frequency"] = setting(
        "dense", "A trained encoder; word overlap; or how often training proofs cite a page."
    )
    results: int = setting(100, "How many pages are listed for a theorem.", least=100, below=10_001)
    theorem_tokens: int = setting(256, "The most tokens of a theorem that are read.", least=4)
    page_tokens: int = setting(256, "The most tokens of a page that are read.", least=4)
    similarity_scale: float = setting(20.0, "A page's score is its cosine with the theorem times this.", above=0)
    pairwise_share: float = setting(
        0.5, "The most of `train.max_steps` that the pairwise phase takes.", least=0, below=1
    )
    joint: bool = setting(True, "Go on from the pairwise model to the joint one.")

    @property
    def is_dense(self) -> bool:
        return self.method == "dense"

    def for_examples(self) -> Tree:
        return {"theorem_tokens": self.theorem_tokens if self.is_dense else None}

    def depends_on_seed(self) -> bool:
        return self.is_dense
