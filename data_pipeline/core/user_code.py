"""A user's own class or function, named as `FILE.py:NAME` or `package.module:NAME`."""

import hashlib
import importlib
import linecache
import sys
import traceback
from dataclasses import dataclass
from types import ModuleType

from data_pipeline.core.errors import InputError, first_line, suggest

FILES = sys.modules.setdefault("proofmill_files", ModuleType("proofmill_files"))
"""The parent of every module loaded from a file. No other process can import those, so Ray sends them by value."""


@dataclass(frozen=True)
class CodeName:
    module: str
    """A dotted name, or the address of a file."""
    name: str

    @classmethod
    def parse(cls, text: str) -> "CodeName | None":
        module, _, name = text.rpartition(":")
        return cls(module, name) if module and name.isidentifier() else None

    def __str__(self) -> str:
        return f"{self.module}:{self.name}"

    @property
    def is_file(self) -> bool:
        return self.module.partition("?")[0].lower().endswith(".py")

    def load(self, option: str) -> object:
        """`option` begins each message, as in `family=`."""
        try:
            module = _run_file(self.module) if self.is_file else importlib.import_module(self.module)
        except FileNotFoundError as error:
            raise InputError(f"{option}{self}: {first_line(error)}") from error
        except ModuleNotFoundError as error:
            alone = "A file is loaded without those beside it. " if self.is_file else ""
            raise InputError(f"{option}{self}: {error}. {alone}Is it installed, or on PYTHONPATH?") from error
        except (Exception, SystemExit) as error:  # a script with no main guard may exit
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.name == "<module>"]
            place = f"line {lines[0]}: " if lines else ""
            raise InputError(f"{option}{self}: {place}{type(error).__name__}: {first_line(error)}") from error
        if not hasattr(module, self.name):
            known = (name for name in vars(module) if not name.startswith("_"))
            raise InputError(f"{option}{self}: there is no {self.name} in it. {suggest(self.name, known)}".strip())
        return getattr(module, self.name)


def _run_file(address: str) -> ModuleType:
    """Once for each content, so that a notebook sees an edit. Python's own loader would trust stale bytecode."""
    from data_pipeline.core.storage import Location

    if not (file := Location.of(address)).exists():
        raise FileNotFoundError("no such file.")
    source = file.read_bytes()
    name = f"{FILES.__name__}.file_{hashlib.sha256(str(file).encode() + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file.fetch())
        linecache.checkcache(module.__file__)
        try:
            exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
