"""Recipes and their keys. Nothing here loads Ray or torch."""
