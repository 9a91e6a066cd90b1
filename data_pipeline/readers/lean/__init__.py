"""Pairs of English and Lean 4 statements, in their published layouts."""
