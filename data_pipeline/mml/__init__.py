"""The Mizar Mathematical Library: its files, its notations, and its formulas in pattern form."""
