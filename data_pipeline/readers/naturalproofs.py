"""Theorem and proof pairs from a NaturalProofs document."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from data_pipeline.core.documents import Tree
from data_pipeline.core.errors import InputError
from data_pipeline.readers.tables import PlacedCells

STEP_SEPARATOR = "\n\n"
CATEGORY_KEYS = ("categories", "toplevel_categories", "recursive_categories")


class WholePage(NamedTuple):
    title: str
    categories: list[str]
    statement: str
    proofs: list[str]


def split_steps(proof: str) -> list[str]:
    """What blank lines separate."""
    return [step.strip() for step in re.split(r"\n[^\S\n]*\n", proof) if step.strip()]


def is_naturalproofs(document: Any) -> bool:
    """pandas writes a column named `dataset` as an object too, with no object or list in it."""
    dataset = document.get("dataset") if isinstance(document, dict) else None
    return isinstance(dataset, dict) and (not dataset or any(isinstance(v, list | dict) for v in dataset.values()))


def _join(lines: Any, separator: str) -> str:
    if not isinstance(lines, list):
        raise TypeError("contents must be a list of lines")
    return separator.join(line for line in lines if line.strip())


@contextmanager
def _layout_checked(place: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"{place()}: not in the NaturalProofs layout: the key {error} is missing.") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{place()}: not in the NaturalProofs layout: {error}.") from error


def _pages(document: Tree) -> list[Any]:
    return [page for kind in ("theorems", "definitions", "others") for page in document["dataset"].get(kind, [])]


def read_page_cells(name: str, document: Tree) -> Iterator[PlacedCells]:
    """Each page, with every name by which a proof can cite it. Stacks leaves out the chapter within a chapter."""
    with _layout_checked(lambda: name):
        listed = document.get("splits", {}).get("train", {}).get("ref_ids")
        training = None if listed is None else set(listed)
        for page in _pages(document):
            label = page.get("label", page["title"])
            short = [label.removeprefix(f"{chapter}-") for chapter in page.get("categories", [])]
            cells = {
                "title": page["title"],
                "text": _join(page.get("contents", []), "\n"),
                "aliases": [alias for alias in dict.fromkeys([label, *short]) if alias != page["title"]],
                "in_training": training is None or page["id"] in training,
            }
            yield name, cells


def read_whole_pages(name: str, document: Tree) -> Iterator[WholePage]:
    with _layout_checked(lambda: name):
        for page in _pages(document):
            texts = [_join(part.get("contents", []), "\n") for part in (page, *page.get("proofs", []))]
            categories = [str(category) for key in CATEGORY_KEYS for category in page.get(key) or []]
            yield WholePage(page["title"].strip(), categories, texts[0], texts[1:])


def read_naturalproofs(name: str, document: Tree) -> Iterator[PlacedCells]:
    """A row per example of each split. A cited page that does not exist keeps its title and has no text."""
    place = name
    with _layout_checked(lambda: place):
        pages = _pages(document)
        by_id = {page["id"]: page for page in pages}
        by_title = {page[key]: page for key in ("title", "label") for page in pages if key in page}
        for split, content in document["splits"].items():
            for number, example in enumerate(content["examples"], start=1):
                place = f"{name}, {split} example {number}"
                theorem_id, proof_index = example
                if theorem_id not in by_id or not 0 <= proof_index < len(by_id[theorem_id]["proofs"]):
                    raise InputError(
                        f"{place}: there is no proof {proof_index} of a theorem with id {theorem_id}."
                    )
                theorem = by_id[theorem_id]
                proof = theorem["proofs"][proof_index]
                cited = _cited_pages(proof, by_id, by_title)
                cells = {
                    "id": f"{theorem_id}-{proof_index}",
                    "split": split,
                    "title": theorem["title"],
                    "source": _join(theorem["contents"], "\n") or theorem["title"],
                    "target": _join(proof["contents"], STEP_SEPARATOR),
                    "references": list(cited),
                    "reference_texts": list(cited.values()),
                }
                yield place, cells


def _cited_pages(proof: Tree, by_id: dict[Any, Tree], by_title: dict[str, Tree]) -> dict[str, str]:
    titles, ids = proof["refs"], proof["ref_ids"]
    if len(titles) == len(ids):
        # The id is the surer link: a title may be a redirect.
        pages = [by_id.get(page_id, {"title": title}) for title, page_id in zip(titles, ids, strict=True)]
    else:
        pages = [by_id[page_id] for page_id in ids if page_id in by_id]
        pages += [by_title.get(title, {"title": title}) for title in titles]
    return {page["title"]: _join(page.get("contents", []), "\n") for page in pages}
