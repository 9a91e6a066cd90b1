"""What is done beside a run: `plan`, `doctor`, `fetch` and `generate`."""
