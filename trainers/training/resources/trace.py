"""`train.profile`: a trace of a few steps, which Perfetto opens."""

import gzip
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import profiler

from data_pipeline.core.storage import Location

TRACE = "trace.json.gz"
WARM_UP_STEPS, TRACED_STEPS = 2, 3


class Trace:
    """Of one launch's first phase. With no `run` folder it does nothing."""

    def __init__(self, run: Location | None) -> None:
        self._run, self._steps = run, 0
        self._profile: profiler.profile | None = None
        self._until = 0

    @contextmanager
    def step(self, number: int, last: int) -> Iterator[None]:
        """A phase that ends at `last` may have no steps to spare for warming up."""
        self._steps += 1
        if self._run and not self._profile and (self._steps > WARM_UP_STEPS or last - number < TRACED_STEPS):
            self._profile, self._until = profiler.profile(), number + TRACED_STEPS - 1
            self._profile.start()
        with profiler.record_function(f"step {number}"):
            yield
        if number == self._until:
            self.close()

    def close(self) -> None:
        """Write the steps that it has."""
        if not (self._run and self._profile):
            return
        file, profile, self._run, self._profile = self._run / TRACE, self._profile, None, None
        profile.stop()
        with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch, file.writing() as draft:
            profile.export_chrome_trace(str(plain := Path(scratch) / "trace.json"))
            with plain.open("rb") as events, gzip.open(draft, "wb", compresslevel=3) as packed:
                shutil.copyfileobj(events, packed)
