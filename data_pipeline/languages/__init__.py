"""Tokenizers, parsers and printers of the languages that proofs are written in."""
