"""What is done beside a run: `plan`, `doctor`, `fetch`, `generate` and `check`."""
