"""Grounded proof generation (Welleck et al., 2021): models that write proofs, and retrievers that feed them."""

from trainers.grounded.family import Grounded
from trainers.grounded.retrieval.family import Retriever

__all__ = ["Grounded", "Retriever"]
