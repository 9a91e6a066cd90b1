"""Which binder each name of a Lean statement refers to."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from data_pipeline.languages.trees import Branch

BINDERS = ("binder", "hypothesis", "instance")
# How Mathlib names its section variables. π is a constant.
FREE_VARIABLE = re.compile(r"(?!π$)[A-Za-zα-ωΑ-Ωϕϖ𝕜𝕂𝕝𝒜-𝒵ℬℱ][0-9'₀-₉ₐ-ₜᵢ-ᵪⱼ]*")


class Binding(NamedTuple):
    """Where a variable is bound, whatever its name: in how many scopes, and at which place in the innermost."""

    depth: int
    place: int
    binder: Branch


def merged_children(branch: Branch) -> Sequence[Branch]:
    """Its children, with `∀ x, ∀ y,` read as `∀ x y,`."""
    if branch.label not in ("forall", "exists", "lambda") or branch.level != 1:
        return branch.children
    children = list(branch.children)
    while (children[-1].label, children[-1].level) == (branch.label, 1):
        children += children.pop().children
    return children


def resolve(root: Branch, code: str) -> dict[Branch, Binding]:
    """The binding of each leaf that binds a variable, or that uses a bound one (as `h.le` uses `h`)."""
    bindings: dict[Branch, Binding] = {}
    visible: dict[str, list[Binding]] = {}

    def visit(branch: Branch, depth: int, declared: list[Branch]) -> None:
        if not branch.children:
            if branch.label == "variable":
                declared.append(branch)
            elif shadowing := visible.get(code[branch.start : branch.end].partition(".")[0]):
                bindings[branch] = shadowing[-1]
            return
        children = merged_children(branch)
        if branch is not root and not any(child.label in BINDERS for child in children):
            for child in children:
                visit(child, depth, declared)
            return
        if branch.label == "set_builder" and children[0].label not in BINDERS:
            children = [*children[1:], children[0]]  # {f x | x ∈ s}
        names: list[str] = []
        for child in children:
            variables: list[Branch] = []
            visit(child, depth + 1, variables)
            if child.label == "instance" and not variables:
                names.append("")  # it takes a place whether or not it is named
            for variable in variables:
                bindings[variable] = Binding(depth, len(names), child)
                name = code[variable.start : variable.end]
                names.append("" if name == "_" else name)
                if names[-1]:
                    visible.setdefault(name, []).append(bindings[variable])
        for name in filter(None, names):
            visible[name].pop()

    visit(root, 0, [])
    return bindings
