"""How complex a Lean statement is, from the structure of its tree alone."""

from bisect import bisect_right

from data_pipeline.languages.lean.tokens import QUANTIFIERS
from data_pipeline.languages.trees import LABELS, Tree

THRESHOLDS: tuple[int, int, int] = (2, 5, 10)  # the lowest scores of levels 2, 3 and 4

_QUANTIFIERS = {"forall": "∀", "almost_all": "∀", "exists": "∃", "exists_unique": "∃"}
_CONNECTIVES = ("and", "or", "not", "implies", "iff")
_BIG_OPERATORS = {operator.label for operator in QUANTIFIERS.values()} - _QUANTIFIERS.keys()
_POINTS = {
    **dict.fromkeys((*_CONNECTIVES, "hypothesis", "instance", "lambda", "set_builder", "subtype"), 1),
    **dict.fromkeys(_BIG_OPERATORS, 2),
}
_BINDER_POINTS = {"map": 2, "isomorphism": 2, "sort": 1}  # by the type of what is bound
_TOKENS_PER_POINT = 10


def complexity(tree: Tree) -> int:
    """The sum of the points in docs/statements.md. A flat tree has only its length to go by."""
    if tree.flat:
        return (len(tree.nodes) - 1) // _TOKENS_PER_POINT
    labels = [LABELS[node.label] for node in tree.nodes]
    score = sum(_POINTS.get(label, 0) for label in labels)
    prefixes = [""] * len(labels)  # the quantifiers around each node, outermost first
    for index in reversed(range(len(labels) - 1)):
        parent = tree.nodes[index].parent
        prefixes[index] = prefixes[parent] + _QUANTIFIERS.get(labels[index], "")
        has_universe = (labels[parent], labels[index]) == ("apply", "sort")  # Type u
        owner = tree.nodes[parent].parent if has_universe else parent
        score += _BINDER_POINTS.get(labels[index], 0) if labels[owner] == "binder" else 0
    return score + max(2 * (len(p) + p.count("∀∃") + p.count("∃∀")) for p in set(prefixes))


def level_of(score: int, thresholds: tuple[int, int, int] = THRESHOLDS) -> int:
    return 1 + bisect_right(thresholds, score)
