"""A study's folder: its variants' runs, their retrievers, and its tables."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from cluster.folders.folder import Folder
from data_pipeline.core.errors import InputError, first_line, some_of
from evaluators.reports.study.document import RESULTS, RUNS, StudyHeading


class StudyFolder(Folder[StudyHeading]):
    KIND, FORMAT = "study", 1

    def check(self, variant_folders: Collection[str]) -> None:
        """Refuse an `output` that holds anything but a study with some of these variants."""
        self.refuse_foreign()
        held = [child.name for child in (self.root / RUNS).children() if child.is_folder()]
        if held and set(held).isdisjoint(variant_folders):
            raise InputError(
                f"output={self.root} holds a different study, of {some_of(held)}. Choose another output."
            )

    @contextmanager
    def launched(self, heading: StudyHeading, say: Callable[[str], None]) -> Iterator[None]:
        """Hold the folder. Earlier tables go, so that none can pass for the result of a study that ends early."""
        with self.locked(say):
            self.record_file.write_json(heading)
            for name in RESULTS:
                (self.root / name).remove()
            with self.recording_failure(lambda error: str(error) or first_line(error)):
                yield
