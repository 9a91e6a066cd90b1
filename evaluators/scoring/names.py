"""Short names for systems, which users give as paths."""

import re
from collections.abc import Sequence

_SUFFIX = re.compile(r"(?<=.)\.(?:jsonl?|ndjson|[ct]sv|parquet|xlsx|txt)(?:\.gz)?$", re.I)


def _shared(paths: Sequence[Sequence[str]]) -> int:
    """How many leading parts they have in common."""
    agree = [len(set(parts)) == 1 for parts in zip(*paths, strict=False)]
    return [*agree, False].index(False)


def short_names(paths: Sequence[str]) -> dict[str, str]:
    """What tells them apart: without the folders that all start or end in, and without the format."""
    paths = list(dict.fromkeys(paths))
    for parts in ([_SUFFIX.sub("", path) for path in paths], paths):
        split = [path.rstrip("/").split("/") for path in parts]
        start = _shared([path[:-1] for path in split])
        end = _shared([path[:start:-1] for path in split])
        between = [path[start : len(path) - end] for path in split]
        for names in ([path[-1] for path in between], list(map("/".join, between))):
            if all(names) and len(set(names)) == len(paths):
                return dict(zip(paths, names, strict=True))
    return dict(zip(paths, paths, strict=True))
