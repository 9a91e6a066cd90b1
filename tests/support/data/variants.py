"""Variants' predictions, as files."""

import json
from pathlib import Path


def written(folder, **variants):
    """Each variant is a list of runs, and each run a list of rows."""
    files = {}
    for name, runs in variants.items():
        files[name] = [str(folder / f"{len(files)}-{seed}.jsonl") for seed in range(len(runs))]
        for file, rows in zip(files[name], runs, strict=True):
            Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return files
