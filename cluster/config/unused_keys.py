"""Which keys of a recipe change nothing, whatever its family makes of them."""

from collections.abc import Iterator, Mapping

from cluster.config.settings import Recipe
from data_pipeline.core.settings import SYNTHETIC, DataSettings
from data_pipeline.readers.formats import table_format
from evaluators.metrics.registry import METRICS, needing
from evaluators.metrics.specs import plain_names
from trainers.contract.family import Family
from trainers.contract.unused import Rule, table


def _of_sources(data: DataSettings) -> Iterator[Rule]:
    """Until `data.path` is set, any of these keys may yet be of use."""
    is_built = data.corpus != "none"
    named = [
        (None if is_built else data.path, data.target_path),
        (data.valid_path, data.valid_target_path),
        (data.test_path, data.test_target_path),
    ]
    own = [path for path, translations in named if path and not translations]
    tables = [*own, *(extra.path for extra in data.extra_train if not extra.target_path)]
    yield SYNTHETIC not in tables, "data.synthetic_rows", f"no source is `{SYNTHETIC}`"
    is_aligned = data.corpus.startswith("proofwiki-mizar")
    yield not (tables or is_aligned), "data.columns data.split_names", "no source is a table"
    yield (
        all(path == SYNTHETIC or table_format(path) for path in own),
        "data.subset",
        "no source is a hub dataset or its folder",
    )


def unused_by_all(recipe: Recipe, family: Family) -> dict[str, str]:
    """Keys and whole sections, each with the reason."""
    train, scoring, choice = recipe.train, recipe.eval, recipe.retriever
    names = plain_names(scoring.metrics)
    return table(
        *(_of_sources(recipe.data) if recipe.data.path else ()),
        (not family.cites_pages, "data.pages", "this family cites no pages"),
        (choice.run, "retriever.recipe retriever.model retriever.train", "retriever.run takes its place"),
        (train.validate_every, "train.validate_epochs", "train.validate_every takes its place, until it is null"),
        (train.precision != "fp32", "train.tf32", f"it is for fp32, and train.precision is {train.precision}"),
        (
            not (needing("corpus", names) or needing("aliases", names)),
            "eval.corpus",
            "none of eval.metrics is about references",
        ),
        (
            not (needing("theory", names) or scoring.uses_theory()),
            "eval.theory",
            "neither eval.metrics nor the decoding needs a theory",
        ),
        (
            all(name in METRICS and METRICS[name].ranks for name in names),
            "eval.tokenizer",
            "eval.metrics compare whole titles",
        ),
    )


def why_unused(key: str, unused: Mapping[str, str]) -> str | None:
    """The reason that is given for the widest section around the key, or for the key itself."""
    parts = key.split(".")
    return next(filter(None, (unused.get(".".join(parts[: n + 1])) for n in range(len(parts)))), None)
