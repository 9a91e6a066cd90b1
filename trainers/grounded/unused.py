"""The keys that a generator of proofs has no use for."""

from trainers.contract.settings import Decoding
from trainers.contract.unused import given_model, no_samples, one_beam, table
from trainers.grounded.settings import GroundedSettings


def unused_keys(settings: GroundedSettings, decoding: Decoding) -> dict[str, str]:
    return table(
        given_model(settings, "model.vocabulary model.width model.layers model.heads"),
        (settings.init_from, "model.revision", "the model comes from model.init_from"),
        (not settings.references, "model.titles_only", "model.references is 0"),
        (not settings.denoise, "model.denoise_share", "model.denoise is false"),
        (
            decoding.task != "next_step",
            "eval.samples eval.sample_seed",
            "only next steps are sampled, with eval.task=next_step or `generate --suggest`",
        ),
        no_samples(decoding),
        one_beam(decoding),
    )
