"""ProofWiki–Mizar: text in each language for training, with nothing in it that gives away an aligned statement."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from data_pipeline.corpora.aligned import Aligned, read_aligned
from data_pipeline.corpora.building import Build, Sentence, Tally, in_file, numbered, read_vocabularies
from data_pipeline.corpora.overlap import Overlap, latex_key, mizar_key, renamed_mizar_key
from data_pipeline.corpora.topology import article_is_topology, page_is_topology
from data_pipeline.languages.english.latex_tokens import tokenize_latex
from data_pipeline.languages.mizar.statements import Statement, statements
from data_pipeline.languages.mizar.tokens import Vocabularies
from data_pipeline.languages.wiki.mentions import page_title
from data_pipeline.languages.wiki.sentences import split_sentences
from data_pipeline.mml.library import Library
from data_pipeline.readers.naturalproofs import WholePage, is_naturalproofs, read_whole_pages
from data_pipeline.readers.tables import Column, read_document

ABOUT = "unaligned sentences of ProofWiki and of the Mizar library for training, and aligned statements held out."
ALIGNED = "aligned.jsonl"
PAGES_IN_A_SHARD = 1024
ON_ALIGNED_PAGE = "ProofWiki sentences on the page of an aligned statement"
REPEATS_ALIGNED = "ProofWiki sentences that repeat an aligned one"
IS_ALIGNED = "Mizar statements that repeat an aligned one"
PROVES_ALIGNED = "Mizar statements in the proofs of those"
_OPENS_A_BLOCK = ("proof", "now", "hereby", "case", "suppose")


class _ProofWikiWriter:
    def __init__(self, aligned: Aligned) -> None:
        self.titles, self.statements = aligned.titles, aligned.latex_statements
        self.held_back = Overlap(aligned.latex_sentences | aligned.latex_statements)

    def __call__(self, named_page: tuple[str, WholePage], tally: Tally) -> Iterator[Sentence]:
        name, page = named_page
        markup: Counter[str] = Counter()
        statement, *proofs = (split_sentences(text, markup) for text in (page.statement, *page.proofs))
        sentences = list(itertools.chain(statement, *proofs))
        tally.read.update({"pages": 1, "sentences": len(sentences)})
        tally.left_out.update({f"ProofWiki's {kind}": count for kind, count in markup.items()})
        parents = itertools.accumulate(page_title(page.title).split("/"), "{}/{}".format)
        if not self.titles.isdisjoint(parents) or "".join(map(latex_key, statement)) in self.statements:
            tally.left_out[ON_ALIGNED_PAGE] += len(sentences)
            return
        for number, sentence in enumerate(sentences, start=1):
            if latex_key(sentence) in self.held_back:
                tally.left_out[REPEATS_ALIGNED] += 1
            else:
                yield f"{name}:{number}", " ".join(tokenize_latex(sentence)), ""


def _end_of_proof(lines: list[list[str]], statement: Statement) -> int:
    """The line of the `end` of the statement's proof, or 0 if it has none."""
    stream = ((number, token) for number in range(statement.line, len(lines) + 1) for token in lines[number - 1])
    depth = 0
    for number, token in itertools.dropwhile(lambda item: item[1] != statement.tokens[0], stream):
        if not depth and token == ";":
            return 0
        depth += token == "proof" or (depth > 0 and token in _OPENS_A_BLOCK)
        if token == "end" and not (depth := depth - 1):
            return number
    return len(lines)


def _mizar_sentences(
    vocabularies: Vocabularies, held_back: Overlap, renamed: set[str], article: tuple[str, str], tally: Tally
) -> Iterator[Sentence]:
    name, text = article
    with in_file(name):
        lexicon = vocabularies.of_article(text)
        found = list(statements(text, lexicon))
    tally.read.update({"articles": 1, "statements": len(found)})
    seen: Counter[str] = Counter()
    lines: list[list[str]] = []
    proof_end = 0
    for statement in found:
        tokens = statement.tokens
        if statement.line <= proof_end:
            tally.left_out[PROVES_ALIGNED] += 1
        elif mizar_key(tokens) in held_back or renamed_mizar_key(tokens, lexicon) in renamed:
            tally.left_out[IS_ALIGNED] += 1
            lines = lines or list(lexicon.lines(text))
            proof_end = _end_of_proof(lines, statement)
        else:
            yield numbered(f"{name}:{statement.line}", seen), "", " ".join(tokens)


def _read_pages(file: Location) -> list[WholePage]:
    document = read_document(file)
    if not is_naturalproofs(document):
        raise InputError(f"data.proofwiki_path={file} is not in the NaturalProofs layout: it has no `dataset`.")
    return list(read_whole_pages(str(file), document))


def build_proofwiki_mizar(
    library: Library,
    proofwiki: Location,
    table: Location,
    columns: Mapping[str, Column],
    topology: bool,
    build: Build,
) -> dict[str, int]:
    """Writes `ALIGNED` too. Returns the number of shards in each language."""
    vocabularies, pages = read_vocabularies(library), _read_pages(proofwiki)
    aligned = read_aligned(table, columns, library, vocabularies)
    (build.folder / ALIGNED).write_json_lines((place.removeprefix(str(table)), row) for place, row in aligned.rows)
    articles = sorted(item for item in library.files("articles") if not topology or article_is_topology(item[0]))
    if topology:
        by_category = any(page.categories for page in pages)
        pages = [page for page in pages if page_is_topology(page, by_category)]
        build.tally.read[f"pages chosen by their {'categories' if by_category else 'words'}"] = len(pages)
    build.tally.read["aligned statements"] = len(aligned.rows)
    seen: Counter[str] = Counter()
    named_pages = [(numbered(page.title, seen), page) for page in pages]
    mizar = partial(_mizar_sentences, vocabularies, Overlap(aligned.mizar), aligned.renamed_mizar)
    return {
        "proofwiki": build.shards("proofwiki", _ProofWikiWriter(aligned), named_pages, PAGES_IN_A_SHARD),
        "mizar": build.shards("mizar", mizar, articles),
    }
