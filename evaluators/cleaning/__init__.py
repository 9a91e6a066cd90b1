"""One way from a model's reply to its answer, for `score`, `compare`, `check` and runs."""
