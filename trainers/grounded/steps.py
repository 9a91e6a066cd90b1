"""The blank line between two steps of a proof, as tokens."""

from pathlib import Path

from data_pipeline.readers.naturalproofs import STEP_SEPARATOR, split_steps
from data_pipeline.tokenization.tokenizer import Tokenizer, add_token

_TWO_STEPS = f"a{STEP_SEPARATOR}b"


def teach_separator(folder: Path) -> None:
    """T5 reads all white space as one space, and could never end a step. Such a tokenizer gains a token."""
    tokenizer = Tokenizer(folder)
    if len(split_steps(tokenizer.decode(tokenizer.encode([_TWO_STEPS]))[0])) != 2:
        add_token(folder, STEP_SEPARATOR)


def separator_tokens(tokenizer: Tokenizer) -> list[int]:
    """As they stand between two steps. At the end of a text, BPE would join them into one that no proof has."""
    [ids] = tokenizer.encode([_TWO_STEPS])
    return [token for token in ids if b"\n" in tokenizer.pieces[token]]
