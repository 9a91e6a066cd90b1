"""The four losses of section 2.3. A pair becomes sequences of three kinds, which share a forward pass."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.nn import functional

from data_pipeline.core.example import Row
from data_pipeline.core.shards import Indices
from evaluators.directions import DIRECTIONS, FORMALIZE
from trainers.causal.generation import continue_prompts
from trainers.contract.phase import Step
from trainers.decoding.engine import Request, Sampling
from trainers.firma.model import FirmaModel, Task
from trainers.firma.settings import WATCHED, FirmaSettings
from trainers.firma.sides import OPPOSITE, read_sources
from trainers.firma.structure import means
from trainers.modeling.output_layer import OutputLayer
from trainers.modeling.padding import on_device
from trainers.training import batches

# A distribution over tokens is embedded through this many of its likeliest.
LIKELIEST = 16
# A translation is cut at this many times its reference's length, so that one runaway does not hold up a step.
LONGEST_TRANSLATION = 1.5
KINDS = "translation", "round_trip", "validity"

Verdicts = Callable[[Sequence[str], Sequence[str]], list[str]]
"""From statements and their headers to Lean's verdict on each."""


def _sequence(kind: str, task: Task, pair: Row) -> Row:
    tokens = {"source_tokens": len(task.source["tokens"]), "target_tokens": len(task.target)}
    return {"kind": kind, "task": task, "level": pair["level"], "header": pair["header"], **tokens}


def sequences(pairs: list[Row], step: Step, settings: FirmaSettings, verdicts: Verdicts) -> list[Row]:
    """Both translations of each pair, and on a step that decodes, what the model's own translations give."""
    end = step.tokenizer.eos_id
    rows = [
        _sequence("translation", Task(way, pair[way], [*pair[OPPOSITE[way]]["tokens"], end]), pair)
        for pair in pairs
        for way in DIRECTIONS
    ]
    if step.model is not None and step.number and (step.number - 1) % settings.decode_every == 0:
        wanted = [row for row in rows if "round_trip" in step.weights or row["task"].direction == FORMALIZE]
        written = _translate(step.model, [row["task"] for row in wanted], settings.window)
        if "round_trip" in step.weights:
            rows += _round_trips(wanted, written, step, settings.window)
        if "validity" in step.weights:
            rows += _judged(wanted, written, step, verdicts)
    return sorted(rows, key=batches.tokens_of, reverse=True)


def _translate(model: FirmaModel, tasks: Sequence[Task], window: int) -> list[list[int]]:
    limits = [
        min(int(LONGEST_TRANSLATION * len(target)), window - model.frames[direction].size - len(source["tokens"]))
        for direction, source, target in tasks
    ]
    prompts = model.prompts([task._replace(target=()) for task in tasks])
    return continue_prompts(model.language, list(map(Request, prompts, limits)), Sampling(model.stops))


def _round_trips(rows: Sequence[Row], written: Sequence[list[int]], step: Step, window: int) -> list[Row]:
    """From f(x), with the tree of its own text, back to x."""
    trips = []
    for row, text in zip(rows, step.tokenizer.decode(written), strict=True):
        back, target = OPPOSITE[row["task"].direction], [*row["task"].source["tokens"], step.tokenizer.eos_id]
        room = window - step.model.frames[back].size - len(target)
        [source] = read_sources(back, [text], step.tokenizer, max(room, 1))
        if source["tokens"]:
            trips.append(_sequence("round_trip", Task(back, source, target), row))
    return trips


def _judged(rows: Sequence[Row], written: Sequence[list[int]], step: Step, verdicts: Verdicts) -> list[Row]:
    """The Lean that the model wrote, and whether it passed, where the reference does.

    Elsewhere no right answer would pass. A timeout says more about the machine than about the statement.
    """
    formal = [pair for pair in zip(rows, written, strict=True) if pair[0]["task"].direction == FORMALIZE]
    texts = step.tokenizer.decode([tokens for row, own in formal for tokens in (own, row["task"].target)])
    found = verdicts(texts, [row["header"] for row, _ in formal for _ in range(2)])
    return [
        _sequence("validity", row["task"]._replace(target=own), row)
        | {"passed": verdict == "ok", "reference": row["task"].target}
        for (row, own), verdict, of_reference in zip(formal, found[::2], found[1::2], strict=True)
        if of_reference == "ok" and verdict != "timeout"
    ]


