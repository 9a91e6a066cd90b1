"""A synthetic corpus of Lean and English statements, for demos and tests. They typecheck, and many are false."""

import itertools
import math
import random
from collections.abc import Iterator

from data_pipeline.readers.tables import PlacedCells

TYPES = {"Nat": "natural", "Int": "integer"}
OPERATORS = {"+": "+", "-": "-", "*": "\\cdot"}
RELATIONS = {
    "=": ("=", "equations"),
    "≠": ("\\neq", "equations"),
    "<": ("<", "inequalities"),
    "≤": ("\\le", "inequalities"),
    "∣": ("\\mid", "divisibility"),
}
VARIABLES = ("xy", "nm")
LEVELS = (
    ("({x} : {T}) : {x} {op} {a} {rel} {b}", "For any {T} ${x}$, we have ${x} {op} {a} {rel} {b}$."),
    (
        "({x} : {T}) (h : {a} < {x}) : {x} {op} {b} {rel} {x}",
        "For any {T} ${x}$, if ${a} < {x}$ then ${x} {op} {b} {rel} {x}$.",
    ),
    (
        ": ∀ {x} : {T}, ∃ {y} : {T}, {x} {op} {a} {rel} {y} + {b}",
        "For every {T} ${x}$ some {T} ${y}$ has ${x} {op} {a} {rel} {y} + {b}$.",
    ),
    (
        "(f : {T} → {T}) ({x} : {T}) : f {x} {op} {a} {rel} {b}",
        "For any function $f$ and {T} ${x}$, $f({x}) {op} {a} {rel} {b}$.",
    ),
)
PREDICATE = (
    "(P : {T} → Prop) : P ({a} {op} {b}) → P {a}",
    "For any {T} property $P$, $P({a} {op} {b})$ implies $P({a})$.",
)


def generate_pairs(rows: int, seed: int) -> Iterator[PlacedCells]:
    """`rows` pairs, distinct up to renaming. The levels take turns; a tenth is for validation, one for testing."""
    rng = random.Random(seed)
    each = math.ceil(rows / len(LEVELS))
    shapes = list(itertools.product(TYPES, OPERATORS, RELATIONS))
    numbers = max(10, math.isqrt(each // len(shapes)) + 1)
    draws = [rng.sample(range(len(shapes) * numbers**2), each) for _ in LEVELS]
    for index in range(rows):
        turn, level = divmod(index, len(LEVELS))
        constants, shape = divmod(draws[level][turn], len(shapes))
        kind, operator, relation = shapes[shape]
        (lean, english), (latex, topic) = LEVELS[level], RELATIONS[relation]
        if (level, relation) == (3, "≠"):
            (lean, english), topic = PREDICATE, "logic"
        shared = dict(zip("xyab", (*rng.choice(VARIABLES), *divmod(constants, numbers)), strict=True))
        cells = {
            "id": f"synthetic-{index + 1}",
            "split": {1: "valid", 3: "test"}.get(turn % 10, "train"),
            "source": english.format(T=TYPES[kind], op=OPERATORS[operator], rel=latex, **shared),
            "target": "theorem thm " + lean.format(T=kind, op=operator, rel=relation, **shared),
            "level": level + 1,
            "topic": topic,
        }
        yield f"the synthetic corpus, row {index + 1}", cells
