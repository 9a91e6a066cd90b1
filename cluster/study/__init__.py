"""`proofmill study`: named variants times seeds, side by side, and then one comparison."""
