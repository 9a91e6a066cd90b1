"""Train and evaluate models that write mathematics."""
