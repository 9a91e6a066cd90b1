"""The first half of `prepare`: read and check every row, settle its split, and store it as Arrow.

It needs no tokenizer and no Ray, so a mistake in the data shows before either is loaded.
"""

import io
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from data_pipeline.errors import InputError, some_of
from data_pipeline.example import Record
from data_pipeline.hashing import code_digest, digest, fingerprint
from data_pipeline.inputs import Fields, Input, build_inputs, make_record
from data_pipeline.reader import PLAIN, Reader, TableRow
from data_pipeline.settings import FILE_KEYS, SPLITS, DataSettings
from data_pipeline.shards import Shards, map_in_process, read_shard, shard_name, write_shard
from data_pipeline.sources import Part
from data_pipeline.splits import Fingerprints, Mask, hold_out, linked_groups, repeats, shares_a_key, split_named
from data_pipeline.storage import Location
from data_pipeline.tables import as_text

SHARD_ROWS = 2048
SHARD_CHARACTERS = 32 << 20
DEFAULT_FRACTION = 0.1
LISTED_DROPS = 100
"""Of the rows that a reader drops from a source for one reason, so many are listed and the rest counted."""
MANIFEST = "manifest.json"
TRAIN_FINGERPRINTS = "train_fingerprints.npy"


@dataclass(frozen=True)
class Records:
    folder: Location
    manifest: dict[str, Any]
    reader: Reader = PLAIN

    def files(self, split: str) -> list[Location]:
        return [self.folder / split / shard_name(n) for n in range(self.manifest["splits"][split]["shards"])]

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
) -> Records:
    """The cached records of `inputs`, made if need be.

    `trained_on` holds the fingerprints of a finished run's training rows. With it the data is for evaluation
    only: rows with no split of their own are test rows, and leakage is checked against those fingerprints.
    """
    inputs = build_inputs(inputs, cache, map_in_process)
    key = digest(
        [(item.source.key, item.source.digest, item.reader.cache_key()) for item in inputs],
        asdict(settings) | dict.fromkeys(["path", "valid_path", "test_path", *FILE_KEYS]),
        dict(fields),
        None if trained_on is None else trained_on.tobytes().hex(),
        code_digest(Path(__file__).parent),
    )
    folder = cache / "records" / key
    if not (folder / MANIFEST).exists():
        with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
            corpus = _Corpus(Location.of(scratch), settings, fields, inputs[0].reader, trained_on is None)
            corpus.read(inputs, on_rows)
            manifest = corpus.settle(inputs, trained_on)
            corpus.store(folder, manifest)
        (folder / MANIFEST).write_json(manifest)
    manifest = (folder / MANIFEST).read_json()
    for source, item in zip(manifest["sources"], inputs, strict=True):
        source["path"] = item.source.path  # the same bytes may have been cached under another name
        source["unread"] = list(item.source.unread)
    return Records(folder, manifest, inputs[0].reader)


def load_fingerprints(file: Location) -> Fingerprints:
    return np.asarray(np.load(io.BytesIO(file.read_bytes()), allow_pickle=False), np.uint64)


