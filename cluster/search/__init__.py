"""`proofmill search`: trials side by side, and an honest test of the winner."""
