"""Writing `model/`: all that generating needs."""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

import torch

from data_pipeline.core.hashing import digest, file_digest
from data_pipeline.core.settings import PAGES
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.protocols import OtherModels, optional
from trainers.modeling.deferred import deferring_weights
from trainers.modeling.tensor_files import postponing_shards
from trainers.modeling.weight_files import TRAINED, WEIGHTS
from trainers.training.group import Group
from trainers.training.job import MODEL, TrainingJob

HASH_BYTES = 32


def export(
    job: TrainingJob,
    opened: Callable[[], AbstractContextManager[Any]],
    summary: Mapping[str, object],
    group: Group,
) -> None:
    """Every worker calls it. Worker 0 writes the small files, and all share out a large model's shards."""
    target, files = job.output / MODEL, {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="proofmill-")))
        writers = stack.enter_context(postponing_shards())
        if group.leads:
            _copy_tokenizer_and_pages(job, folder)
            job.family.save_model(stack.enter_context(opened()), folder)
            files = {
                file.name: file_digest(file) for file in Location.of(folder).children() if not file.is_folder()
            }
            target.remove()  # a try that was cut off may have left other weights, an index, or parts of shards
            target.upload(folder)
        shards = group.from_leader(len(writers))
        if 0 < group.rank < shards:
            job.family.save_model(stack.enter_context(opened()), folder)
        names = [path.relative_to(folder).as_posix() for path in writers]
        hashes = [bytes(HASH_BYTES)] * shards
        for number in range(group.rank, shards, group.size):
            with (target / names[number]).writing() as draft:
                writers[folder / names[number]](draft)
                hashes[number] = bytes.fromhex(file_digest(Location.of(draft)))
    if shards:
        everyones = group.gather(list(b"".join(hashes))).sum(dim=0).int().view(shards, HASH_BYTES).tolist()
        files |= {name: bytes(everyones[number]).hex() for number, name in enumerate(names)}
    if group.leads:
        weights = {name: content for name, content in files.items() if name.endswith(WEIGHTS)}
        (target / TRAINED).write_json({**summary, "digest": digest(files), "weights": weights})
    group.barrier()


def _copy_tokenizer_and_pages(job: TrainingJob, folder: Path) -> None:
    for file in Tokenizer(job.tokenizer.fetch()).files():
        shutil.copyfile(file, folder / file.name)
    if job.family.cites_pages:
        shutil.copyfile(job.family.corpus.file.fetch(), folder / PAGES)


def export_untrained(job: TrainingJob) -> None:
    tokenizer, examples = Tokenizer(job.tokenizer.fetch()), Shards(job.train)
    with deferring_weights():
        model = optional(job.family, OtherModels).untrained_model(tokenizer, examples, job.seed)
    export(job, lambda: nullcontext(model), {"steps": 0}, Group(0, 1, torch.device("cpu")))
