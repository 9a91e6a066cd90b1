"""Mizar: its tokens and statements, a parser, and a writer of LaTeX."""
