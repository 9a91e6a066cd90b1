"""The built-in metrics. Each module has a table of them, `METRICS`. `--help` imports them all."""
