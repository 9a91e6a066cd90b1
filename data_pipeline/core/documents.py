"""JSON documents, as commands print them and folders store them."""

import json
from typing import Any

Tree = dict[str, Any]
"""JSON or YAML whose keys are not known beforehand, such as a recipe with a family's own keys."""


def json_text(document: object, ascii: bool = False) -> str:
    """In `ascii`, no text can steer a terminal, and a script reads it in any locale."""
    return json.dumps(document, indent=2, ensure_ascii=ascii, allow_nan=False) + "\n"
