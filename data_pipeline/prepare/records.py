"""The first half of `prepare`: read and check every row, assign its split, and store it as Arrow.

It needs no tokenizer and no Ray, so a mistake in the data shows before either is loaded.
"""

import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from data_pipeline.core.hashing import digest, package_digest
from data_pipeline.core.settings import FILE_KEYS, SPLITS, DataSettings
from data_pipeline.core.shards import Shards, map_in_process, shard_name
from data_pipeline.core.storage import Location
from data_pipeline.prepare.inputs import Fields, Input, build_inputs
from data_pipeline.prepare.manifest import Manifest, layout_of
from data_pipeline.prepare.splits import Fingerprints
from data_pipeline.prepare.splitting import Marks, Splitter
from data_pipeline.prepare.spool import Spool
from data_pipeline.readers.reader import PLAIN, Form, Reader, form_of

MANIFEST, MARKS = "manifest.json", "marks.json"
TRAIN_FINGERPRINTS = "train_fingerprints.npy"


@dataclass(frozen=True)
class Records:
    folder: Location
    manifest: Manifest
    marks_file: Location
    """It stays where it is when retrieval gives the records another folder."""
    reader: Reader = PLAIN
    form: Form = "NFC"
    """In which its texts were compared."""

    def files(self, split: str) -> list[Location]:
        return [self.folder / split / shard_name(n) for n in range(self.manifest["splits"][split]["shards"])]

    def hashes(self) -> dict[str, str]:
        """Of which rows each split has. Grouping rests on a library, which a run must not follow if it changes."""
        return {"the splits": self.manifest["members"]}

    def marks(self, split: str) -> Marks:
        return dict(self.marks_file.read_json()[split])

    def training_texts(self) -> Iterator[str]:
        for record in Shards(self.files("train")):
            del record["id"]
            for value in record.values():
                yield from [value] if isinstance(value, str) else value or []


def prepare_records(
    inputs: Sequence[Input],
    settings: DataSettings,
    fields: Fields,
    cache: Location,
    trained_on: Fingerprints | None = None,
    on_rows: Callable[[int], None] = lambda rows: None,
    trained_rows: Records | None = None,
) -> Records:
    """The cached records of `inputs`, made if need be.

    `trained_on` holds the fingerprints of a finished run's training rows. With it the data is for evaluation
    only: rows with no split of their own are test rows, and leakage is checked against those fingerprints.
    Near copies are then looked for in `trained_rows`, the run's own records.
    """
    inputs = build_inputs(inputs, cache, map_in_process)
    key = digest(
        [(item.source.key, item.source.digest, item.reader.cache_key()) for item in inputs],
        asdict(settings) | dict.fromkeys(["path", "valid_path", "test_path", *FILE_KEYS]),
        dict(fields),
        None if trained_on is None else trained_on.tobytes().hex(),
        trained_rows and trained_rows.folder.name,
        package_digest("data_pipeline"),
    )
    folder = cache / "records" / key
    if not (folder / MANIFEST).exists():
        with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
            rows = Spool(Location.of(scratch), settings, fields, inputs[0].reader, trained_on is None)
            rows.first_layout = layout_of(trained_rows.manifest) if trained_rows else None
            rows.read(inputs, on_rows)
            earlier = Shards(trained_rows.files("train") if trained_rows else ())
            splitter = Splitter(rows, inputs, trained_on, earlier)
            manifest = splitter.run()
            for split in SPLITS:
                manifest["splits"][split]["shards"] = rows.store(folder, split)
        save_fingerprints(folder / TRAIN_FINGERPRINTS, splitter.trained_on)
        (folder / MARKS).write_json(splitter.marks)
        (folder / MANIFEST).write_json(manifest)
    manifest = (folder / MANIFEST).read_json()
    for source, item in zip(manifest["sources"], inputs, strict=True):
        source["path"] = item.source.path  # the same bytes may have been cached under another name
        source["unread"] = list(item.source.unread)
    return Records(folder, manifest, folder / MARKS, inputs[0].reader, form_of(settings.version))


def load_fingerprints(file: Location) -> Fingerprints:
    return np.asarray(np.load(io.BytesIO(file.read_bytes()), allow_pickle=False), np.uint64)


def save_fingerprints(file: Location, fingerprints: Fingerprints) -> None:
    with file.writing() as draft, draft.open("wb") as stream:
        np.save(stream, fingerprints)
