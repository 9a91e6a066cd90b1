"""What `model.name` can be."""

import re
from pathlib import Path

SCRATCH = "scratch"


def is_hub_model(name: str) -> bool:
    return name != SCRATCH and bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)) and not Path(name).exists()
