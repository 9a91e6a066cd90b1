"""Data for a language model as people have it: pairs, conversations and plain text."""
