"""One side of a pair as the model reads it: its tokens, its tree, and where each token stands in that tree."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pyarrow as pa

from data_pipeline.languages.english.statement import parse_english
from data_pipeline.languages.lean.statement import parse_lean
from data_pipeline.languages.trees import Tree
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.directions import FORMALIZE, INFORMALIZE

ROLES = (None, "binder", "hypothesis", "conclusion")
PARSERS = {FORMALIZE: parse_english, INFORMALIZE: parse_lean}
"""For the source of each direction."""
OPPOSITE = {FORMALIZE: INFORMALIZE, INFORMALIZE: FORMALIZE}


class Side(TypedDict):
    tokens: list[int]
    token_node: list[int]
    token_part: list[int]
    label: list[int]
    parent: list[int]
    precedence: list[int]
    associativity: list[int]
    role: list[int]
    """For each part. Part 0 is what lies between the others, such as `theorem thm`."""
    needs: list[list[int]]


_NUMBERS = pa.large_list(pa.int32())
SIDE_TYPE = pa.struct(dict.fromkeys(Side.__annotations__, _NUMBERS) | {"needs": pa.large_list(_NUMBERS)})


def make_sides(
    texts: Sequence[str], trees: Sequence[Tree], tokenizer: Tokenizer, most_tokens: int | None = None
) -> list[Side]:
    return [
        _side(text, tree, tokens[:most_tokens], spans[:most_tokens])
        for text, tree, (tokens, spans) in zip(texts, trees, tokenizer.encode_with_spans(texts), strict=True)
    ]


def read_sources(direction: str, texts: Sequence[str], tokenizer: Tokenizer, most_tokens: int) -> list[Side]:
    return make_sides(texts, list(map(PARSERS[direction], texts)), tokenizer, most_tokens)


def _side(text: str, tree: Tree, tokens: list[int], spans: Sequence[tuple[int, int]]) -> Side:
    node_at, part_at = np.full(len(text) + 1, len(tree.nodes) - 1), np.zeros(len(text) + 1, int)
    for index, node in reversed(list(enumerate(tree.nodes))):  # parents first, so that the innermost wins
        node_at[node.start : node.end] = index
    for index, part in enumerate(tree.parts, start=1):
        part_at[part.start : part.end] = index
    # A token often begins with the space before its symbol.
    anchors = [end - len(text[start:end].lstrip()) if text[start:end].strip() else start for start, end in spans]
    return {
        "tokens": tokens,
        "token_node": node_at[anchors].tolist(),
        "token_part": part_at[anchors].tolist(),
        "label": [node.label for node in tree.nodes],
        "parent": [node.parent for node in tree.nodes],
        "precedence": [node.precedence for node in tree.nodes],
        "associativity": [node.associativity for node in tree.nodes],
        "role": [0, *(ROLES.index(part.role) for part in tree.parts)],
        "needs": [[], *([need + 1 for need in part.needs] for part in tree.parts)],
    }
