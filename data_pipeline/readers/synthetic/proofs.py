"""A synthetic corpus of grounded proofs, for demos and tests. Its mathematics is invented.

Each lemma says that one kind of object has a property. A theorem claims one or two properties, and its proof
cites a lemma for each. Several lemmas give each property, so the statement leaves the citations open: only a
model that reads its references can name them.
"""

import itertools
import random
from collections.abc import Iterator

from data_pipeline.readers.naturalproofs import STEP_SEPARATOR
from data_pipeline.readers.tables import PlacedCells

PROPERTIES = ("bounded", "closed", "compact", "convex", "dense", "finite", "normal", "regular")
LEMMA_WORDS = (
    *("Amber", "Basalt", "Cedar", "Dune", "Ember", "Fjord", "Garnet", "Heather", "Indigo", "Juniper", "Kelp"),
    *("Lagoon", "Marble", "Nectar", "Onyx", "Pebble", "Quartz", "Reed", "Slate", "Tundra", "Umber", "Valley"),
    *("Willow", "Xenon", "Yarrow", "Zephyr", "Aspen", "Birch", "Coral", "Delta", "Elm", "Flint"),
)
OBJECTS = ("set", "space", "group", "ring", "field", "graph", "module", "lattice")
SYMBOLS = "ABCDEFGHKLMNPQRSTUVWXYZ"


def generate_proofs(rows: int, seed: int) -> Iterator[PlacedCells]:
    """`rows` theorems with distinct statements: a tenth for validation, a tenth for testing."""
    rng = random.Random(seed)
    words = rng.sample(LEMMA_WORDS, len(LEMMA_WORDS))
    lemmas = {name: words[index :: len(PROPERTIES)] for index, name in enumerate(PROPERTIES)}
    claims = [*itertools.combinations(PROPERTIES, 1), *itertools.combinations(PROPERTIES, 2)]
    sizes = range(2, 12 + rows // 1000)
    statements = rng.sample(list(itertools.product(claims, OBJECTS, SYMBOLS, sizes)), rows)
    for number, (claim, kind, symbol, size) in enumerate(statements, start=1):
        cited = {f"{rng.choice(lemmas[name])} Lemma": name for name in claim}
        steps = [f"By [[{title}]], ${symbol}$ is {name}." for title, name in cited.items()]
        cells = {
            "id": f"synthetic-{number}",
            "split": {0: "test", 5: "valid"}.get(number % 10, "train"),
            "title": f"On a {kind}",
            "source": f"A {kind} ${symbol}$ of rank ${size}$ is {' and '.join(claim)}.",
            "target": STEP_SEPARATOR.join([*steps, "$\\blacksquare$"]),
            "references": list(cited),
            "reference_texts": [f"Every {kind} is {name}." for name in cited.values()],
        }
        yield f"the synthetic corpus, row {number}", cells
