"""Large files, which move in several requests."""

import json
import random

import pytest
from pyarrow import fs

from data_pipeline.core import storage
from data_pipeline.core.storage import Location
from tests.support.commands import ROOT
from tests.support.services.hosts import BIN, MAKE_BUCKET, S3_HOST, Network, s3_credentials, s3_server

THERE_AND_BACK = """
import filecmp, json, os, pathlib
from benchmarks.memory import added_by
from data_pipeline.core.storage import Location
ours, copy, remote = pathlib.Path("/tmp/ours"), pathlib.Path("/tmp/copy"), Location.of("s3://bucket/file")
with ours.open("wb") as file:
    file.writelines(os.urandom(1 << 20) for _ in range(600))
remote.exists()
moves = lambda: remote.upload(ours), lambda: remote.download(copy)
peak = max(added_by(move, on_gpu=False)[1] for move in moves)
print(json.dumps([filecmp.cmp(ours, copy, shallow=False), peak >> 20]))
"""


@pytest.mark.parametrize("size", [0, 1, 64, 65, 1000])
def test_a_download_puts_its_ranges_together(tmp_path, monkeypatch, size):
    monkeypatch.setattr(storage, "REQUEST_BYTES", 64)
    remote = Location(fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), "file", "remote://")
    (tmp_path / "file").write_bytes(content := random.Random(size).randbytes(size))
    (copy := tmp_path / "copy").write_bytes(bytes(2000))
    remote.download(copy)
    assert copy.read_bytes() == content


@pytest.mark.acceptance
def test_a_file_goes_to_s3_and_back_without_being_held_in_memory():
    network = Network()
    try:
        host = network.host("store", S3_HOST, s3_credentials(f"http://{S3_HOST}:8333"))
        host.start(*s3_server("/tmp/home", S3_HOST))
        done = host.run(BIN / "python", "-c", MAKE_BUCKET + THERE_AND_BACK, variables={"PYTHONPATH": str(ROOT)})
    finally:
        network.close()
    is_same, mebibytes = json.loads(done.stdout)
    assert is_same
    assert mebibytes < 300
