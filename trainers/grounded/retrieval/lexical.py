"""BM25 over the pages' titles and texts."""

import functools
import re
from collections.abc import Sequence

import bm25s
import numpy as np
import numpy.typing as npt
from bm25s.stopwords import STOPWORDS_EN
from nltk.stem import PorterStemmer

from data_pipeline.readers.pages import Pages
from trainers.grounded.retrieval.examples import page_text

_WORD = re.compile(r"\\[A-Za-z]+|[^\W_]{2,}")
_stem = functools.lru_cache(maxsize=1 << 18)(PorterStemmer().stem)


def terms(text: str) -> list[str]:
    """LaTeX commands, and the stems of words."""
    words = _WORD.findall(text)
    return [word if word[0] == "\\" else _stem(word) for word in words if word.lower() not in STOPWORDS_EN]


@functools.lru_cache(maxsize=2)
def _index(pages: Pages, count: int) -> bm25s.BM25:
    index = bm25s.BM25()
    # bm25s cannot index a corpus that has no term at all.
    index.index([terms(page_text(page)) or ["?"] for page in pages.all[:count]], show_progress=False)
    return index


def bm25_scores(pages: Pages, count: int, queries: Sequence[str]) -> npt.NDArray[np.float32]:
    """Each query against the first `count` pages, which alone make the index. A term counts once in a query."""
    index = _index(pages, count)
    known = (index.get_tokens_ids(list(dict.fromkeys(terms(query)))) for query in queries)
    return np.stack([index.get_scores_from_ids(ids) for ids in known])
