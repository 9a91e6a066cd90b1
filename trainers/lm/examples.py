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
    before, after = chat.frame([{"role": "user", "content": "{}"}], "{}", tokenizer)
    for record in records:
        source, target = tokenizer.encode(texts := (record["source"], record["target"]))
        prompt, answer = before + source + after, [*target, tokenizer.eos_id]
        turns = [{"role": "user", "content": texts[0]}]
        columns = {"prompt": prompt, "answer": answer, "scored": [], "conversation": turns}
        yield Example(record["id"], *texts, len(prompt), len(answer), columns)
