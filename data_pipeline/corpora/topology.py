"""What counts as topology and lattice theory, on ProofWiki and in the Mizar library."""

import re

from data_pipeline.readers.naturalproofs import WholePage

_CATEGORY = re.compile(r"topolog|order theory|lattice", re.IGNORECASE)
_WORDS = re.compile(r"topolog|lattice|\bordered set|\bposet|\bpreorder|\bmetric space", re.IGNORECASE)
TOPOLOGY_ARTICLES = (
    *("borsuk", "cantor", "compact", "compts", "connsp", "decomp", "frechet", "hausdorf", "isomichi", "kurato"),
    *("metric", "metrizts", "nagata", "pcomps", "pre_topc", "t_0topsp", "t_1topsp", "tbsp", "tex", "tietze"),
    *("tmap", "topdim", "topgen", "topmetr", "tops", "tsep", "tsp", "urysohn"),
)
LATTICE_ARTICLES = (
    *("filter", "heyting", "knaster", "lattice", "lattices", "lopclset", "openlatt", "orders", "tdlat", "waybel"),
    "yellow",
)


def page_is_topology(page: WholePage, by_category: bool) -> bool:
    """A file that names no categories at all is judged by the words of each title and statement."""
    if by_category:
        return any(map(_CATEGORY.search, page.categories))
    return bool(_WORDS.search(page.title) or _WORDS.search(page.statement))


def article_is_topology(file_name: str) -> bool:
    series = file_name.partition(".")[0].rstrip("0123456789").rstrip("_")
    return series in TOPOLOGY_ARTICLES or series in LATTICE_ARTICLES
