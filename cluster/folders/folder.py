"""What the folders of runs, searches and studies share: a lock, a record with a format version, and a log."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, ClassVar, Generic, TypeVar, cast

from cluster.folders.lease import leased
from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.run_format import read_record
from data_pipeline.core.storage import Location

Changes = Mapping[str, tuple[Any, Any]]
"""By key, the stored value and the new one."""
Record = TypeVar("Record", bound=Mapping[str, Any])


class Folder(Generic[Record]):
    KIND: ClassVar[str]
    """Its name in messages. Its record is `KIND.json`."""
    FORMAT: ClassVar[int]
    """The version that is written. Earlier ones are read too."""

    def __init__(self, address: str) -> None:
        self.root = Location.of(address)
        self.record_file, self.log = self.root / f"{self.KIND}.json", self.root / "proofmill.log"

    def exists(self) -> bool:
        return self.record_file.exists()

    def record(self) -> Record:
        return cast(Record, read_record(self.record_file, self.FORMAT))

    def update(self, **changes: Any) -> None:
        self.record_file.write_json({**self.record(), **changes})

    def locked(self, say: Callable[[str], None] = print) -> AbstractContextManager[None]:
        return leased(self.root, say)

    @contextmanager
    def recording_failure(self, describe: Callable[[Exception], str] = first_line) -> Iterator[None]:
        """If the block ends early, the record's `status` says how."""
        try:
            yield
        except Exception as error:
            with suppress(OSError):  # the disk may be what failed
                self.update(status="failed", error=describe(error))
            raise
        except BaseException:
            self.update(status="interrupted")
            raise

    def refuse_foreign(self, is_own: Callable[[Location], bool] = lambda child: False) -> None:
        """Refuse an `output` that holds something else. `is_own` knows what is written before the record."""
        if self.exists():
            self.record()
        elif self.root.exists() and not (self.root.is_folder() and all(map(is_own, self.root.children()))):
            raise InputError(f"output={self.root} exists and is not a {self.KIND} folder. Choose another output.")

    def refuse_changes(self, changes: Changes, remedy: str = "Choose another output.") -> None:
        if changes:
            listed = "; ".join(f"{key} is {old!r} there and {new!r} here" for key, (old, new) in changes.items())
            raise InputError(f"output={self.root} holds a different {self.KIND}: {listed}. {remedy}")
