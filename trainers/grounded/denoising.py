"""Intermediate denoising: the six tasks of the paper's appendix B.1, one drawn for each sequence at each step."""

from collections.abc import Iterator, Sequence

import numpy as np

from data_pipeline.core.example import Example, Row
from data_pipeline.languages.wiki.mentions import cited_titles, find_mentions
from data_pipeline.readers.pages import Page
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.grounded.settings import GroundedSettings

MASKED_SHARE = 0.15

Pair = tuple[list[int], list[int]]
"""What the encoder reads, and what the decoder should write."""


def page_rows(pages: Sequence[Page], tokenizer: Tokenizer) -> Iterator[Row]:
    """Rows for the pages that have no training row: definitions, mostly."""
    bare = [page for page in pages if not page.proved]
    texts = ["\n".join(filter(None, (page.title, page.text))) for page in bare]
    for page, text, ids in zip(bare, texts, tokenizer.encode(texts), strict=True):
        columns = {"passages": [], "labels": [], "title": page.title, "given": []}
        yield Example(page.title, text, "", len(ids), 0, columns).row()


def noised(row: Row, rng: np.random.Generator, tokenizer: Tokenizer, settings: GroundedSettings) -> Row:
    room = max(settings.passage_tokens, settings.target_tokens) - len(tokenizer.prefix) - len(tokenizer.suffix)
    pairs = tasks(row, rng, tokenizer, room)
    task = list(pairs)[rng.integers(len(pairs))]
    source, target = pairs[task]
    passage = tokenizer.prefix + source[:room] + tokenizer.suffix
    labels = [*target, tokenizer.eos_id][: settings.target_tokens]
    made = {"passages": [passage], "labels": labels, "source_tokens": len(passage), "target_tokens": len(labels)}
    return row | made | {"task": task}


def tasks(row: Row, rng: np.random.Generator, tokenizer: Tokenizer, room: int) -> dict[str, Pair]:
    """Every task that the row allows. A cue tells the model which it is asked for."""

    def encode(text: str) -> list[int]:
        return tokenizer.encode([text])[0]

    title, proof = row["title"], row["reference"]
    contents = row["source"].removeprefix(title).removeprefix("\n")
    labelled = (("Title", title), ("Contents", contents), ("Proof", proof))
    whole = " ".join(f"{label}: {text}" for label, text in labelled if text)
    tokens = encode(whole)
    found = {"language modelling": (list[int](), tokens)}
    cue = encode("Fill in the tokens. ")
    visible = tokens[: max(1, room - len(cue))]
    hidden = set(rng.permutation(len(visible))[: max(1, round(MASKED_SHARE * len(visible)))].tolist())
    pieces = [([token], index in hidden) for index, token in enumerate(visible)]
    found["masked language modelling"] = _masked(cue, pieces, tokenizer.mask, room)
    if titles := cited_titles(proof):
        cited = " ".join(f"[[{title}]]" for title in titles)
        found["reference generation"] = (
            encode(f"List the references. Title: {title} Contents: {contents}"),
            encode(cited),
        )
    if title and contents:
        found["predict contents"] = encode(f"Write the contents. Title: {title}"), encode(contents)
        found["predict title"] = encode(f"Write the title. Contents: {contents}"), encode(title)
    # The space before a mention goes with it, as it does when the whole text is tokenized.
    cuts = [cut for m in find_mentions(whole) for cut in (m.start - whole.endswith(" ", 0, m.start), m.end)]
    spans = tokenizer.encode([whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)])
    pieces = [(span, bool(index % 2)) for index, span in enumerate(spans)]
    found["reference infilling"] = _masked(encode("Fill in the references. "), pieces, tokenizer.mask, room)
    return {task: pair for task, pair in found.items() if pair[1]}


def _masked(cue: list[int], pieces: list[tuple[list[int], bool]], mask: list[int], room: int) -> Pair:
    """The text with a mask for each hidden piece; and those pieces, each after a mask, as far as there is room."""
    source, target = list(cue), []
    for piece, hidden in pieces:
        source += mask if hidden else piece
        if len(source) > room:
            break
        if hidden:
            target += mask + piece
    return source, target
