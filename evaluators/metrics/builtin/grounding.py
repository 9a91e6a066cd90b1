"""How well a proof's citations agree with the human proof's, and with the pages that exist."""

import re
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from data_pipeline.languages.wiki.mentions import cited_titles, without_mentions
from evaluators.metrics.base import Batch, Matrix, Metric, divide, mean_metric, pairs

if TYPE_CHECKING:
    from data_pipeline.readers.pages import Pages

_TERM = re.compile(r"\\[A-Za-z]+|[^\W\d_]{4,}")
# Words that any proof uses, whatever it cites.
_COMMON = frozenset(
    """above after also because been being below between both case does each either every exists follows from given
    have hence holds into just more must only other over proof result same shall show since some such suppose than
    that their them then there therefore these they this those thus under upon were what when where whence which
    will with""".split()  # noqa: SIM905
)


def _citations(batch: Batch) -> tuple[list[set[str]], list[list[set[str]]]]:
    return batch.mapped(lambda text: set(cited_titles(text)))


def _as_in(gold: set[str], written: set[str], pages: "Pages | None") -> set[str]:
    """A page is the same under any of its names."""
    return {pages.spelling(title, gold) for title in written} if pages else written


def _overlap(over: Callable[[Matrix, Matrix], Matrix]) -> Metric:
    def values(batch: Batch) -> Matrix:
        paired = zip(*pairs(*batch.once(_citations)), strict=True)
        cited = ((_as_in(theirs, ours, batch.corpus), theirs) for ours, theirs in paired)
        both, written, gold = np.array([(len(ours & theirs), len(ours), len(theirs)) for ours, theirs in cited]).T
        return np.where(written + gold == 0, 100.0, divide(100 * both, over(written, gold)))

    return mean_metric(values, "mentions:wiki+ref|aliases:{aliases}|both-empty:100|one-empty:0", needs="aliases")


def _share_of_citations(counted: Callable[["Pages", set[str], set[str]], int], what: str) -> Metric:
    def statistics(batch: Batch) -> Matrix:
        found = []
        for ours, references in zip(*batch.once(_citations), strict=True):
            gold = set().union(*references)
            written = _as_in(gold, ours, batch.corpus)
            found.append((100.0 * counted(batch.corpus, written, gold), len(written)))
        return np.array(found)

    signature = f"mentions:wiki+ref|counts:{what}|over:cited|corpus:{{corpus}}"
    return Metric(statistics, signature, lower_is_better=True, needs="corpus")


def _terms(text: str) -> set[str]:
    return {term if term[0] == "\\" else term.lower() for term in _TERM.findall(text)} - _COMMON


def _term_statistics(batch: Batch) -> Matrix:
    _, gold = batch.once(_citations)
    statistics = []
    for prediction, citations in zip(batch.predictions, gold, strict=True):
        pages = (f"{title} {batch.corpus.text(title)}" for title in set().union(*citations))
        written = _terms(without_mentions(prediction))
        statistics.append(
            (100.0 * len(written & _terms(unicodedata.normalize("NFC", " ".join(pages)))), len(written))
        )
    return np.array(statistics)


METRICS = {
    "ref_precision": _overlap(lambda written, gold: written),
    "ref_recall": _overlap(lambda written, gold: gold),
    "ref_f1": _overlap(lambda written, gold: (written + gold) / 2),
    "ref_hallucinated": _share_of_citations(
        lambda pages, written, gold: sum(title not in pages for title in written - gold), "no-such-page"
    ),
    "ref_non_gold": _share_of_citations(
        lambda pages, written, gold: sum(title in pages for title in written - gold), "page-not-gold"
    ),
    "ref_terms": Metric(_term_statistics, "terms:commands+words4|over:written|corpus:{corpus}", needs="corpus"),
}
