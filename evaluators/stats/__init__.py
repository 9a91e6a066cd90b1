"""Intervals and tests, on a matrix of sufficient statistics."""
