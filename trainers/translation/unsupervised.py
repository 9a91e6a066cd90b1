"""Learning from each language alone: a batch is rewritten as masked, noisy and back-translated pairs."""

from collections.abc import Sequence

import numpy as np
import sacrebleu

from data_pipeline.core.errors import InputError
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Indices, Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.phase import Step
from trainers.decoding.search import greedy
from trainers.translation.examples import UNKNOWN_ID
from trainers.translation.model import UNASKED, Pair, Translator, Writing
from trainers.translation.settings import (
    BACK_TRANSLATION,
    BLEU_GAP,
    COLUMNS,
    DENOISING,
    LANGUAGES,
    MASKED,
    TranslationSettings,
)

LENGTH_RATIO, SPARE_TOKENS = 2, 10
"""A translation made in training ends at so many times its source's length, and so many tokens more."""
MASKED_SHARE = 0.15
HIDDEN, REPLACED = 0.8, 0.1
"""Of the chosen tokens. The rest stay."""
_BLEU = sacrebleu.BLEU(tokenize="none", effective_order=True)


def noisy(sentence: list[int], rng: np.random.Generator, shuffle: int, word_drop: float) -> list[int]:
    """One token at least is kept. The last ends the sentence, and stays as it is."""
    count = len(sentence) - 1
    order = np.argsort(np.arange(count) + rng.uniform(0, shuffle + 1, count))
    chances = rng.random(count)
    kept = order[chances >= min(word_drop, chances.max())]
    return [*np.array(sentence)[kept].tolist(), sentence[-1]]


def masked(sentence: list[int], rng: np.random.Generator, tokenizer: Tokenizer) -> Pair:
    tokens = np.array(sentence)
    chosen, fates = rng.random(len(tokens)) < MASKED_SHARE, rng.random(len(tokens))
    chosen[-1] = False
    any_token = rng.integers(UNKNOWN_ID, tokenizer.size, len(tokens))
    shown = np.select([fates < HIDDEN, fates < HIDDEN + REPLACED], [tokenizer.mask[0], any_token], tokens)
    return Pair(np.where(chosen, shown, tokens).tolist(), np.where(chosen, tokens, UNASKED).tolist())


def languages(examples: Shards) -> Indices:
    """Each training row's, so that they can take turns."""
    found: Indices = (examples.numbers("target_tokens") > 0).astype(int)
    if found.all() or not found.any():
        raise InputError("The training rows are all in one language, and unmt and xlm need some in each.")
    return found


def translated(model: Translator, sentences: Sequence[list[int]], writes: int) -> list[list[int]]:
    """Greedily. Each ends in the end token, even if it was cut off."""
    if not sentences:
        return []
    limits = [LENGTH_RATIO * len(sentence) + SPARE_TOKENS for sentence in sentences]
    written = greedy(Writing(model, sentences, writes), model.eos_id, limits)
    return [[*tokens[:-1], model.eos_id] for tokens in written]


def _gap(written: list[int], wanted: list[int]) -> float:
    texts = [" ".join(map(str, tokens[:-1])) for tokens in (written, wanted)]
    return 1 - float(_BLEU.sentence_score(texts[0], texts[1:]).score) / 100


def rewrite(rows: list[Row], step: Step, settings: TranslationSettings) -> list[Row]:
    """A training row is in one language. An aligned validation row counts as a sentence of each."""
    own, wanted = settings.unsupervised, step.weights
    rows = [{**row, MASKED: {}, DENOISING: {}, BACK_TRANSLATION: {}, BLEU_GAP: []} for row in rows]
    for row in rows:
        rng = step.rng(row)
        for language in LANGUAGES:
            if (sentence := row[COLUMNS[language]]) and MASKED in wanted:
                row[MASKED][language] = masked(sentence, rng, step.tokenizer)
            elif sentence and DENOISING in wanted:
                row[DENOISING][language] = Pair(noisy(sentence, rng, own.shuffle, own.word_drop), sentence)
    for language in LANGUAGES if BACK_TRANSLATION in wanted or BLEU_GAP in wanted else ():
        column, other = COLUMNS[language], COLUMNS[1 - language]
        having = [row for row in rows if row[column]]
        returning = []
        for row, there in zip(
            having, translated(step.model, [r[column] for r in having], 1 - language), strict=True
        ):
            row[BACK_TRANSLATION][language] = Pair(there, row[column])
            if BLEU_GAP in wanted and row[other] and own.select_on == "aligned":
                row[BLEU_GAP].append(_gap(there, row[other]))
            elif BLEU_GAP in wanted:
                returning.append(row)
        abroad = [row[BACK_TRANSLATION][language].source for row in returning]
        for row, back in zip(returning, translated(step.model, abroad, language), strict=True):
            row[BLEU_GAP].append(_gap(back, row[column]))
    return rows
