"""Metrics. Each maps a row to a few sufficient statistics, and their sums to a score."""
