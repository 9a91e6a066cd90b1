"""A pre-norm Transformer. Positions are added as sinusoids, and also rotate self-attention's queries and keys."""

import functools

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from trainers.modeling.padding import on_device
from trainers.translation.settings import TranslationSettings
from trainers.translation.stacks import DecoderStack, State, hiding

FEED_FORWARD_WIDTHS = 4
LONGEST_WAVE = 1000.0


@functools.lru_cache(maxsize=32)
def _table(length: int, width: int, device: torch.device) -> Tensor:
    angles = torch.arange(length)[:, None] * LONGEST_WAVE ** -(torch.arange(0, width, 2) / width)
    return on_device(torch.polar(torch.ones_like(angles), angles), device)


def _turns(start: int, count: int, width: int, device: torch.device) -> Tensor:
    """A complex number of length 1 for each position and each pair of units."""
    return _table(1 << (start + count).bit_length(), width, device)[start : start + count]


def _placed(embedded: Tensor, start: int) -> Tensor:
    waves = torch.view_as_real(_turns(start, embedded.shape[1], embedded.shape[2], embedded.device)).flatten(1)
    return embedded + waves.to(embedded.dtype)


def _rotated(vectors: Tensor, start: int) -> Tensor:
    """`vectors` is sequences x tokens x heads x units."""
    pairs = torch.view_as_complex(vectors.float().unflatten(-1, (-1, 2)))
    turns = _turns(start, vectors.shape[1], vectors.shape[-1], vectors.device)
    return torch.view_as_real(pairs * turns[:, None]).flatten(-2).to(vectors.dtype)


def _attended(
    queries: Tensor, keys: Tensor, values: Tensor, padding: Tensor | None, causal: bool = False
) -> Tensor:
    # On CPUs the fused kernel is slower in bf16: 8 times, in its backward pass.
    dtype = torch.float32 if queries.is_cpu else queries.dtype
    padding = None if padding is None else padding.to(dtype)
    read = scaled_dot_product_attention(
        queries.to(dtype), keys.to(dtype), values.to(dtype), padding, is_causal=causal
    )
    return read.transpose(1, 2).to(queries.dtype)


class SelfAttention(nn.Module):
    def __init__(self, settings: TranslationSettings) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(width, width)
        self.queries_and_keys, self.values = nn.Linear(width, 2 * width, bias=False), nn.Linear(width, width)

    def forward(self, states: Tensor, padding: Tensor | None, past: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """With no `padding`, a token sees only those before it. After a `past`, there must be one token."""
        normed, start = self.norm(states), past[0].shape[2] if past else 0
        rotated = _rotated(self.queries_and_keys(normed).unflatten(-1, (2 * self.heads, -1)), start)
        queries, keys = rotated.transpose(1, 2).chunk(2, dim=1)
        values = self.values(normed).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        if past:
            keys, values = torch.cat([past[0], keys], dim=2), torch.cat([past[1], values], dim=2)
        read = _attended(queries, keys, values, padding, causal=padding is None and not past)
        return self.out(read.flatten(2)), [keys, values]


class CrossAttention(nn.Module):
    def __init__(self, settings: TranslationSettings) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.norm, self.queries, self.out = nn.LayerNorm(width), nn.Linear(width, width), nn.Linear(width, width)
        self.keys, self.values = nn.Linear(width, width, bias=False), nn.Linear(width, width)

    def _by_head(self, vectors: Tensor) -> Tensor:
        return torch.unflatten(vectors, -1, (self.heads, -1)).transpose(1, 2)

    def memory(self, encoded: Tensor) -> list[Tensor]:
        return [self._by_head(self.keys(encoded)), self._by_head(self.values(encoded))]

    def forward(self, states: Tensor, keys: Tensor, values: Tensor, padding: Tensor) -> Tensor:
        # The beams of a row ask as its tokens would, so its keys and values are not copied.
        queries = self.queries(self.norm(states)).view(len(keys), -1, states.shape[-1])
        read = _attended(self._by_head(queries), keys, values, padding)
        found: Tensor = self.out(read.reshape(states.shape))
        return found


class Block(nn.Module):
    def __init__(self, settings: TranslationSettings, reads_source: bool) -> None:
        super().__init__()
        width, inner = settings.width, FEED_FORWARD_WIDTHS * settings.width
        self.attention = SelfAttention(settings)
        if reads_source:
            self.source = CrossAttention(settings)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width)
        )
        self.dropout = nn.Dropout(settings.dropout)

    def forward(
        self, states: Tensor, padding: Tensor | None, past: list[Tensor], memory: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        read, past = self.attention(states, padding, past)
        states = states + self.dropout(read)
        if memory:
            states = states + self.dropout(self.source(states, *memory))
        return states + self.dropout(self.feed_forward(states)), past


class TransformerEncoder(nn.Module):
    def __init__(self, settings: TranslationSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Block(settings, False) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:
        states, padding = _placed(embedded, 0), hiding(mask, embedded.dtype)[:, None, None]
        for layer in self.layers:
            states, _ = layer(states, padding, [], [])
        encoded: Tensor = self.norm(states)
        return encoded


class TransformerDecoder(DecoderStack):
    def __init__(self, settings: TranslationSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Block(settings, True) for _ in range(settings.layers))

    def start(self, encoded: Tensor, mask: Tensor) -> State:
        readers = (layer.source for layer in self.layers if isinstance(layer, Block))
        memory = [part for reader in readers for part in reader.memory(encoded)]
        return State([*memory, hiding(mask, encoded.dtype)[:, None, None]], [])

    def forward(self, state: State, embedded: Tensor) -> Tensor:
        states, own = _placed(embedded, state.position), []
        for n, layer in enumerate(self.layers):
            its = slice(2 * n, 2 * n + 2)
            states, past = layer(states, None, state.own[its], [*state.memory[its], state.memory[-1]])
            own += past
        state.own, state.position = own, state.position + embedded.shape[1]
        return states
