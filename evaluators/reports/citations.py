"""Error analysis of grounded proofs: which kind of page each mention names, and how long the proofs are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from data_pipeline.languages.wiki.mentions import cited_titles, find_mentions
from data_pipeline.readers.pages import Pages
from evaluators.metrics.base import Indices
from evaluators.metrics.tokens import Vocabulary
from evaluators.reports.tables import UNDEFINED, Cell, Figure, Table
from evaluators.scoring.summary import Measurements

GOLD, NON_GOLD, HALLUCINATED = "gold", "non-gold", "hallucinated"
MOST_LISTED = 10


def gold_titles(references: Sequence[str]) -> set[str]:
    return {title for text in references for title in cited_titles(text)}


def kind_of(title: str, gold: set[str], corpus: Pages | None) -> str:
    if (corpus.spelling(title, gold) if corpus else title) in gold:
        return GOLD
    return NON_GOLD if corpus is None or title in corpus else HALLUCINATED


def marks(text: str, gold: set[str], corpus: Pages | None) -> list[tuple[str, str]]:
    """Each mention as it is written, and its kind. Offsets would not do: a browser counts in UTF-16."""
    return [(text[m.start : m.end], kind_of(m.title, gold, corpus)) for m in find_mentions(text)]


@dataclass
class Analysis:
    kinds: list[str]
    table: Table
    invented: dict[str, list[tuple[str, int]]]
    """Each system's commonest hallucinated titles, and in how many rows."""
    human_lengths: Indices
    lengths: Indices
    """Systems x rows, in tokens."""


def analyse(measured: Measurements, names: Sequence[str]) -> Analysis | None:
    """None if no text cites anything. Of a row's several predictions or references, the first is measured."""
    corpus, references = measured.corpus, measured.rows.references
    gold = list(map(gold_titles, references))
    cited = [[cited_titles(texts[0]) for texts in system.predictions] for system in measured.systems]
    if not (any(gold) or any(map(any, cited))):
        return None
    kinds = [GOLD, NON_GOLD, *[HALLUCINATED] * (corpus is not None)]
    encode = Vocabulary(measured.options.tokenizer).encode
    human, *lengths = (
        np.array([len(encode(texts[0])) for texts in column])
        for column in (references, *(system.predictions for system in measured.systems))
    )
    rows: list[list[Cell]] = []
    invented = {}
    for name, titles_by_row, length in zip(names, cited, lengths, strict=True):
        found: dict[str, Counter[str]] = {kind: Counter() for kind in (GOLD, NON_GOLD, HALLUCINATED)}
        for titles, wanted in zip(titles_by_row, gold, strict=True):
            for title in titles:
                found[kind_of(title, wanted, corpus)][title] += 1
        total = sum(map(len, titles_by_row))
        counts = [_with_share(found[kind].total(), total) for kind in kinds]
        shorter = _with_share(int((length < human).sum()), len(human))
        rows.append([name, Figure(f"{total / len(gold):.2f}"), *counts, *_lengths(length), shorter])
        if found[HALLUCINATED]:
            invented[name] = found[HALLUCINATED].most_common(MOST_LISTED)
    blank, total = Figure(UNDEFINED), sum(map(len, gold))
    counts = [Figure(f"{total:,}"), *[blank] * (len(kinds) - 1)]
    rows.append(["human", Figure(f"{total / len(gold):.2f}"), *counts, *_lengths(human), blank])
    header = ["system", "pages cited per row", *kinds, "mean tokens", "median tokens", "shorter than the human's"]
    note = "A page counts once in a row. Gold: the human proof cites it. " + (
        "Non-gold: another page of the corpus. Hallucinated: no such page."
        if corpus
        else "With --corpus, pages that do not exist are told apart from the other non-gold ones."
    )
    return Analysis(
        kinds, Table("References and length", header, rows, [note]), invented, human, np.stack(lengths)
    )


def _with_share(count: int, total: int) -> Figure:
    return Figure(f"{count:,}", f"{100 * count / total:.1f}%" if total else "")


def _lengths(tokens: Indices) -> list[Figure]:
    return [Figure(f"{tokens.mean():,.1f}"), Figure(f"{np.median(tokens):,g}")]
