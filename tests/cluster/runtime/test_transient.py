"""The errors that gloo and Arrow really raise are known to be transient, whatever their text."""

import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from pyarrow import fs

from data_pipeline.core.errors import TransientError, is_transient, marking_transient
from data_pipeline.core.storage import Location


def test_a_collective_that_times_out(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    # If an earlier test has left the session's group open, torch's error log would look this group up in it.
    monkeypatch.setattr(dist, "is_initialized", lambda: False)
    store, patience = dist.HashStore(), timedelta(seconds=20)
    with ThreadPoolExecutor(2) as threads:
        backends = list(threads.map(lambda rank: dist.ProcessGroupGloo(store, rank, 2, patience), range(2)))
    group, kind = dist.ProcessGroup(store, 0, 2), dist.ProcessGroup.BackendType.GLOO
    group._register_backend(torch.device("cpu"), kind, backends[0])
    backends[0].set_timeout(timedelta(seconds=0.1))
    with pytest.raises(TransientError, match="Timed out") as raised, marking_transient():
        dist.all_reduce(torch.ones(1), group=group)
    assert ".cc:" not in str(raised.value)


def test_a_bucket_that_does_not_answer_but_not_a_local_file(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = {"endpoint_override": f"127.0.0.1:{closed.getsockname()[1]}", "scheme": "http", "region": "none"}
        bucket = fs.S3FileSystem(anonymous=True, retry_strategy=fs.AwsStandardS3RetryStrategy(1), **server)
        for file, passes in ((Location(bucket, "bucket/file", "s3://"), True), (Location.of(tmp_path), False)):
            with pytest.raises(OSError) as raised:  # noqa: PT011
                (file / "missing").read_bytes()
            assert is_transient(raised.value) == passes
