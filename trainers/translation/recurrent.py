"""A bidirectional LSTM encoder, and an LSTM decoder with scaled Luong attention and input feeding."""

import torch
from torch import Tensor, nn

from trainers.translation.settings import TranslationSettings
from trainers.translation.stacks import DecoderStack, State, hiding


class RecurrentEncoder(nn.Module):
    def __init__(self, settings: TranslationSettings) -> None:
        super().__init__()
        self.forwards, self.backwards = (
            nn.ModuleList(
                nn.LSTM(settings.width, settings.width // 2, batch_first=True) for _ in range(settings.layers)
            )
            for _ in range(2)
        )
        self.dropout, self.norm = nn.Dropout(settings.dropout), nn.LayerNorm(settings.width)

    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:
        # Each sentence is reversed in place, so padding comes last both ways. Packed sequences are slower.
        places = torch.arange(mask.shape[1], device=mask.device)
        mirror = torch.where(mask, mask.sum(dim=1, keepdim=True) - 1 - places, places)[..., None].expand_as(
            embedded
        )
        states = embedded
        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            inputs = self.dropout(states)
            later = backwards(inputs.gather(1, mirror))[0]
            found = torch.cat([forwards(inputs)[0], later.gather(1, mirror[..., : later.shape[-1]])], dim=-1)
            states = found if states is embedded else states + found
        # With its token in each state, copying a name is learnt once, and not for each name anew.
        encoded: Tensor = self.norm(states) + embedded
        return encoded


class RecurrentDecoder(DecoderStack):
    def __init__(self, settings: TranslationSettings) -> None:
        super().__init__()
        width = settings.width
        self.layers = nn.ModuleList(nn.LSTMCell(width * (2 - bool(n)), width) for n in range(settings.layers))
        self.bridge = nn.Linear(width, width * settings.layers)
        self.keys = nn.Linear(width, width, bias=False)
        self.scale = nn.Parameter(torch.ones(1))
        self.combine = nn.Linear(2 * width, width, bias=False)
        self.dropout = nn.Dropout(settings.dropout)

    def start(self, encoded: Tensor, mask: Tensor) -> State:
        """The first state of the encoder has read the whole sentence, backwards."""
        hidden = self.bridge(encoded[:, 0]).tanh().chunk(len(self.layers), dim=-1)
        nothing = torch.zeros_like(hidden[0])
        keys = (self.keys(encoded) * self.scale).transpose(1, 2).contiguous()
        memory = [keys, encoded, hiding(mask, encoded.dtype)[:, None]]
        return State(memory, [nothing, *(part for first in hidden for part in (first, nothing))])

    def forward(self, state: State, embedded: Tensor) -> Tensor:
        (keys, values, hidden_padding), (attended, *cells), outputs = state.memory, state.own, []
        for token in embedded.unbind(dim=1):
            below = torch.cat([token, attended], dim=-1)
            for n, layer in enumerate(self.layers):
                cells[2 * n], cells[2 * n + 1] = layer(self.dropout(below), (cells[2 * n], cells[2 * n + 1]))
                below = below + cells[2 * n] if n else cells[0]
            scores = torch.baddbmm(hidden_padding, below.view(len(keys), -1, below.shape[-1]), keys)
            context = (scores.softmax(dim=-1) @ values).view_as(below)
            attended = self.combine(torch.cat([below, context], dim=-1)).tanh()
            outputs.append(attended)
        state.own = [attended, *cells]
        return torch.stack(outputs, dim=1)
