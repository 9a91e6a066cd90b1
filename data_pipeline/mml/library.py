"""The public files of the Mizar Mathematical Library, as folders or as archives of them."""

import re
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.hashing import digest, file_digest
from data_pipeline.core.storage import Location
from data_pipeline.readers.tables import read_text

Part = Literal["vocabularies", "order", "articles", "abstracts", "database", "formulas"]

PLACES: dict[Part, tuple[str, ...]] = {
    "vocabularies": ("mml.vct",),
    "order": ("mml.lar",),
    "articles": ("mml", "mml_miz.tar.gz"),
    "abstracts": ("abstr", "mml_abstr.tar.gz"),
    "database": ("prel", "mml_prel.tar.gz"),
    "formulas": ("mizar40_formulas.p", "mizar40_formulas.p.gz", "nndata", "nndata.tar.gz"),
}
SUFFIXES: dict[Part, tuple[str, ...]] = {
    "articles": (".miz",),
    "abstracts": (".abs",),
    "database": (".dno", ".dco", ".dcl"),
    "formulas": ("",),
}
BUILT_IN_ARTICLES = ("hidden", "tarski")
"""They come before all those of `mml.lar`."""
# Mizar reads bytes. The few above 127 are in comments, in more than one code page.
ENCODING = "latin-1"


def _files_under(folder: Location) -> Iterator[Location]:
    for child in folder.children():
        yield from _files_under(child) if child.is_folder() else [child]


@dataclass(frozen=True)
class Library:
    root: Location
    option: str = ""
    """How the user named it, as in `data.path=`."""

    def has(self, part: Part) -> bool:
        return any((self.root / name).exists() for name in PLACES[part])

    def _place(self, part: Part) -> Location:
        for name in PLACES[part]:
            if (self.root / name).exists():
                return self.root / name
        problem = f"has no {' or '.join(PLACES[part])}" if self.root.is_folder() else "is no folder"
        raise InputError(f"{self.option}{self.root} {problem}. It must hold the Mizar Mathematical Library.")

    def _loose_files(self, part: Part) -> list[Location]:
        return [file for file in _files_under(self._place(part)) if file.name.lower().endswith(SUFFIXES[part])]

    def digest(self, *parts: Part) -> str:
        """A hash of the bytes of these parts. A missing one is an error."""
        places = [
            self._loose_files(part) if self._place(part).is_folder() else [self._place(part)] for part in parts
        ]
        return digest([[(file.name, file_digest(file)) for file in files] for files in places])

    def text(self, part: Literal["vocabularies", "order"]) -> str:
        return self._place(part).read_bytes().decode(ENCODING)

    def order(self) -> list[str]:
        """The articles, each after those that it builds on."""
        return list(dict.fromkeys([*BUILT_IN_ARTICLES, *self.text("order").lower().split()]))

    def files(self, part: Part) -> Iterator[tuple[str, str]]:
        """The name, in lower case, and the text of each file of a part, in no set order."""
        place = self._place(part)
        if place.is_folder():
            for file in self._loose_files(part):
                yield file.name.lower(), file.read_bytes().decode(ENCODING)
        elif not place.name.endswith(".tar.gz"):
            yield place.name, read_text(place)
        else:
            try:
                with place.open() as stream, tarfile.open(fileobj=stream, mode="r:gz") as archive:
                    for member in filter(tarfile.TarInfo.isfile, archive):
                        name = member.name.rpartition("/")[2].lower()
                        if name.endswith(SUFFIXES[part]) and (content := archive.extractfile(member)):
                            yield name, content.read().decode(ENCODING)
            except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
                raise InputError(f"{place} is cut short or unreadable: {first_line(error)}") from error

    def formulas(self, name: str) -> dict[str, str]:
        """The `fof(...)` line of each formula whose name matches an expression. MPTP writes one a line."""
        line = re.compile(rf"^(?:[C+-] )?(fof\(({name}),.*)", re.MULTILINE)
        return {found[2]: found[1] for _, text in self.files("formulas") for found in line.finditer(text)}
