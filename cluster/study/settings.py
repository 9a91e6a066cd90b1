"""The `study` section of a recipe."""

from dataclasses import dataclass

from data_pipeline import setting
from data_pipeline.core.documents import Tree


@dataclass
class VariantSettings:
    name: str = setting("", "Its row in the table.")
    recipe: str | None = setting(None, "The recipe that it starts from, in place of `study.recipe`.")
    set: Tree = setting({}, "The keys that it changes.")
    published: Tree = setting({}, "Published figures, by metric.")
    published_strata: Tree = setting({}, "The same for each stratum, which is written as `level=1`.")


@dataclass
class PerStratum:
    column: str | None = setting(None, "Also report a seeded sample of each value of this column.")
    size: int = setting(50, "How many rows, or pairs, of each value the sample has.", least=2)


@dataclass
class Published:
    source: str = setting("", "Where the published figures are from.")
    scale: float = setting(1.0, "Each is multiplied by this: 100 for scores from 0 to 1.", above=0)
    note: str | None = setting(None, "What a reader must know to compare them with ours.")


@dataclass
class StudySettings:
    title: str = setting("", "The title of the table; by default the name of `output`.")
    recipe: str | None = setting(None, "The recipe that variants start from; by default the one that is extended.")
    variants: list[VariantSettings] = setting(
        [], "Each has a `name`, and any of `recipe`, `set`, `published` and `published_strata`."
    )
    only: list[str] = setting([], "The variants to run and compare; by default all.")
    seeds: list[int] = setting([0, 1, 2], "Each variant is trained once with each. `seed` is added to them.")
    control: str | None = setting(None, "The variant that the others are tested against; by default all pairs.")
    metrics: list[str] = setting([], "The columns of the table; by default those of `proofmill compare`.")
    split: str | None = setting(None, "The split that is compared; by default `test`, if `eval.splits` has it.")
    by: list[str] | None = setting(None, "The columns that make strata; by default the family's.")
    per_stratum: PerStratum = setting(PerStratum(), "")
    parallel: int | None = setting(
        None, "The most runs at once; by default as many as there is room for.", least=1
    )
    keep_checkpoints: bool = setting(False, "Keep the checkpoints of finished runs.")
    published: Published = setting(Published(), "")
