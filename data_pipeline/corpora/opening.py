"""`data.corpus` as a source: its files are checked and hashed at once, and its rows are built when asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from data_pipeline.core.errors import InputError
from data_pipeline.core.hashing import digest, package_digest
from data_pipeline.core.settings import DataSettings
from data_pipeline.core.shards import Mapper
from data_pipeline.core.storage import Location
from data_pipeline.corpora.building import Build, built_part
from data_pipeline.mml.library import Library
from data_pipeline.readers.sources import Part, Source, existing_file
from data_pipeline.readers.tables import Column, PlacedCells

PROOFWIKI_KEYS = ("proofwiki_path", "aligned_path")


def open_corpus(settings: DataSettings, columns: Mapping[str, Column]) -> Source | None:
    """None if the recipe builds no corpus. A corpus's module is imported only here, so other recipes load fast."""
    name, path = settings.corpus, str(settings.path)
    of_proofwiki = name.startswith("proofwiki-mizar")
    for key in PROOFWIKI_KEYS:
        if bool(getattr(settings, key)) != of_proofwiki:
            problem = "is not set, and it is needed for" if of_proofwiki else "is set, and it has no use in"
            raise InputError(f"data.{key} {problem} data.corpus={name}.")
    if name == "none":
        return None
    if settings.target_path:
        raise InputError(f"data.target_path is set, and it has no use in data.corpus={name}.")
    library = Library(Location.of(path), "data.path=")
    if of_proofwiki:
        return _open_proofwiki_mizar(settings, library, columns)

    def pairs(folder: Location, shards: int) -> list[Part]:
        return [built_part(path, folder, "pairs", shards)]

    if name == "latex-mizar":
        from data_pipeline.corpora import latex_mizar

        source = Source("data.path", path, library.digest("vocabularies", "articles"), [], synthetic=True)
        return _lazily_built(source, name, latex_mizar.ABOUT, partial(latex_mizar.build_pairs, library), pairs)
    from data_pipeline.corpora import mizar_tptp

    content = library.digest("vocabularies", "order", "abstracts", "database", "formulas")
    source = Source("data.path", path, content, [])
    return _lazily_built(source, name, mizar_tptp.ABOUT, partial(mizar_tptp.build_pairs, library), pairs)


def _open_proofwiki_mizar(settings: DataSettings, library: Library, columns: Mapping[str, Column]) -> Source:
    from data_pipeline.corpora.aligned import read_aligned_cells
    from data_pipeline.corpora.proofwiki_mizar import ABOUT, ALIGNED, build_proofwiki_mizar

    path, topology = str(settings.path), settings.corpus.endswith("topology")
    pages, of_pages = existing_file("data.proofwiki_path", str(settings.proofwiki_path))
    table, of_table = existing_file("data.aligned_path", str(settings.aligned_path))
    if not list(read_aligned_cells(table, columns)):
        raise InputError(f"data.aligned_path={table} holds no rows.")
    content = digest(library.digest("vocabularies", "articles", "abstracts"), of_pages, of_table)

    def parts(folder: Location, shards: dict[str, int]) -> list[Part]:
        def aligned(columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
            return ((f"{table}{place}", cells) for place, cells in (folder / ALIGNED).read_json_lines())

        return [
            Part(str(table), aligned),
            built_part(str(pages), folder, "proofwiki", shards["proofwiki"], "train"),
            built_part(path, folder, "mizar", shards["mizar"], "train"),
        ]

    write = partial(build_proofwiki_mizar, library, pages, table, columns, topology)
    source = Source("data.path", path, content, [], held_out_from="valid")
    return _lazily_built(source, settings.corpus, ABOUT, write, parts, settings.columns)


def _lazily_built(
    source: Source,
    name: str,
    about: str,
    write: Callable[[Build], Any],
    parts: Callable[[Location, Any], Sequence[Part]],
    options: Any = None,
) -> Source:
    """`parts` is given what `write` returned. `options` is all that the rows depend on, beside files and code."""

    def build(cache: Location, mapper: Mapper) -> Source:
        folder = cache / "corpora" / digest(name, source.digest, options, package_digest("data_pipeline"))
        if not (marker := folder / "manifest.json").exists():
            shards = write(work := Build(folder, mapper))
            counts = {"read": work.tally.read, "left_out": dict((+work.tally.left_out).most_common())}
            marker.write_json({"shards": shards, "report": {"corpus": name, "about": about, **counts}})
        made = marker.read_json()
        return replace(source, parts=parts(folder, made["shards"]), report=made["report"])

    return replace(source, build=build)
