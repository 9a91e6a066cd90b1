"""Mizar's soft types: a theory of typing formulas and patterns, and the types that it gives to terms."""
