"""The comparisons of speed that `python -m benchmarks` runs, and their peers."""