def counts(rows: Sequence[Row], step: Step, settings: FirmaSettings) -> dict[str, int]:
    translations, trips, judged = ([row for row in rows if row["kind"] == kind] for kind in KINDS)
    found = {
        "translation": sum(row["target_tokens"] for row in translations),
        "round_trip": len(trips) if settings.round_trip == "distance" else sum(r["target_tokens"] for r in trips),
        "complexity": len(translations),
        "validity": len(judged),
    }
    for level, name in WATCHED.items():
        found[name] = sum(row["target_tokens"] for row in translations if row["level"] == level)
    return {name: found[name] for name in step.weights}


def losses(model: FirmaModel, rows: Sequence[Row], step: Step, settings: FirmaSettings) -> dict[str, Tensor]:
    """Every module runs once for each wanted loss, on nothing if no row is of its kind."""
    # Rows and tokens are chosen on the host, which would have to wait for a GPU to apply a mask.
    lengths, level = (np.array([row[column] for row in rows]) for column in ("target_tokens", "level"))
    translations, trips, judged = (np.array([row["kind"] == kind for row in rows]) for kind in KINDS)
    labels = on_device([token for row in rows for token in row["task"].target], step.device, torch.long)
    by_distance = "round_trip" in step.weights and settings.round_trip == "distance"
    embedded = trips & by_distance | judged

    def of(values: Tensor, chosen: npt.NDArray[np.bool_], sizes: Indices | int = lengths) -> Tensor:
        return values.index_select(0, on_device(np.flatnonzero(chosen.repeat(sizes)), values.device))

    def read(layer: OutputLayer, states: Tensor) -> tuple[Tensor, ...]:
        is_wanted = by_distance or "validity" in step.weights
        likeliest = layer.likeliest(of(states, embedded), LIKELIEST + 1) if is_wanted else ()
        return layer.losses(states, labels), *likeliest

    def expected(chosen: npt.NDArray[np.bool_]) -> Tensor:
        return _expected_embeddings(model, *(of(part, chosen[embedded], lengths[embedded]) for part in likeliest))

    (surprise, *likeliest), levels = model.read_targets([row["task"] for row in rows], read)
    found = {"translation": of(surprise, translations).sum()}
    for number, name in WATCHED.items():
        if name in step.weights:
            found[name] = of(surprise, translations & (level == number)).sum()
    if "complexity" in step.weights:
        assert levels is not None
        each = functional.cross_entropy(levels.float(), on_device(level - 1, levels.device), reduction="none")
        found["complexity"] = of(each, translations, 1).sum()
    if by_distance:
        found["round_trip"] = _distances(model, expected(trips), of(labels, trips), lengths[trips]).sum()
    elif "round_trip" in step.weights:
        found["round_trip"] = of(surprise, trips).sum()
    if "validity" in step.weights:
        found["validity"] = _validity(model, expected(judged), list(itertools.compress(rows, judged)))
    return found


def _expected_embeddings(model: FirmaModel, shares: Tensor, tokens: Tensor) -> Tensor:
    """Each probability counts less the next one's, so that nothing jumps when a token enters the likeliest."""
    return torch.einsum("tk,tkw->tw", shares - shares[:, -1:], model.embed(tokens).detach().float())


def _distances(model: FirmaModel, expected: Tensor, labels: Tensor, lengths: Indices) -> Tensor:
    """‖x - g(f(x))‖² over ‖x‖², between the mean embedding of x's tokens and the mean of those expected."""
    owners = on_device(np.arange(len(lengths)).repeat(lengths), labels.device)
    original = means(model.embed(labels).detach().float(), owners, len(lengths))
    rebuilt = means(expected, owners, len(lengths))
    return (rebuilt - original).square().sum(dim=1) / original.square().sum(dim=1)


def _validity(model: FirmaModel, expected: Tensor, rows: Sequence[Row]) -> Tensor:
    """The head learns Lean's verdicts, and the model raises the head's, by a straight-through estimate."""
    assert model.validity is not None
    texts = [*(row["task"].target for row in rows), *(row["reference"] for row in rows)]
    passed = on_device([*(row["passed"] for row in rows), *[True] * len(rows)], expected.device, torch.float32)
    written = model.embed(on_device(list(itertools.chain(*texts)), expected.device, torch.long)).detach()
    nudge = functional.pad(expected - expected.detach(), (0, 0, 0, len(written) - len(expected)))
    for_head, for_model = model.validity(written + nudge.to(written.dtype), list(map(len, texts)))
    learning = functional.binary_cross_entropy_with_logits(for_head, passed, reduction="sum")
    return learning / 2 - functional.logsigmoid(for_model[: len(rows)]).sum()
