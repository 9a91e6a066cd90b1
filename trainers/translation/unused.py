"""The keys that a translation model has no use for."""

from trainers.contract.settings import Decoding
from trainers.contract.unused import given_model, one_beam, table
from trainers.translation.settings import TranslationSettings

OF_A_MODEL = (
    "train model.init_from model.architecture model.width model.layers model.heads "
    "model.shared_layers model.dropout model.unsupervised model.feedback "
    "eval.beams eval.max_new_tokens eval.length_penalty eval.length_ratio eval.precision"
)
FAST_TEXT = "model.unsupervised.embedding_rows model.unsupervised.embedding_epochs"
FEEDBACK_SEARCH = "model.feedback.beams model.feedback.sources"


def unused_keys(settings: TranslationSettings, decoding: Decoding) -> dict[str, str]:
    method, own, feedback = settings.method, settings.unsupervised, settings.feedback
    return table(
        (method == "copy", OF_A_MODEL, "model.method=copy has no model, and trains nothing"),
        (True, "eval.samples eval.sample_seed", "translation draws no samples; eval.n_best lists the best beams"),
        (settings.architecture == "lstm", "model.heads", "it is a Transformer's, and model.architecture is lstm"),
        (method == "nmt", "model.unsupervised", "it is for unmt and xlm, and model.method is nmt"),
        (method == "unmt", "model.unsupervised.masked_share", "it is for xlm, and model.method is unmt"),
        (method == "xlm", FAST_TEXT, "it is for unmt, and model.method is xlm"),
        given_model(settings, f"model.vocabulary {FAST_TEXT}"),
        (
            not (own.denoising_weight or own.denoising_share),
            "model.unsupervised.shuffle model.unsupervised.word_drop",
            "denoising has neither a weight nor a share of the steps",
        ),
        (not feedback.library, "model.feedback", "there is no feedback loop without model.feedback.library"),
        (not feedback.add_pairs, FEEDBACK_SEARCH, "with model.feedback.add_pairs=false, nothing is decoded"),
        (
            decoding.direction == "reverse",
            "eval.well_formed eval.prefer_elaborated",
            "it is for the target language, and eval.direction is reverse",
        ),
        one_beam(decoding),
    )
