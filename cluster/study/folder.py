"""A study's folder: its runs, its tables, and `study.json`, which keeps other things out of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cluster.folders.lease import held
from cluster.study.plan import RUNS, slug
from data_pipeline.core.errors import InputError, first_line, some_of
from data_pipeline.core.storage import Location

FORMAT = 1
RESULTS = ("report.html", "table.md", "table.tex", "table.csv")


class StudyFolder:
    def __init__(self, address: str) -> None:
        self.root = Location.of(address)
        self.log, self.record = self.root / "proofmill.log", self.root / "study.json"

    def check(self, variants: Sequence[str]) -> None:
        """Refuse an `output` that holds anything but a study with some of these variants."""
        if not self.record.exists():
            if self.root.exists() and (not self.root.is_folder() or self.root.children()):
                raise InputError(f"output={self.root} exists and is not a study's folder. Choose another output.")
            return
        record = self.record.read_json()
        if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
            raise InputError(f"{self.record} was not written by proofmill, so its folder is left as it is.")
        if record["format_version"] > FORMAT:
            raise InputError(f"{self.root} was written by a later proofmill. Upgrade to open it.")
        held = [child.name for child in (self.root / RUNS).children() if child.is_folder()]
        if held and set(held).isdisjoint(map(slug, variants)):
            raise InputError(
                f"output={self.root} holds a different study, of {some_of(held)}. Choose another output."
            )

    def write(self, status: str, content: dict[str, Any]) -> dict[str, Any]:
        document = {"format_version": FORMAT, "output": str(self.root), "status": status} | content
        self.record.write_json(document)
        return document

    @contextmanager
    def launched(self, heading: dict[str, Any], say: Callable[[str], None]) -> Iterator[None]:
        """Hold the folder. Earlier tables go, so that none can pass for the result of a study that ends early."""
        with held(self.root, say):
            self.write("running", heading)
            for name in RESULTS:
                (self.root / name).remove()
            try:
                yield
            except Exception as error:
                self.write("failed", heading | {"error": str(error) or first_line(error)})
                raise
            except BaseException:
                self.write("interrupted", heading)
                raise
