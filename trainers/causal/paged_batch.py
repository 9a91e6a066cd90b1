"""A batch with no padding, whose cache holds each token once: a prompt for all its samples, an opening for all
the prompts that begin with it. A sequence joins or leaves, and nothing is copied."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from data_pipeline.core.shards import Indices
from trainers.causal import llama_layers
from trainers.causal.library_cache import model_inputs
from trainers.causal.paged_attention import ATTENTION, Pass, Span, Store
from trainers.decoding.scheduler import Continuation

# The models that tell their attention function all that it needs, windows and soft caps included.
KINDS = (
    *("llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gemma", "gemma2", "gemma3_text"),
    *("gpt2", "gpt_neox", "phi3", "olmo2", "olmo3", "smollm3", "granite"),
)
# Prompts are read in passes of this many tokens, which bounds the activations.
PASS_TOKENS = 1024
# cuDNN's attention builds a plan for each new shape, and every step has one.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

Piece = Sequence[int] | Tensor


class _Slots:
    """Which slots of the cache are in use, and which token of which prompt each holds."""

    def __init__(self, store: Store, most: int) -> None:
        self._store, self._most = store, most
        self._free: list[int] = []
        self._users = np.zeros(0, np.int64)
        self._after: dict[tuple[int, Hashable], int] = {}
        """A tree of the prompts: from a slot, or -1, and the next token to its slot."""
        self._keys: dict[int, tuple[int, Hashable]] = {}

    def take(self, count: int) -> list[int]:
        if (lacking := count - len(self._free)) > 0:
            old = self._store.slots
            self._store.slots = new = max(
                old + lacking, min(2 * old, self._most) if old < self._most else old * 9 // 8
            )
            self._free[:0], self._users = range(new - 1, old - 1, -1), np.pad(self._users, (0, new - old))
        taken = [self._free.pop() for _ in range(count)]
        self._users[taken] = 1
        return taken

    def share(self, known: list[int], tokens: Sequence[Hashable]) -> None:
        """Add to `known` the slots that hold the next of `tokens`, as far as any do."""
        start = len(known)
        for token in tokens[start:]:
            if (slot := self._after.get((known[-1] if known else -1, token))) is None:
                break
            known.append(slot)
        self._users[known[start:]] += 1

    def add(self, known: list[int], tokens: Sequence[Hashable]) -> None:
        """Add to `known` new slots for the rest of `tokens`."""
        for token, slot in zip(tokens[len(known) :], self.take(len(tokens) - len(known)), strict=True):
            self._keys[slot] = key = (known[-1] if known else -1, token)
            self._after[key] = slot
            known.append(slot)

    def release(self, slots: Indices) -> None:
        self._users[slots] -= 1
        for slot in slots[self._users[slots] == 0].tolist():
            self._free.append(slot)
            if key := self._keys.pop(slot, None):
                del self._after[key]


def _shareable(prompt: Piece) -> Sequence[Hashable]:
    """All but the last token, which each sample reads for itself to get its first logits."""
    if isinstance(prompt, Tensor):
        return [row.tobytes() for row in prompt[:-1].float().cpu().numpy()]
    return prompt[:-1]


class PagedBatch:
    can_join = True

    def __init__(self, model: Any, most_tokens: int) -> None:
        self._model, self._store = model, Store()
        self._slots = _Slots(self._store, most_tokens)
        self._held: dict[Continuation, Indices] = {}

    def size(self, sequences: Sequence[Continuation], written: Callable[[Continuation], int]) -> int:
        prompts = {sequence.index: len(sequence.request.prompt) - 1 for sequence in sequences}
        return sum(prompts.values()) + sum(map(written, sequences)) + len(sequences)

    def logits(self, sequences: Sequence[Continuation]) -> Tensor:
        passes = list(_passes(self._seat(sequences)))
        for reading in passes[:-1]:
            self._forward(reading, [])
        writing = []
        for sequence, slot in zip(sequences, self._slots.take(len(sequences)), strict=True):
            self._held[sequence] = slots = np.append(self._held[sequence], slot)
            prompt = sequence.request.prompt
            writing.append((Span(slots, 1, len(prompt) - 1), sequence.tokens[-1:] or prompt[-1:]))
        return self._forward(passes[-1], writing)

    def _seat(self, sequences: Sequence[Continuation]) -> list[tuple[Indices, Piece]]:
        """Give those that join slots for all but their last token. Each piece to read ends its slots."""
        joining: dict[Continuation, list[int]] = {one: [] for one in sequences if one not in self._held}
        prompts = {
            index: _shareable(prompt) for index, prompt in {s.index: s.request.prompt for s in joining}.items()
        }
        # Before others leave, so that a prompt outlasts the sample that read it.
        for sequence, known in joining.items():
            self._slots.share(known, prompts[sequence.index])
        staying = set(sequences)
        for sequence in [one for one in self._held if one not in staying]:
            self._slots.release(self._held.pop(sequence))
        unread: list[tuple[Indices, Piece]] = []
        for sequence, known in joining.items():
            prompt = sequence.request.prompt
            self._slots.share(known, prompts[sequence.index])
            start = len(known)
            self._slots.add(known, prompts[sequence.index])
            self._held[sequence] = slots = np.array(known + self._slots.take(len(sequence.tokens)), np.int64)
            unread.append((slots[: len(prompt)], prompt[start : len(slots)]))
            unread.append((slots, sequence.tokens[:-1]))
        return unread

    def _forward(self, reading: list[tuple[Span, Piece]], writing: list[tuple[Span, Piece]]) -> Tensor:
        inputs = model_inputs(self._model, [piece for _, piece in reading + writing])
        [device] = (tensor.device for tensor in inputs.values())
        paged = Pass(self._store, [span for span, _ in reading], [span for span, _ in writing], device)
        run = llama_layers.last_logits if self._model.config.model_type in llama_layers.KINDS else _last_logits
        with sdpa_kernel(KERNELS):
            return run(self._model, inputs, paged, len(writing) or 1)


def _passes(unread: list[tuple[Indices, Piece]]) -> Iterator[list[tuple[Span, Piece]]]:
    """The last, which may be empty, shares its pass with the step's new tokens."""
    reading: list[tuple[Span, Piece]] = []
    room = PASS_TOKENS
    for slots, piece in unread:
        while len(piece):
            if not room:
                yield reading
                reading, room = [], PASS_TOKENS
            now, piece = piece[:room], piece[room:]
            reading.append((Span(slots[: len(slots) - len(piece)], len(now)), now))
            room -= len(now)
    yield reading


def _last_logits(model: Any, inputs: dict[str, Tensor], paged: Pass, count: int) -> Tensor:
    # The attention is ours for one pass alone: between two steps, the caller may use the model too.
    own, model.config._attn_implementation = model.config._attn_implementation, ATTENTION
    try:
        output = model(
            **inputs, position_ids=paged.positions[None], use_cache=False, logits_to_keep=count, paged=paged
        )
    finally:
        model.config._attn_implementation = own
    return Tensor.float(output.logits[0])
