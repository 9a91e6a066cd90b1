"""FIRMA (Fatima): one causal language model that translates statements from Lean 4 to English and back."""

from trainers.firma.family import Firma

__all__ = ["Firma"]
