"""Invented corpora, for demos and tests that need no download."""
