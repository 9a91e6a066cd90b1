"""Syntax trees of statements, in one form for Lean and for English."""

from dataclasses import dataclass
from typing import Literal

# Models store indices into this, so it only grows at its end, and never past 256.
LABELS: tuple[str, ...] = tuple(
    """
    flat token statement binder hypothesis conclusion instance name variable number string hole sort word
    sentence clause phrase formula code text group apply projection ascription named_argument tuple list set
    set_builder subtype structure index interval bracket abs norm floor ceil inner forall exists exists_unique
    almost_all lambda let if match case tactic sum product integral big_union big_intersection supremum infimum
    limit big_operator iff implies or and not eq ne lt le gt ge member not_member subset strict_subset superset
    divides congruent equivalent relation add subtract multiply divide modulo power negate inverse factorial root
    scale compose union intersection difference complement times direct_sum quotient join meet image preimage map
    isomorphism cons append coercion pipe subscript binomial function ellipsis number_type operator prefix postfix
    """.split()  # noqa: SIM905
)
LABEL_INDEX = {label: index for index, label in enumerate(LABELS)}

Role = Literal["binder", "hypothesis", "conclusion"]


@dataclass(frozen=True)
class Node:
    """A span of characters. It lies within its parent's span, and does not overlap its siblings'."""

    label: int
    start: int
    end: int
    parent: int
    precedence: int  # 1 to 15, higher binds tighter; 0 where the node is no operator
    associativity: int  # 0 none, 1 left, 2 right


@dataclass(frozen=True)
class Part:
    role: Role
    start: int
    end: int
    needs: tuple[int, ...]  # the parts that this one directly depends on; they form no cycle


@dataclass(frozen=True)
class Tree:
    """Children come before their parent, siblings in text order. The root is last and spans the whole text."""

    nodes: tuple[Node, ...]
    parts: tuple[Part, ...]  # disjoint, in text order
    flat: bool
