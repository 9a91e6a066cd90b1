"""Ranking the pages of a corpus for a theorem."""
