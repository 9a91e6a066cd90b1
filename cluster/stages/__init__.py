"""Prepare, train, evaluate and report, and the list that runs them."""
