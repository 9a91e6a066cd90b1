"""The keys that a retriever has no use for."""

from trainers.contract.unused import given_model, table
from trainers.grounded.settings import RetrieverSettings

SHAPE = "model.vocabulary model.width model.layers model.heads"
OF_AN_ENCODER = (
    f"train {SHAPE} model.name model.revision model.init_from model.dropout model.theorem_tokens "
    "model.page_tokens model.similarity_scale model.pairwise_share model.joint eval.precision"
)
OF_WRITING = "eval.beams eval.max_new_tokens eval.length_penalty eval.samples eval.sample_seed"


def unused_keys(settings: RetrieverSettings) -> dict[str, str]:
    return table(
        (True, OF_WRITING, "a retriever ranks pages, and writes no text"),
        (
            settings.method != "dense",
            OF_AN_ENCODER,
            f"model.method={settings.method} has no encoder, and trains nothing",
        ),
        given_model(settings, SHAPE),
        (settings.init_from, "model.revision", "the model comes from model.init_from"),
        (not settings.joint, "model.pairwise_share", "with model.joint=false, the pairwise phase has all steps"),
    )
