"""A record as the tokens that the model reads, and those of them that it is scored on."""

from collections.abc import Iterator

import pyarrow as pa

from data_pipeline.core.example import Dropped, Example, Record
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.causal import chat
from trainers.decoding.replies import Message
from trainers.lm.settings import LmSettings

_NUMBERS = pa.large_list(pa.int32())
COLUMNS = {
    "prompt": _NUMBERS,  # what generation is given, and an encoder reads
    "answer": _NUMBERS,  # the last answer, with the token that ends the turn
    "scored": _NUMBERS,  # the start and the end of each stretch of `prompt` that is scored too
    "conversation": pa.large_list(pa.struct(dict.fromkeys(Message.__annotations__, pa.large_string()))),
}


def examples(records: list[Record], tokenizer: Tokenizer, settings: LmSettings) -> Iterator[Example | Dropped]:
    for record in records:
        turns: list[Message] = [{"role": "user", "content": record["source"]}]
        prompt, answer, scored = chat.encode(turns, record["target"], tokenizer)
        columns = {"prompt": prompt, "answer": answer, "scored": scored, "conversation": turns}
        yield Example(record["id"], record["source"], record["target"], len(prompt), len(answer), columns)
