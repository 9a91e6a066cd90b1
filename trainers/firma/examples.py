"""A pair as one example, which holds both directions, so that no split or sample can part them."""

from collections.abc import Iterator

import pyarrow as pa

from data_pipeline.core.errors import InputError
from data_pipeline.core.example import LOST, Dropped, Example, Record, Row
from data_pipeline.languages.english.statement import parse_english
from data_pipeline.languages.lean.commands import PROSE, split_commands
from data_pipeline.languages.lean.complexity import complexity, level_of
from data_pipeline.languages.lean.statement import parse_lean
from data_pipeline.languages.lean.text import doc_text, read_statement
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.directions import DIRECTIONS, FORMALIZE, INFORMALIZE
from trainers.contract.protocols import ScoredTokens
from trainers.firma.prompts import frames
from trainers.firma.settings import FirmaSettings
from trainers.firma.sides import OPPOSITE, SIDE_TYPE, make_sides

COLUMNS = {
    **dict.fromkeys(DIRECTIONS, SIDE_TYPE),  # the source of each
    **dict.fromkeys(("level", "fits"), pa.int32()),
    **dict.fromkeys(("topic", "header"), pa.large_string()),
}


def pair_examples(
    records: list[Record], tokenizer: Tokenizer, settings: FirmaSettings
) -> Iterator[Example | Dropped]:
    frame = max(frame.size for frame in frames(settings.prompts, (), tokenizer).values())
    for record in records:
        texts = record["source"], record["target"]
        trees = parse_english(texts[0]), parse_lean(texts[1])
        english, lean = sides = make_sides(texts, trees, tokenizer)
        lengths = [len(side["tokens"]) for side in sides]
        fits = frame + sum(lengths) + 1 <= settings.window
        if not fits and record["split"] == "train":
            yield Dropped(record["id"], "too long for model.window")
            continue
        back = tokenizer.decode([side["tokens"] for side in sides])
        damaged = [(text, spelt) for text, spelt in zip(texts, back, strict=True) if text != spelt.lstrip(" ")]
        level = int(record["level"] or level_of(complexity(trees[1]), tuple(settings.thresholds)))  # type: ignore[arg-type]
        notes = {
            f"level_{level}": True,
            "flat_english_tree": trees[0].flat,
            "flat_lean_tree": trees[1].flat,
            "longer_than_window": not fits,
            "source_truncated": max(lengths) > settings.window,
            "damaged_by_tokenizer": bool(damaged),
        }
        lost = {letter for text, spelt in damaged for letter in set(text) - set(spelt) - {" "}}
        columns = {FORMALIZE: english, INFORMALIZE: lean, "level": level, "fits": int(fits)}
        yield Example(
            record["id"],
            *texts,
            lengths[0],
            lengths[1],
            columns | {"topic": record["topic"], "header": record["header"]},
            [note for note, applies in notes.items() if applies] + [LOST + letter for letter in sorted(lost)],
        )


def scored_tokens(row: Row, tokenizer: Tokenizer, settings: FirmaSettings) -> list[ScoredTokens]:
    sequences = []
    for way, (before, after) in frames(settings.prompts, (), tokenizer).items():
        prompt = [*before, *row[way]["tokens"], *after]
        tokens = [*prompt, *row[OPPOSITE[way]]["tokens"], tokenizer.eos_id]
        sequences.append(ScoredTokens(way, tokens, [len(prompt), len(tokens)]))
    return sequences


def typed_example(record: Record, tokenizer: Tokenizer, settings: FirmaSettings) -> Example | Dropped:
    """A statement in either language, brought to the form that training had."""
    text, header = record["source"], record["header"]
    statement = read_statement(text, header)
    looks_formal = (
        statement
        and (statement.declaration.has_body or ":" in statement.declaration.signature)
        and split_commands(text)[0].keyword != PROSE
    )
    direction = record["direction"].strip().casefold() or (INFORMALIZE if looks_formal else FORMALIZE)
    if direction not in DIRECTIONS:
        raise InputError(f"Input {record['id']}: direction={direction} is neither {FORMALIZE} nor {INFORMALIZE}.")
    if direction == FORMALIZE:
        source = doc_text(text).strip()
    elif statement:
        source = statement.text
    else:
        return Dropped(record["id"], "it holds no Lean theorem or definition")
    if not source:
        return Dropped(record["id"], "it is empty")
    [tokens] = tokenizer.encode([source])
    notes = {
        "source_truncated": len(tokens) > settings.window and not settings.endpoint,
        "damaged_by_tokenizer": tokenizer.decode([tokens])[0].lstrip(" ") != source,
    }
    columns = {"direction": direction, "header": header}
    return Example(record["id"], source, "", len(tokens), 0, columns, [note for note in notes if notes[note]])
