"""The four losses of section 2.3. A pair becomes sequences of three kinds, which share a forward pass."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from data_pipeline.core.example import Row
from evaluators.directions import DIRECTIONS, FORMALIZE
from trainers.causal.forward import token_losses
from trainers.causal.generation import continue_prompts
from trainers.contract.phase import Step
from trainers.decoding.engine import Request, Sampling
from trainers.firma.model import FirmaModel, Task
from trainers.firma.settings import WATCHED, FirmaSettings
from trainers.firma.sides import OPPOSITE, read_sources
from trainers.firma.structure import means
from trainers.training import batches

# A distribution over tokens is embedded through this many of its likeliest.
LIKELIEST = 16
# A translation is cut at this many times its reference's length, so that one runaway does not hold up a step.
LONGEST_TRANSLATION = 1.5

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
    translations, trips, judged = (
        [row for row in rows if row["kind"] == kind] for kind in ("translation", "round_trip", "validity")
    )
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
    logits, levels = model.target_logits([row["task"] for row in rows])
    lengths = torch.tensor([row["target_tokens"] for row in rows], device=step.device)
    labels = torch.tensor([token for row in rows for token in row["task"].target], device=step.device)
    level = torch.tensor([row["level"] for row in rows], device=step.device)
    surprise = token_losses(logits, labels)

    def rows_of(kind: str) -> Tensor:
        return torch.tensor([row["kind"] == kind for row in rows], device=step.device)

    def tokens_of(chosen: Tensor) -> Tensor:
        return chosen.repeat_interleave(lengths)

    translations = rows_of("translation")
    found = {"translation": surprise[tokens_of(translations)].sum()}
    for number, name in WATCHED.items():
        if name in step.weights:
            found[name] = surprise[tokens_of(translations & (level == number))].sum()
    if "complexity" in step.weights:
        assert levels is not None
        each = functional.cross_entropy(levels.float(), level - 1, reduction="none")
        found["complexity"] = each[translations].sum()
    if "round_trip" in step.weights:
        chosen = tokens_of(trips := rows_of("round_trip"))
        found["round_trip"] = (
            _distances(model, logits[chosen], labels[chosen], lengths[trips])
            if settings.round_trip == "distance"
            else surprise[chosen]
        ).sum()
    if "validity" in step.weights:
        judged = [row for row in rows if row["kind"] == "validity"]
        found["validity"] = _validity(model, logits[tokens_of(rows_of("validity"))], judged)
    return found


def _expected_embeddings(model: FirmaModel, logits: Tensor) -> Tensor:
    """Each probability counts less the next one's, so that nothing jumps when a token enters the likeliest."""
    shares, tokens = logits.softmax(1, torch.float32).topk(LIKELIEST + 1)
    return torch.einsum("tk,tkw->tw", shares - shares[:, -1:], model.embed(tokens).detach().float())


def _distances(model: FirmaModel, logits: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
    """‖x - g(f(x))‖² over ‖x‖², between the mean embedding of x's tokens and the mean of those expected."""
    owners = torch.repeat_interleave(lengths)
    original = means(model.embed(labels).detach().float(), owners, len(lengths))
    rebuilt = means(_expected_embeddings(model, logits), owners, len(lengths))
    return (rebuilt - original).square().sum(dim=1) / original.square().sum(dim=1)


def _validity(model: FirmaModel, logits: Tensor, rows: Sequence[Row]) -> Tensor:
    """The head learns Lean's verdicts, and the model raises the head's, by a straight-through estimate."""
    assert model.validity is not None
    texts = [*(row["task"].target for row in rows), *(row["reference"] for row in rows)]
    passed = torch.tensor([*(row["passed"] for row in rows), *[True] * len(rows)], device=logits.device).float()
    tokens = torch.tensor(list(itertools.chain(*texts)), dtype=torch.long, device=logits.device)
    written, expected = model.embed(tokens).detach(), _expected_embeddings(model, logits)
    nudge = functional.pad(expected - expected.detach(), (0, 0, 0, len(written) - len(expected)))
    for_head, for_model = model.validity(written + nudge.to(written.dtype), list(map(len, texts)))
    learning = functional.binary_cross_entropy_with_logits(for_head, passed, reduction="sum")
    return learning / 2 - functional.logsigmoid(for_model[: len(rows)]).sum()
