"""Layers and loading that the families share."""
