"""Invented statements in LaTeX and in Mizar's style, for demos that need no download.

The two share variables, numerals and brackets, as the real languages do, and differ in words, symbols and order.
"""

import random
from collections.abc import Iterator

from data_pipeline.readers.tables import PlacedCells

Pair = tuple[str, str]

_LETTERS = {"number": "i j k m n 1 2 3", "point": "p q x y z", "set": "A B C X Y"}
_TERMS = {
    "number": [
        ("{} + {}", "{} + {}", "number number"),
        (r"{} \cdot {}", "{} * {}", "number number"),
        ("| {} |", "card {}", "set"),
    ],
    "point": [("f ( {} )", "f . {}", "point"), ("g ( {} )", "g . {}", "point")],
    "set": [
        (r"{} \cup {}", r"{} \/ {}", "set set"),
        (r"{} \setminus {}", r"{} \ {}", "set set"),
        (r"\{{ {} \}}", "{{ {} }}", "point"),
    ],
}
_CLAIMS = [
    (r"$ {} \leq {} $", "{} <= {}", "number number"),
    (r"$ {} \in {} $", "{} in {}", "point set"),
    (r"$ {} \subseteq {} $", "{} c= {}", "set set"),
    ("$ {} = {} $", "{} = {}", "point point"),
    ("$ {} $ is finite", "{} is finite", "set"),
    ("$ {} $ is odd", "{} is odd", "number"),
]
_STATEMENTS = [
    ("{0} .", "{0} ;"),
    ("Assume that {0} .", "assume {0} ;"),
    ("{0} and {1} .", "{0} & {1} ;"),
    ("If {0} , then {1} .", "{0} implies {1} ;"),
    ("For every set $ {2} $ , {0} .", "for {2} being set holds {0} ;"),
]


def _filled(rng: random.Random, rule: tuple[str, str, str], nested: bool) -> Pair:
    latex, mizar, kinds = rule
    parts = [
        _filled(rng, rng.choice(_TERMS[kind]), True)
        if not nested and rng.random() < 0.5
        else (rng.choice(_LETTERS[kind].split()),) * 2
        for kind in kinds.split()
    ]
    return latex.format(*(part[0] for part in parts)), mizar.format(*(part[1] for part in parts))


def generate_sentences(rows: int, seed: int) -> Iterator[PlacedCells]:
    """So many different pairs."""
    rng, seen = random.Random(seed), set[str]()
    while len(seen) < rows:
        first, second = (_filled(rng, rng.choice(_CLAIMS), False) for _ in range(2))
        name, forms = rng.choice(_LETTERS["set"].split()), rng.choice(_STATEMENTS)
        source, target = (forms[side].format(first[side], second[side], name) for side in (0, 1))
        if target not in seen:
            seen.add(target)
            yield f"synthetic row {len(seen)}", {"source": source, "target": target}
