"""What a model is given before it trains: how common each token is, fastText's vectors, pretrained layers."""

from collections.abc import Iterator

import numpy as np
import torch

from data_pipeline.core.shards import Indices, Shards, sample_positions
from trainers.contract.phase import Step
from trainers.training.batches import chunks
from trainers.translation.model import Translator
from trainers.translation.settings import COLUMNS, LANGUAGES, MASKED, TranslationSettings

NEVER_SEEN = -20.0
"""The first bias of a token that a language's training text lacks."""
SUBWORD_BUCKETS = 100_000


def _biases(step: Step, *languages: int) -> torch.Tensor:
    """Half the log-frequency, so that a rare name can still be copied."""
    assert step.examples is not None
    counts = np.sum([step.examples.occurrences(COLUMNS[n], step.tokenizer.size) for n in languages], axis=0)
    return torch.from_numpy(np.where(counts, np.log(np.maximum(counts, 1) / counts.sum()) / 2, NEVER_SEEN))


def begin(model: Translator, step: Step, settings: TranslationSettings) -> None:
    read_corpus(model, step, settings)
    if step.phase != MASKED:
        start_decoders(model, step)


def read_corpus(model: Translator, step: Step, settings: TranslationSettings) -> None:
    """Once in a model's life: any phase can be a short run's first, and a run can start from another."""
    if model.has_read_corpus:
        return
    assert step.examples is not None
    if model.masked_head:
        model.masked_head.bias.copy_(_biases(step, *LANGUAGES))
    if settings.method == "unmt":
        vectors = _fast_text(step.examples, step, settings).to(step.device)
        # All workers compute them, so that none waits out a timeout, and all take worker 0's.
        model.embeddings.copy_(step.group.summed(vectors * step.group.leads))
    model.has_read_corpus.fill_(True)


class _Sentences:
    """Of both languages, in one shuffled order, as often as they are asked for."""

    def __init__(self, examples: Shards, positions: Indices, words: list[str]) -> None:
        self.examples, self.positions, self.words = examples, positions, words

    def __iter__(self) -> Iterator[list[str]]:
        for part in chunks(self.positions, 1024):
            for row in self.examples.rows(part, COLUMNS):
                yield [self.words[token] for column in COLUMNS for token in row[column]]


def _fast_text(examples: Shards, step: Step, settings: TranslationSettings) -> torch.Tensor:
    from gensim.models import FastText

    own, rng = settings.unsupervised, np.random.default_rng(step.seed[0])
    positions = rng.permutation(sample_positions(len(examples), own.embedding_rows, step.seed[0]))
    spelt = step.tokenizer.decode([[token] for token in range(step.tokenizer.size)])
    words = [word or f" {token} " for token, word in enumerate(spelt)]
    learnt = FastText(
        _Sentences(examples, positions, words),
        vector_size=settings.width,
        sg=1,
        min_count=1,
        epochs=own.embedding_epochs,
        bucket=SUBWORD_BUCKETS,
        seed=step.seed[0],
        workers=1,  # more would race, and no two runs would agree
    )
    return _spread(torch.from_numpy(learnt.wv[words]))


def _spread(vectors: torch.Tensor) -> torch.Tensor:
    """Whitened, and of length 1. As learnt, `x1` and `x2` are too alike for a fixed output layer to tell apart."""
    centred = torch.nn.functional.normalize(vectors.double())
    left, _, right = torch.linalg.svd(centred - centred.mean(dim=0), full_matrices=False)
    return torch.nn.functional.normalize(left @ right).float()


def start_decoders(model: Translator, step: Step) -> None:
    """Not before their first phase, since a checkpoint leaves out what no phase has trained."""
    if not model.decoders_are_new:
        return
    for language in model.written:
        decoder, head = model.writer(language)
        if step.examples is not None:  # a search has none when it measures a model that is still pretraining
            head.bias.copy_(_biases(step, language))
        if model.masked_head:
            # They begin as the pretrained encoder. Only their attention to the source is new.
            decoder.layers.load_state_dict(model.encoder.get_submodule("layers").state_dict(), strict=False)
            head.project.load_state_dict(model.masked_head.project.state_dict())
    model.decoders_are_new.fill_(False)
