"""Users' bytes as text. chardet tells UTF-8, UTF-16 and Windows-1252 apart."""

import codecs
import io
import re
from collections.abc import Iterator

from data_pipeline.core.errors import InputError

BLOCK_BYTES = 1 << 16
ENCODINGS = ("ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# Nearly any bytes are valid Windows-1252. These come out as `GÃ¶del` or `Òåîðåìà`, which nobody wrote.
_GARBLED = re.compile(
    rb"[\xc2\xc3\xcc\xce\xcf\xe2][\x80-\xbf]|[\xe1\xef\xf0][\x80-\xbf]{2}|(?:[\xb0-\xff][\xc0-\xff]){2}"
)


def _encoding(sample: bytes) -> str:
    import chardet

    found = chardet.detect(sample, include_encodings=ENCODINGS, compat_names=False)
    return found["encoding"] or "utf-8"


def decoded(stream: io.BufferedIOBase, name: str) -> Iterator[str]:
    """The text, a block at a time. A BOM may be left in it."""
    encoding, decoder, lines = "ascii", codecs.getincrementaldecoder("ascii")(), 0
    while True:
        block = stream.read1(BLOCK_BYTES)
        # ASCII reads the same in UTF-8 and Windows-1252, so the first block with anything else decides.
        if encoding == "ascii" and (not block.isascii() or (not lines and b"\0" in block)):
            block += stream.read1(BLOCK_BYTES)  # a character may lie across the two
            decoder = codecs.getincrementaldecoder(encoding := _encoding(block))()
        try:
            if encoding == "cp1252" and (garbled := _GARBLED.search(block)):
                raise UnicodeDecodeError(encoding, block, *garbled.span(), "garbled")
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line = lines + error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
            raise InputError(
                f"{name} is not UTF-8, UTF-16 or Windows-1252 throughout: see line {line}. "
                "It is damaged or cut short, or has another encoding, or two. Save it as UTF-8."
            ) from error
        yield text
        if not block:
            return
        lines += text.count("\n")
