"""Formal checkers."""
