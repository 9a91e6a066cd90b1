"""Lean 4: its commands, and the tokens, tree and canonical spelling of a statement."""
