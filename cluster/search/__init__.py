"""`proofmill search`: trials on Ray Tune, and an honest test of the winner."""
