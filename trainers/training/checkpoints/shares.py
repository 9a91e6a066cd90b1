"""One worker's file of a checkpoint: safetensors, with a range of each flattened tensor and a checksum a block.

The safetensors library writes a file in one call and reads only local ones, so its layout is spelled out here.
"""

import functools
import json
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from data_pipeline.core.storage import REQUEST_BYTES, Location
from trainers.modeling.tensor_files import STORED_DTYPES
from trainers.training.checkpoints.marker import Damaged

BLOCK_BYTES = 1 << 20
"""Each checksum covers this much of one tensor, so a reader fetches little that it does not want."""
LONGEST_HEADER = 100_000_000  # as in safetensors
WEIGHT, BUFFER, CHECKSUMS, METADATA = "weight", "buffer", "checksums", "__metadata__"
LENGTH, CRC = struct.Struct("<Q"), np.dtype("<u4")


class Piece(NamedTuple):
    """`values` are the elements of a flattened tensor from `start` on."""

    kind: str
    name: str
    start: int
    values: torch.Tensor

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def stored_dtype(self) -> torch.dtype:
        return self.values.dtype if self.kind == BUFFER else torch.float32


def share_name(rank: int) -> str:
    return f"rank-{rank:05d}.safetensors"


def _blocks_in(size: int, block_bytes: int) -> int:
    return -(-size // block_bytes)


def header_of(pieces: Sequence[Piece], launch: str) -> bytes:
    """`launch` tells this share from one that a worker of an earlier launch left at the same address."""
    names = {dtype: name for name, dtype in STORED_DTYPES.items()}
    starts = json.dumps({piece.key: piece.start for piece in pieces if piece.start})
    entries: dict[str, object] = {METADATA: {"starts": starts, "block_bytes": str(BLOCK_BYTES), "launch": launch}}
    end = blocks = 0
    for piece in pieces:
        size, dtype = len(piece.values) * piece.stored_dtype.itemsize, names[piece.stored_dtype]
        entries[piece.key] = {"dtype": dtype, "shape": [len(piece.values)], "data_offsets": [end, end + size]}
        end, blocks = end + size, blocks + _blocks_in(size, BLOCK_BYTES)
    size = blocks * CRC.itemsize
    entries[CHECKSUMS] = {"dtype": "U8", "shape": [size], "data_offsets": [end, end + size]}
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return LENGTH.pack(len(text)) + text


def chunks_of(pieces: Iterable[Piece]) -> list[tuple[torch.Tensor, torch.dtype]]:
    """Views of whole blocks, in the file's order, each with the dtype to store."""
    size = _blocks_in(REQUEST_BYTES, BLOCK_BYTES) * BLOCK_BYTES
    return [
        (chunk, piece.stored_dtype)
        for piece in pieces
        for chunk in piece.values.split(size // piece.stored_dtype.itemsize)
    ]


def write_share(file: Path, header: bytes, chunks: Iterable[torch.Tensor]) -> None:
    """Each chunk is on the host, and has left it when the next is asked for."""
    checksums: list[int] = []
    with file.open("wb") as stream:
        stream.write(header)
        for chunk in chunks:
            data = chunk.view(torch.uint8).numpy().data
            checksums += (zlib.crc32(data[at : at + BLOCK_BYTES]) for at in range(0, len(data), BLOCK_BYTES))
            stream.write(data)
        stream.write(np.array(checksums, CRC).tobytes())


@dataclass(frozen=True, slots=True)
class Stored:
    """A piece in a file."""

    dtype: torch.dtype
    shape: list[int]
    start: int
    offset: int
    size: int
    """In bytes, as is `offset`."""
    first_block: int

    @property
    def stop(self) -> int:
        return self.start + self.size // self.dtype.itemsize


class Block(NamedTuple):
    number: int
    offset: int
    size: int
    start: int
    """The position of its first element in the flattened tensor."""


class Share:
    """An open share. Several threads may read it at once. Raises FileNotFoundError or `Damaged`."""

    def __init__(self, location: Location, expected: Mapping[str, int]) -> None:
        self.location, self._expected, self._file = location, expected, location.open()
        self.size: int = self._file.size()
        try:
            self._read_header()
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            self.close()
            raise Damaged(location) from error

    def _read_header(self) -> None:
        length = int.from_bytes(self._file.read_at(LENGTH.size, 0), "little")
        if length > min(LONGEST_HEADER, self.size - LENGTH.size):
            raise ValueError("The header is longer than the file.")
        text = self._file.read_at(length, LENGTH.size)
        self._header_crc = zlib.crc32(text)
        if self._expected.get("header", self._header_crc) != self._header_crc:
            raise ValueError("The header is not the one that was written.")
        entries, data = json.loads(text), LENGTH.size + length
        ends = [entry["data_offsets"][1] for key, entry in entries.items() if key != METADATA]
        if data + max(ends, default=0) != self.size:
            raise ValueError("The file does not end with its last tensor.")
        # Format 1 has no metadata and no checksums of blocks: its tensors are whole.
        metadata, table = entries.pop(METADATA, {}), entries.pop(CHECKSUMS, None)
        self.launch: str | None = metadata.get("launch")
        self._block_bytes = int(metadata.get("block_bytes", BLOCK_BYTES))
        self._table_offset = data + table["data_offsets"][0] if table else None
        self.pieces: dict[str, Stored] = {}
        starts, blocks = json.loads(metadata.get("starts", "{}")), 0
        for key, entry in entries.items():
            (begin, end), dtype = entry["data_offsets"], STORED_DTYPES[entry["dtype"]]
            self.pieces[key] = Stored(dtype, entry["shape"], starts.get(key, 0), data + begin, end - begin, blocks)
            blocks += _blocks_in(end - begin, self._block_bytes)

    def close(self) -> None:
        self._file.close()

    @functools.cached_property
    def _checksums(self) -> "np.ndarray[tuple[int], np.dtype[np.uint32]]":
        table = self._file.read_at(self.size - (self._table_offset or 0), self._table_offset)
        if self._expected.get(CHECKSUMS, found := zlib.crc32(table)) != found:
            raise Damaged(self.location)
        return np.frombuffer(table, CRC)

    def seal(self) -> dict[str, int]:
        """What the marker keeps, through which it vouches for every byte."""
        return {"header": self._header_crc, CHECKSUMS: zlib.crc32(self._checksums.data)}

    def blocks(self, piece: Stored, start: int, stop: int) -> Iterator[Block]:
        """Those that hold any element of the flattened tensor from `start` to `stop`."""
        start, stop, step = max(start, piece.start), min(stop, piece.stop), self._block_bytes
        elements = step // piece.dtype.itemsize
        if start < stop:
            for n in range((start - piece.start) // elements, _blocks_in(stop - piece.start, elements)):
                size = min(step, piece.size - n * step)
                yield Block(piece.first_block + n, piece.offset + n * step, size, piece.start + n * elements)

    def read(self, blocks: Sequence[Block]) -> Iterator[memoryview]:
        """The bytes of each block, checked. They follow each other in the file, and come in one request."""
        first, size = blocks[0].offset, blocks[-1].offset + blocks[-1].size - blocks[0].offset
        if len(data := memoryview(self._file.read_at(size, first))) != size:
            raise Damaged(self.location)
        for block in blocks:
            content = data[block.offset - first :][: block.size]
            if self._table_offset and zlib.crc32(content) != self._checksums[block.number]:
                raise Damaged(self.location)
            yield content

    def check_whole(self) -> None:
        """Format 1 has one checksum, of the whole file."""
        value = 0
        for offset in range(0, self.size, REQUEST_BYTES):
            value = zlib.crc32(self._file.read_at(min(REQUEST_BYTES, self.size - offset), offset), value)
        if value != self._expected["crc32"]:
            raise Damaged(self.location)
