"""Between two rounds: the model's formulas that elaborate are printed as Mizar, and become new training pairs."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from data_pipeline.core.example import Example, Record, Row
from data_pipeline.core.hashing import fingerprint
from data_pipeline.core.shards import Indices, Shards, Worker, sample_positions
from data_pipeline.core.storage import Location
from data_pipeline.languages.tptp.formulas import Malformed
from data_pipeline.languages.tptp.prefix import to_prefix
from data_pipeline.mml.library import Library
from data_pipeline.mml.notations import Notations, read_notations
from data_pipeline.mml.printing import Unprintable, to_mizar
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.checkers.theories import TheorySource
from evaluators.checkers.tptp import judge, parse_any
from trainers.contract.family import Family
from trainers.contract.phase import RoundInputs
from trainers.training.batches import chunks, longest_first
from trainers.translation.settings import LIBRARY, FeedbackSettings, TranslationDecoding

SOURCES_IN_A_SHARD, SEQUENCES_IN_A_BATCH = 256, 256
LENGTH_RATIO = 3.0
FATES = ("syntax_error", "type_error", "timeout", "unprintable", "held_out", "known", "too_long", "added")
"""What becomes of a candidate, in the order in which it is tested."""


class _Decoder:
    def __init__(
        self, family: Family, model: Location, device: str, train: list[Location], decoding: TranslationDecoding
    ) -> None:
        from trainers.training.predictor import Predictor

        self.predictor = Predictor(family, model, device, "fp32", decoding)
        self.examples, self.size = Shards(train), max(1, SEQUENCES_IN_A_BATCH // decoding.beams)

    def __call__(self, task: tuple[Indices, Location]) -> None:
        positions, file = task
        rows = [self.examples.rows(batch) for batch in chunks(positions, self.size)]
        file.write_json_lines(
            {"id": f"{row['id']}/{rank}", "candidate": text}
            for batch in rows
            for row, answer in zip(batch, self.predictor.answer(batch), strict=True)
            for rank, text in enumerate(answer.get("candidates", [answer["prediction"]]), start=1)
        )


@dataclass(frozen=True)
class _Elaborator:
    theory: TheorySource
    notations: Notations

    def worker(self) -> Worker:
        return self

    def __call__(self, task: tuple[Location, Location]) -> None:
        candidates, verdicts = task
        verdicts.write_json_lines(line | self._verdict(line["candidate"]) for line in candidates.read_json_lines())

    def _verdict(self, text: str) -> dict[str, str]:
        formula = parse_any(text, prefix=True)
        verdict = judge(formula, self.theory.load(), closed=True).verdict
        if isinstance(formula, Malformed) or verdict != "ok":
            return {"fate": verdict}
        try:
            # Printed anew, so that a held-out formula is known under any numbering of its variables.
            return {"source": to_mizar(formula, self.notations), "target": to_prefix(formula)}
        except Unprintable:
            return {"fate": "unprintable"}


def _judged(family: Family, inputs: RoundInputs, settings: FeedbackSettings, most_tokens: int) -> list[Location]:
    """Files of candidates with their verdicts. Those that a killed job wrote are kept."""
    lengths = Shards(inputs.train).numbers("source_tokens")
    chosen = sample_positions(len(lengths), settings.sources, inputs.seed)
    parts = chunks(longest_first(chosen, lengths), SOURCES_IN_A_SHARD)
    decoded, judged = (
        [inputs.scratch / f"{kind}-{number:06d}.jsonl" for number in range(len(parts))]
        for kind in ("decoded", "judged")
    )
    beams = settings.beams
    decoding = TranslationDecoding(
        beams=beams, n_best=beams, max_new_tokens=most_tokens + 1, length_ratio=LENGTH_RATIO
    )
    waiting = [task for task in zip(parts, decoded, strict=True) if not task[1].exists()]
    make_worker = functools.partial(_Decoder, family, inputs.model, inputs.device, inputs.train, decoding)
    inputs.model_pool(make_worker, waiting)
    if unjudged := [task for task in zip(decoded, judged, strict=True) if not task[1].exists()]:
        (theory := TheorySource.at(str(settings.library), LIBRARY)).build()
        notations = read_notations(Library(Location.of(str(settings.library)), LIBRARY))
        inputs.cpu_pool(_Elaborator(theory, notations).worker, unjudged)
    return judged


def check_library(address: str) -> None:
    Library(Location.of(address), LIBRARY).digest("vocabularies", "order", "database")


def _texts(files: list[Location]) -> Iterator[tuple[str, str]]:
    return ((row["source"], row["reference"]) for row in Shards(files))


def _canonical(target: str) -> str:
    formula = parse_any(target, prefix=True)
    return target if isinstance(formula, Malformed) else to_prefix(formula)


def new_pairs(family: Family, inputs: RoundInputs) -> tuple[list[Row], dict[str, object]]:
    """The rows to add, and the round's report."""
    settings: FeedbackSettings = family.settings.feedback
    if not settings.add_pairs:
        return [], {"added": 0}
    held_out = {text for source, target in _texts(inputs.held_out) for text in (source, _canonical(target))}
    known = {fingerprint(*pair) for pair in _texts([*inputs.train, *inputs.added])}
    fates: Counter[str] = Counter()
    records: list[Record] = []
    for file in _judged(family, inputs, settings, family.settings.sentence_tokens):
        for line in file.read_json_lines():
            if "fate" in line:
                fates[line["fate"]] += 1
            elif line["source"] in held_out or line["target"] in held_out:
                fates["held_out"] += 1
            elif (key := fingerprint(line["source"], line["target"])) in known:
                fates["known"] += 1
            else:
                known.add(key)
                records.append(line | {"id": f"{inputs.phase}/{line['id']}", "split": "train"})
    made = family.make_examples(records, Tokenizer(inputs.model.fetch()))
    examples = [example for example in made if isinstance(example, Example)]
    rows = [example.row() for example in examples]
    fates.update(too_long=len(records) - len(rows), added=len(rows))
    parsed = (candidates := fates.total()) - fates["syntax_error"]
    elaborated = parsed - fates["type_error"] - fates["timeout"]
    shares = {"parse": 100 * parsed / candidates, "elaborate": 100 * elaborated / candidates}
    unknown = sum("unknown_tokens" in example.notes for example in examples)
    details = {"fates": {fate: fates[fate] for fate in FATES}, "with_unknown_tokens": unknown}
    return rows, {"candidates": candidates, **shares, "added": len(rows), **details}
