"""The `model` section of the translation family's recipes, and its defaults for the other sections."""

from dataclasses import dataclass
from typing import Literal

from data_pipeline import InputError, setting
from trainers.contract.settings import SCRATCH, Decoding, ModelSettings, TrainSettings

RECIPE_DEFAULTS = {
    "data": {"duplicates": "drop", "leakage": "drop_train"},
    "model": {"vocabulary": 50_000},
    "eval": {"tokenizer": "whitespace", "metrics": ["bleu", "exact", "edit_le1", "edit_le2", "edit_le3"]},
}
SOURCE, TARGET = LANGUAGES = 0, 1
COLUMNS = "source_ids", "target_ids"
"""By language."""
TRANSLATION, MASKED, DENOISING, BACK_TRANSLATION = "translation", "masked", "denoising", "back_translation"
"""The losses, and the phases that they lead."""
BLEU_GAP = "bleu_gap"
"""1 less the mean sentence BLEU, on a scale of 0 to 1."""
LIBRARY = "model.feedback.library="


@dataclass
class UnsupervisedSettings:
    shuffle: int = setting(2, "In denoising, the most places that a token moves.", least=0)
    word_drop: float = setting(0.1, "In denoising, the chance that a token is dropped.", least=0, below=1)
    denoising_weight: float = setting(1.0, "Of the denoising loss, beside back-translation's 1.", least=0)
    masked_share: float = setting(0.3, "XLM: the share of `train.max_steps` that pretrains.", least=0, below=1)
    denoising_share: float = setting(
        0.1, "The share that only denoises, before back-translation.", least=0, below=1
    )
    select_on: Literal["aligned", "round_trip"] = setting(
        "aligned",
        "The BLEU that picks the best model. A validation row in one language always makes a round trip.",
    )
    embedding_rows: int | None = setting(
        None, "UNMT: the most rows that fastText reads; a seeded sample.", least=1
    )
    embedding_epochs: int = setting(5, "UNMT: its passes over them.", least=1)


@dataclass
class FeedbackSettings:
    library: str | None = setting(
        None, "The Mizar library's folder. Setting it turns the feedback loop on.", path="file"
    )
    rounds: int = setting(
        5, "They share `train.max_steps` evenly. The first has no added pairs.", least=2, below=27
    )
    beams: int = setting(5, "Candidates decoded for each training source.", least=1)
    sources: int | None = setting(None, "The most sources decoded in a round; a seeded sample.", least=1)
    add_pairs: bool = setting(True, "If false, the run is the control: the same rounds and steps, and no pairs.")


@dataclass
class TranslationSettings(ModelSettings):
    method: Literal["copy", "nmt", "unmt", "xlm"] = setting(
        "copy", "`nmt` learns from pairs, `unmt` and `xlm` from each language alone. `copy` predicts its source."
    )
    architecture: Literal["lstm", "transformer"] = setting("lstm", "XLM needs `transformer`.")
    width: int = setting(1024, "Units of the embeddings and of each layer.", least=2)
    layers: int = setting(2, "In the encoder, and in each decoder.", least=1)
    heads: int = setting(8, "A Transformer's attention heads.", least=1)
    shared_layers: int = setting(0, "How many of their first layers two decoders have in common.", least=0)
    dropout: float = setting(0.2, "On the input of each LSTM, or the output of each block.", least=0, below=1)
    sentence_tokens: int = setting(
        256, "A training row with a longer side is left out. Validation and test rows are kept whole.", least=1
    )
    unsupervised: UnsupervisedSettings = setting(UnsupervisedSettings(), "")
    feedback: FeedbackSettings = setting(FeedbackSettings(), "")

    @property
    def is_unsupervised(self) -> bool:
        return self.method in ("unmt", "xlm")

    def check(self, decoding: Decoding) -> None:
        method, own, even = f"model.method={self.method}", self.unsupervised, 2
        if self.architecture == "transformer":
            even *= self.heads
        pretraining = own.masked_share * (self.method == "xlm") + own.denoising_share
        searches = decoding.well_formed or decoding.prefer_elaborated or decoding.n_best > 1
        faults = {
            f"model.name={self.name}: the translation family starts from {SCRATCH}.": self.name != SCRATCH,
            f"{method} needs model.architecture=transformer.": (self.method, self.architecture) == ("xlm", "lstm"),
            f"model.width={self.width} must be a multiple of {even}.": self.width % even,
            f"model.shared_layers={self.shared_layers} is more than model.layers.": self.shared_layers
            > self.layers,
            f"model.shared_layers: {method} has no two decoders.": self.shared_layers and not self.is_unsupervised,
            "model.unsupervised.masked_share and denoising_share leave no step for back-translation.": (
                pretraining >= 1
            ),
            f"model.feedback.library needs model.method=nmt, not {self.method}.": (
                self.feedback.library and self.method != "nmt"
            ),
            f"eval.direction=reverse: {method} translates one way only.": (
                (self.method, decoding.direction) == ("nmt", "reverse")
            ),
            f"eval.n_best={decoding.n_best} needs as many eval.beams.": decoding.n_best > decoding.beams,
            "eval.prefer_elaborated needs eval.theory, and eval.beams above 1 to choose among.": (
                decoding.prefer_elaborated and not (decoding.theory and decoding.beams > 1)
            ),
            f"eval.well_formed, prefer_elaborated and n_best: {method} decodes nothing.": (
                searches and self.method == "copy"
            ),
        }
        if fault := next((message for message, holds in faults.items() if holds), None):
            raise InputError(fault)

    def check_training(self, train: TrainSettings) -> None:
        if train.activation_checkpointing and self.method != "copy":
            raise InputError("train.activation_checkpointing=true: the translation family does not support it.")
        if not self.feedback.library:
            return
        if train.epochs or train.patience:
            raise InputError(
                "train.epochs and train.patience must be null in the feedback loop, "
                "so that it and its control take the same steps."
            )
        if train.max_steps < self.feedback.rounds:
            raise InputError(
                f"train.max_steps={train.max_steps} leaves no step for some of model.feedback.rounds."
            )
