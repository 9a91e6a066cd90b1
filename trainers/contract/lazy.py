"""Modules that are imported when they are first used.

A recipe is checked against its family at once, and a process that only prepares rows needs no torch. So a family's
`family.py`, `settings.py` and `checks.py` are light, and reach its other modules through these stand-ins.
"""

import importlib
from typing import Any


class _LazyModule:
    def __init__(self, name: str, package: str) -> None:
        self.__name, self.__package = name, package

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self.__name, self.__package), attribute)


def lazy_modules(package: str, *names: str) -> list[Any]:
    """A name that starts with a dot is of a module in `package`."""
    return [_LazyModule(name, package) for name in names]
