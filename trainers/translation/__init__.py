"""Translation between LaTeX, Mizar and TPTP, word by word (Wang, Brown, Kaliszyk and Urban)."""

from trainers.translation.family import Translation

__all__ = ["Translation"]
