"""The phases of each method. A recipe is checked against them, so their work is imported only when it is done."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from trainers.contract.family import Family
from trainers.contract.phase import Interlude, Phase, Step
from trainers.translation.settings import (
    BACK_TRANSLATION,
    BLEU_GAP,
    DENOISING,
    MASKED,
    TRANSLATION,
    TranslationSettings,
)

if TYPE_CHECKING:
    from data_pipeline.core.example import Row
    from data_pipeline.core.shards import Indices, Shards


def _begin(settings: TranslationSettings, model: Any, step: Step) -> None:
    from trainers.translation.starting import read_corpus, start_decoders

    read_corpus(model, step, settings)
    if step.phase != MASKED:
        start_decoders(model, step)


def _rewrite(settings: TranslationSettings, rows: list[Row], step: Step) -> list[Row]:
    from trainers.translation.unsupervised import rewrite

    return rewrite(rows, step, settings)


def _languages(examples: Shards) -> Indices:
    from trainers.translation.unsupervised import languages

    return languages(examples)


def _new_pairs(family: Family, interlude: Interlude) -> tuple[list[Row], dict[str, Any]]:
    from trainers.translation.feedback import new_pairs

    return new_pairs(family, interlude)


def _pretrains(name: str) -> bool:
    return not name.startswith(("decoders.", "heads."))


def _translates(name: str) -> bool:
    return not name.startswith("masked_head.")


def _unsupervised(settings: TranslationSettings) -> list[Phase]:
    own = settings.unsupervised
    phase = functools.partial(
        Phase,
        begin=functools.partial(_begin, settings),
        rewrite=functools.partial(_rewrite, settings),
        turns=_languages,
        trainable=_translates,
    )
    both = {BACK_TRANSLATION: 1.0, DENOISING: own.denoising_weight}
    return [
        *[phase(MASKED, {MASKED: 1.0}, max_share=own.masked_share, trainable=_pretrains)]
        * (settings.method == "xlm"),
        phase(DENOISING, {DENOISING: 1.0}, max_share=own.denoising_share),
        phase(BACK_TRANSLATION, both, decodes=True, judge=BLEU_GAP),
    ]


def phases_of(family: Family) -> list[Phase]:
    settings: TranslationSettings = family.settings
    if settings.method != "nmt":
        return _unsupervised(settings) if settings.is_unsupervised else []
    phase = functools.partial(Phase, weights={TRANSLATION: 1.0}, begin=functools.partial(_begin, settings))
    if not settings.feedback.library:
        return [phase(TRANSLATION)]
    rounds, interlude = settings.feedback.rounds, functools.partial(_new_pairs, family)
    share = (1 + 1e-12) / rounds  # a share of the steps is rounded down, and 1 / rounds may be a little short
    return [
        phase(f"round-{n}", max_share=share if n < rounds else 1.0, interlude=interlude if n > 1 else None)
        for n in range(1, rounds + 1)
    ]
