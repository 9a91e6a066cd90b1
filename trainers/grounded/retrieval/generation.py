"""From each page's score to a list of titles."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from data_pipeline.readers.pages import Page


def best_titles(scores: npt.ArrayLike, pages: Sequence[Page], itself: Sequence[int], results: int) -> str:
    """One a line, best first, without the theorem's own pages. Pages that tie keep the corpus's order."""
    scores = np.asarray(scores)
    most = min(len(scores), results + len(itself))
    near = np.flatnonzero(scores >= np.partition(scores, -most)[-most])
    best = [page for page in near[np.argsort(-scores[near], kind="stable")[:most]] if page not in itself]
    return "\n".join(pages[page].title for page in best[:results])
