"""Settings that a generator of proofs cannot work with, and the keys that change nothing."""

import dataclasses
from pathlib import Path

from data_pipeline.core.errors import InputError
from trainers.contract.family import Family
from trainers.contract.protocols import Preflight, RecipeKeys
from trainers.contract.unused import given_model, no_samples, one_beam, table
from trainers.grounded.settings import (
    SCRATCH_POSITIONS,
    START_TOKENS,
    GroundedDecoding,
    GroundedSettings,
    TransformerSettings,
)
from trainers.modeling.names import SCRATCH


def positions(settings: TransformerSettings, folder: Path | None, with_decoder: bool) -> int:
    """How many the model has. A pretrained one is downloaded, and refused if it is of the other kind."""
    if not folder and settings.name == SCRATCH:
        return SCRATCH_POSITIONS
    from trainers.modeling.pretrained import fetch_model, positions_of

    config = fetch_model(str(folder or settings.name), settings.revision)
    if with_decoder and not config.is_encoder_decoder:
        raise InputError(f"model.name={settings.name} is not an encoder-decoder, as BART and T5 are.")
    if config.is_encoder_decoder and not with_decoder:
        raise InputError(f"model.name={settings.name} is an encoder-decoder. A retriever needs an encoder.")
    return positions_of(config)


def check_lengths(most: int, lengths: dict[str, int]) -> None:
    for key, tokens in lengths.items():
        if tokens > most:
            raise InputError(f"{key}={tokens}: the model has room for {most}.")


class GroundedChecks(Family, RecipeKeys, Preflight):
    settings: GroundedSettings

    def check_settings(self, decoding: GroundedDecoding) -> None:
        self.settings.check_shape()
        if decoding.constrain == "given" and not self.settings.references:
            raise InputError("eval.constrain=given: a closed-book model is given no references. Use corpus.")

    def unused_keys(self, decoding: GroundedDecoding) -> dict[str, str]:
        settings = self.settings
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

    def unused_in_generate(self, decoding: GroundedDecoding, suggesting: bool) -> dict[str, str]:
        asked = dataclasses.replace(decoding, task="next_step" if suggesting else "full")
        task = {"eval.task": "`generate` writes next steps with --suggest"} if asked.task != decoding.task else {}
        return self.unused_keys(asked) | task

    def check(self, decoding: GroundedDecoding, folder: Path | None) -> None:
        most = positions(self.settings, folder, with_decoder=True)
        check_lengths(most, {"model.passage_tokens": self.settings.passage_tokens})
        written = {
            "model.target_tokens": self.settings.target_tokens,
            "eval.max_new_tokens": decoding.max_new_tokens,
        }
        check_lengths(most - START_TOKENS, written)
