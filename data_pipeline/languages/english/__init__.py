"""Mathematical English, and the LaTeX formulas in it."""
