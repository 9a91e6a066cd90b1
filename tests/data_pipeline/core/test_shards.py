import pyarrow as pa
import pytest

from data_pipeline import InputError
from data_pipeline.core.shards import Shards, sample_positions, shard_name, write_shard
from data_pipeline.core.storage import Location


def write(folder, groups):
    files = [Location.of(folder / shard_name(number)) for number in range(len(groups))]
    for file, texts in zip(files, groups, strict=True):
        write_shard(file, pa.record_batch({"text": pa.array(texts(), pa.large_string())}))
    return files


def test_rows_are_found_across_shards_and_are_not_copied_into_memory(tmp_path):
    files = write(tmp_path, [lambda: ["a", "b" * 100_000], list, lambda: ["c"]])
    before = pa.total_allocated_bytes()
    shards = Shards(files)
    assert pa.total_allocated_bytes() - before < 10_000
    assert shards.rows([2, 0]) == [{"text": "c", "position": 2}, {"text": "a", "position": 0}]


def test_a_larger_sample_holds_a_smaller_one():
    assert set(sample_positions(100, 10, 3)) < set(sample_positions(100, 20, 3))
    assert sample_positions(5, 10, 3).tolist() == sample_positions(5, None, 0).tolist() == [0, 1, 2, 3, 4]


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    file = Location.of(tmp_path / "a")
    file.write_text("whole")

    def fail():
        with file.writing() as draft:
            draft.write_text("half")
            raise OSError

    with pytest.raises(OSError, match=r"^$"):
        fail()
    assert [(child.name, child.read_text()) for child in tmp_path.iterdir()] == [("a", "whole")]


@pytest.mark.slow
def test_more_than_2_gib_of_text(tmp_path):
    files = write(tmp_path, [lambda n=n: [chr(65 + n) * (1 << 20)] * 64 for n in range(33)])
    shards = Shards(files)
    assert [row["text"] for row in shards.rows([0, len(shards) - 1])] == ["A" * (1 << 20), "a" * (1 << 20)]
    for file in files:
        file.remove()


def test_an_address_keeps_its_options_and_refuses_a_secret(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    options = "?region=local&endpoint_override=127.0.0.1:9&scheme=http"
    assert str(Location.of(f"s3://bucket/runs/a/{options}").parent / "b") == f"s3://bucket/runs/b{options}"
    with pytest.raises(InputError, match=r"^An address must not hold a secret"):
        Location.of("s3://key:secret@bucket/a")
