"""Grounded proof generation (Welleck et al., 2021): BART, closed-book or with Fusion-in-Decoder."""

from trainers.grounded.family import Grounded

__all__ = ["Grounded"]