class _Corpus:
    """All rows, spooled to disk, with a few numbers for each in memory."""

    def __init__(
        self, scratch: Location, settings: DataSettings, fields: Fields, reader: Reader, for_training: bool
    ) -> None:
        self.scratch, self.settings, self.fields, self.for_training = scratch, settings, fields, for_training
        self.of_sentences = reader.reads_sentences
        self.most_listed = LISTED_DROPS if self.of_sentences else None
        text = pa.large_string()
        kinds = {"id": "text", "source": "text", "target": "text", **fields, "place": "text"}
        self.schema = pa.schema(
            {name: text if kind == "text" else pa.large_list(text) for name, kind in kinds.items()}
        )
        self.chunks: list[Location] = []
        self.dropped: list[dict[str, str]] = []
        self.rows_read: Counter[str] = Counter()
        self.reasons: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by split
        self.notes: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by source, as is the next
        self.capped: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """The drops of which only the first are listed."""
        self.has_own_splits = True

    def read(self, inputs: Sequence[Input], on_rows: Callable[[int], None]) -> None:
        self.source_keys = [item.source.key for item in inputs]
        numbers = array("Q")
        chunk: list[Record] = []
        characters = 0
        for index, split, labelled, record in self._usable_rows(inputs):
            source, target = record["source"], record["target"]
            hashes = *inputs[index].reader.keys(record), fingerprint(record["id"])
            numbers.extend((index, SPLITS.index(split), labelled, *hashes))
            chunk.append(record)
            characters += len(source) + len(target)
            if len(chunk) == SHARD_ROWS or characters > SHARD_CHARACTERS:
                self._spool(chunk)
                on_rows(self.rows_read.total())
                chunk, characters = [], 0
        self._spool(chunk)
        table = np.array(numbers, np.uint64).reshape(-1, 6).T
        self.input, self.split, self.labelled = table[:3]
        self.keys, self.id = table[3:5], table[5]
        self.kept: Mask = np.ones(len(self.id), bool)
        self.spooled = Shards(self.chunks)

    def _spool(self, chunk: list[Record]) -> None:
        self.chunks.append(self.scratch / shard_name(len(self.chunks)))
        write_shard(self.chunks[-1], pa.RecordBatch.from_pylist(chunk, self.schema))

    def _usable_rows(self, inputs: Sequence[Input]) -> Iterator[tuple[int, str, bool, Record]]:
        replaced = {item.split: item.source.key for item in inputs if item.split in ("valid", "test")}
        for index, item in enumerate(inputs):
            key = item.source.key
            for part in item.source.parts:
                needed = () if part.monolingual and self.of_sentences else ("source", "target")
                for row, split, record in self._rows(item, part):
                    if row.dropped:
                        reason = row.dropped
                    elif item.split not in (None, split):
                        reason = f"a {split} row of {key}, which gives {item.split} rows only"
                    elif item.split is None and split in replaced:
                        reason = f"replaced by {replaced[split]}"
                    elif empty := next((role for role in needed if not record[role].strip()), None):
                        reason = f"empty {empty}"
                    elif not (record["source"] or record["target"]):
                        reason = "empty line"
                    else:
                        if row.notes:
                            self.notes[key].update(row.notes)
                        yield index, split, "split" in row.cells, record
                        continue
                    self._drop(record, key, split, reason, capped=bool(row.dropped) or self.of_sentences)

    def _rows(self, item: Input, part: Part) -> Iterator[tuple[TableRow, str, Record]]:
        key, labelled = item.source.key, None
        columns = {**item.columns, **item.reader.context_columns(item.columns)}
        rows = item.reader.tidy(part.name, (TableRow(*placed) for placed in part.read(columns)))
        for number, row in enumerate(rows, start=1):
            self.rows_read[key] += 1
            place, cells = row.place, row.cells
            record = make_record(cells, self.fields, place, number)
            record |= {"id": item.id_prefix + part.id_prefix + record["id"], "place": place}
            if labelled is None:
                labelled = "split" in cells
                self.has_own_splits &= labelled or item.split is not None
            elif labelled != ("split" in cells):
                raise InputError(f"{place}: some rows have a split and others do not.")
            split = item.split or ("train" if self.for_training else "test")
            if labelled:
                split = split_named(as_text(cells["split"], place, "split"), self.settings.split_names, place)
            yield row, split, record
        if labelled is None:
            raise InputError(f"{key}={part.name} holds no rows.")

    def _drop(self, record: Record, key: str, split: str, reason: str, capped: bool) -> None:
        self.reasons[split][reason] += 1
        self.capped[key][reason] += capped
        if not capped or self.capped[key][reason] <= LISTED_DROPS:
            self.dropped.append({"id": record["id"], "split": split, "place": record["place"], "reason": reason})

    def _names(self, positions: Iterable[int]) -> list[Record]:
        return self.spooled.rows(positions, ["id", "place"])

    def _drop_rows(self, rows: Mask, split: str, reason: str) -> None:
        for index, key in enumerate(self.source_keys):
            positions = np.flatnonzero(rows & (self.input == index))
            named = self._names(positions[: self.most_listed])
            for record in named:
                self._drop(record, key, split, reason, capped=self.of_sentences)
            if unnamed := len(positions) - len(named):
                self.reasons[split][reason] += unnamed
                self.capped[key][reason] += unnamed
        self.kept &= ~rows

    def _rows_of(self, split: str) -> Mask:
        return np.asarray(self.kept & (self.split == SPLITS.index(split)))

    def _keys_of(self, split: str) -> Fingerprints:
        return self.keys[:, self._rows_of(split)]

    def settle(self, inputs: Sequence[Input], trained_on: Fingerprints | None) -> dict[str, Any]:
        """Hold out splits, deal with duplicates and leakage, and describe the outcome."""
        first = self.of_sentences and self.settings.duplicates == "drop"
        dropped_first = {split: self._check_duplicates(split) if first else 0 for split in SPLITS}
        amounts = self._hold_out(inputs) if self.for_training else {}
        fractions = {split: amount for split, amount in amounts.items() if amount < 1}
        splits: dict[str, dict[str, Any]] = {split: {"fraction": fractions.get(split)} for split in SPLITS}
        for split in SPLITS:
            splits[split]["duplicates"] = dropped_first[split] + self._check_duplicates(split)
            self._refuse_repeated_ids(split)
        for split in ("test", "valid") if self.for_training and self.settings.leakage == "drop_train" else ():
            leaking = self._rows_of("train") & shares_a_key(self.keys, self._keys_of(split))
            self._drop_rows(leaking, "train", f"a training row that occurs in {split}")
        self.trained_on = self._keys_of("train") if trained_on is None else trained_on
        for split in SPLITS[1:] if self.for_training else SPLITS:
            splits[split]["leakage"] = self._check_leakage(split)
        also_valid = shares_a_key(self._keys_of("test"), self._keys_of("valid"))
        splits["test"]["also_in_valid"] = int(also_valid.sum())
        for split in SPLITS:
            splits[split]["records"] = int(self._rows_of(split).sum())
            if self.for_training and not splits[split]["records"]:
                raise InputError(self._why_empty(split))
        sources = [
            {
                "key": item.source.key,
                "sha256": item.source.digest,
                "rows": self.rows_read[item.source.key],
                "synthetic": item.source.synthetic,
                "notes": dict(self.notes[item.source.key]),
                "unlisted": {
                    reason: count - LISTED_DROPS
                    for reason, count in self.capped[item.source.key].items()
                    if count > LISTED_DROPS
                },
            }
            | ({"built": item.source.report} if item.source.report else {})
            for item in inputs
        ]
        return {"sources": sources, "splits": splits, "dropped": self.dropped}

    def _check_duplicates(self, split: str) -> int:
        both_keys = self.keys[0] + 3 * self.keys[1]  # wraps round; a plain sum would confuse (a, b) with (b, a)
        duplicates = repeats(both_keys, self._rows_of(split))
        if self.settings.duplicates == "drop":
            self._drop_rows(duplicates, split, "duplicate")
        return int(duplicates.sum())

    def _hold_out(self, inputs: Sequence[Input]) -> dict[str, float]:
        given, own = {item.split for item in inputs}, self.input == 0
        defaults = {} if self.has_own_splits else dict.fromkeys(SPLITS, DEFAULT_FRACTION)
        lent = own & self._rows_of("valid")
        if inputs[0].reader.trains_on_valid and lent.any() and not self._rows_of("train").any():
            self.split[lent], defaults["valid"] = SPLITS.index("train"), DEFAULT_FRACTION
            self.notes[inputs[0].source.key]["valid_as_train"] = int(lent.sum())
        amounts = {}
        for split in SPLITS[1:]:
            key, asked = self.settings.held_out(split)
            if split in given or (self.has_own_splits and self._rows_of(split).any()):
                if asked:
                    raise InputError(f"{key}={asked}: the data has a {split} split already. Set {key}=null.")
            elif amount := asked or defaults.get(split):
                amounts[split] = amount
        if self.has_own_splits and not amounts:
            return {}
        groups = np.zeros_like(self.id)
        groups[own] = linked_groups(self.keys[:, own])
        free = own & self._rows_of(inputs[0].source.held_out_from)
        if not self.has_own_splits:
            # In a pooled folder, a row with no split goes where another file has put its like, test before all.
            free &= self.labelled == 0
            for split in reversed(SPLITS):
                follows = free & np.isin(groups, groups[own & self._rows_of(split) & (self.labelled == 1)])
                self.split[follows], free = SPLITS.index(split), free & ~follows
        candidates = np.flatnonzero(free)
        for split, chosen in hold_out(groups[candidates], amounts, self.settings.seed).items():
            self.split[candidates[chosen]] = SPLITS.index(split)
            free[candidates[chosen]] = False
            if amounts[split] >= 1 and (chosen.sum() < amounts[split] or not free.any()):
                raise InputError(
                    f"data.{split}_rows={amounts[split]}: so many cannot be held out of {len(candidates):,} rows. "
                    "Some must be left, and rows that leak into each other stay together."
                )
        return amounts

    def _refuse_repeated_ids(self, split: str) -> None:
        rows = self._rows_of(split)
        if (repeated := repeats(self.id, rows)).any():
            same = np.flatnonzero(rows & (self.id == self.id[repeated][0]))
            first, second = self._names(same[:2].tolist())
            raise InputError(
                f"{second['place']}: the id {second['id']!r} is also that of {first['place']}. "
                "Name unique ids with data.columns.id=NAME, or number the rows with data.columns.id=null."
            )

    def _check_leakage(self, split: str) -> dict[str, Any]:
        leaked = self._rows_of(split) & shares_a_key(self.keys, self.trained_on)
        count = int(leaked.sum())
        ids = [record["id"] for record in self._names(np.flatnonzero(leaked)[: self.most_listed])]
        if ids and self.settings.leakage == "refuse":
            raise InputError(
                f"data.leakage=refuse: {count:,} {split} rows also occur in training: "
                f"{some_of(ids, total=count)}. "
                "Set data.leakage=drop to leave them out, or drop_train to leave out the training rows."
            )
        same_target = int(np.isin(self.keys[1, leaked], self.trained_on[1]).sum())
        dropped = self.settings.leakage == "drop"
        if dropped:
            self._drop_rows(leaked, split, "occurs in training")
        found = {"rows": count, "same_target": same_target, "dropped": dropped, "ids": ids}
        target_only = int((~np.isin(self.keys[0, leaked], self.trained_on[0])).sum())
        return found | ({"target_only": target_only} if target_only else {})

    def _why_empty(self, split: str) -> str:
        reasons = self.reasons[split]
        message = f"The {split} split is empty: {self.rows_read.total():,} rows were read"
        if reasons:
            return f"{message}; dropped from it: {', '.join(f'{n:,} ({why})' for why, n in reasons.items())}."
        if not self.has_own_splits:
            return f"{message}, and too few distinct sources are among them to fill train, valid and test."
        if split == "train":
            return f"{message}, and none is left for training. Give it a split with data.split_names.NAME=train."
        return f"{message}, and none is marked {split}. Set data.{split}_path or data.{split}_fraction."

    def store(self, folder: Location, manifest: dict[str, Any]) -> None:
        for split in SPLITS:
            rows, start, shards = self._rows_of(split), 0, 0
            for batch in map(read_shard, self.chunks):
                chosen, start = rows[start : start + batch.num_rows], start + batch.num_rows
                if chosen.any():
                    write_shard(folder / split / shard_name(shards), batch.drop_columns("place").filter(chosen))
                    shards += 1
            manifest["splits"][split]["shards"] = shards
        with (folder / TRAIN_FINGERPRINTS).writing() as draft, draft.open("wb") as file:
            np.save(file, self.trained_on)
