"""What a run has learnt through other runs: the one that it starts from, and its retriever."""

import numpy as np

from cluster.folders.run import RunFolder
from cluster.stages.job import Job
from data_pipeline.core.errors import InputError, some_of
from data_pipeline.core.example import Record
from data_pipeline.core.settings import SPLITS
from data_pipeline.core.shards import Shards
from data_pipeline.prepare.records import TRAIN_FINGERPRINTS, Records, load_fingerprints, save_fingerprints
from data_pipeline.readers.reader import FORMS
from trainers.training.job import ROUND_ROWS, ROUNDS


def leak_through(run: RunFolder, records: Records, key: str) -> str | None:
    """A sentence on the validation or test rows that another run learnt, beyond those that the manifest names."""
    forms = FORMS if records.form else [None]  # a run of `data.version=1` goes on as it began
    theirs, ours = (load_fingerprints(folder / TRAIN_FINGERPRINTS) for folder in (run.root, records.folder))
    firsts, seconds = (set(theirs[kind].tolist()) - set(ours[kind].tolist()) for kind in (0, 1))

    def was_learnt(row: Record) -> bool:
        keys = (records.reader.keys_in(form, row) for form in forms)
        return any(first in firsts or second in seconds for first, second in keys)

    for split in SPLITS[1:] if firsts or seconds else ():
        if ids := [row["id"] for row in Shards(records.files(split)) if was_learnt(row)]:
            return f"{key}={run.root} was trained on {len(ids):,} {split} rows of this run: {some_of(ids)}."
    return None


def refuse_leak(run: RunFolder, records: Records, key: str) -> None:
    if leak := leak_through(run, records, key):
        theirs = run.recipe().data
        hint = f" It has data.version=1 and data.leakage={theirs.leakage}." * (theirs.version == 1)
        raise InputError(f"{leak} Give both runs the same splits.{hint}")


def record_all_learnt(job: Job, records: Records) -> None:
    """New data is later checked against these."""
    run, start = job.folder, job.recipe.model.init_from
    teachers = ([RunFolder(start)] if start else []) + [run.retriever] * job.retrieves
    folders = [records.folder, *(teacher.root for teacher in teachers)]
    added = Shards(rows for folder in (run.root / ROUNDS).children() if (rows := folder / ROUND_ROWS).exists())
    keys = [records.reader.keys_in(records.form, row | {"target": row["reference"]}) for row in added]
    prepared = (load_fingerprints(folder / TRAIN_FINGERPRINTS) for folder in folders)
    learnt = np.hstack([*prepared, np.array(keys, np.uint64).reshape(-1, 2).T])
    save_fingerprints(run.root / TRAIN_FINGERPRINTS, np.unique(learnt, axis=1))
