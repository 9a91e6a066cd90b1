"""FIRMA's own layers (section 2.2). They read the source alone, and give a residual for each of its tokens."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.firma.settings import LEVELS, FirmaSettings
from trainers.firma.sides import ROLES, Side
from trainers.modeling.padding import on_device

# Sizes of the tables. They leave room, so that a label can be added without changing a saved model's shape.
LABEL_ROOM, PRECEDENCES, ASSOCIATIVITIES, SIBLINGS = 256, 16, 3, 16


def logic_mask(side: Side) -> npt.NDArray[np.bool_]:
    """M_logic: a token sees its own part and all that this depends on. Part 0 sees all, and none sees it."""
    reach = np.eye(len(side["needs"]), dtype=bool)
    for part, needs in enumerate(side["needs"]):
        reach[part, needs] = True
    for through in range(len(reach)):
        reach[reach[:, through]] |= reach[through]
    reach[0] = True
    return reach[np.ix_(side["token_part"], side["token_part"])]


def _crosses_parts(side: Side) -> list[bool]:
    """For each node, whether the tokens below it lie in more than one part."""
    parts: list[set[int]] = [set() for _ in side["parent"]]
    for node, part in zip(side["token_node"], side["token_part"], strict=True):
        parts[node].add(part)
    for node, parent in enumerate(side["parent"][:-1]):
        parts[parent] |= parts[node]
    return [len(found - {0}) > 1 for found in parts]


class Forest:
    """The trees and tokens of a batch, each end to end in one list."""

    def __init__(self, sides: Sequence[Side], device: torch.device) -> None:
        def tensor(values: Sequence[int]) -> Tensor:
            return on_device(values, device, torch.long)

        self.sides, self.size = sides, sum(len(side["label"]) for side in sides)
        parents: list[int] = []
        token_nodes: list[int] = []
        crossing: list[bool] = []
        for side in sides:
            start = len(parents)
            crossing += _crosses_parts(side)
            token_nodes += [start + node for node in side["token_node"]]
            parents += [self.size if parent < 0 else start + parent for parent in side["parent"]]
        heights, order, children = [0] * (self.size + 1), [], Counter[int]()
        for node, parent in enumerate(parents):
            heights[parent] = max(heights[parent], heights[node] + 1)
            order.append(0 if parent == self.size else min(children[parent], SIBLINGS - 1))
            children[parent] += 1
        self.parent = tensor(parents)
        """A root's is `size`, one past the last node."""
        self.crosses_parts = tensor([*crossing, True]).bool()
        self.token_node, self.order = tensor(token_nodes), tensor(order)
        self.label = tensor([label for side in sides for label in side["label"]])
        self.precedence = tensor([value for side in sides for value in side["precedence"]])
        self.associativity = tensor([value for side in sides for value in side["associativity"]])
        self.role = tensor([side["role"][part] for side in sides for part in side["token_part"]])
        self.by_height = tensor(heights[:-1]).argsort(stable=True).split(np.bincount(heights[:-1]).tolist())
        lengths = np.array([len(side["tokens"]) for side in sides])
        self.longest = int(lengths.max())
        rows, positions = np.nonzero(np.arange(self.longest) < lengths[:, None])
        self.token_row, self.token_position = on_device(rows, device), on_device(positions, device)


def means(values: Tensor, owners: Tensor, count: int) -> Tensor:
    """The mean of each owner's values; zeros for one that has none. Summed in fp32, whatever they are."""
    sums = values.new_zeros(count, values.shape[1], dtype=torch.float32).index_add(0, owners, values.float())
    sizes = owners.new_zeros(count).index_add(0, owners, torch.ones_like(owners))  # `bincount` would wait
    return (sums / sizes.clamp(min=1)[:, None]).to(values.dtype)


def _feed_forward(width: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(width),
        nn.Linear(width, 2 * width),
        nn.GELU(),
        nn.Linear(2 * width, width),
        nn.Dropout(dropout),
    )


class SymbolLayer(nn.Module):
    """Tells each token what kind of symbol it spells, and an operator's precedence and associativity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.label = nn.Embedding(LABEL_ROOM, width)
        self.precedence = nn.Embedding(PRECEDENCES, width)
        self.associativity = nn.Embedding(ASSOCIATIVITIES, width)

    def forward(self, forest: Forest) -> Tensor:
        kinds = self.label(forest.label) + self.precedence(forest.precedence)
        nodes: Tensor = (kinds + self.associativity(forest.associativity)) / 3
        return nodes[forest.token_node]


class TreeLstm(nn.Module):
    """A child-sum TreeLSTM (Tai et al., 2015). One step takes every node of a height, over the whole batch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.label = nn.Embedding(LABEL_ROOM, width)
        self.order = nn.Embedding(SIBLINGS, width)  # a sum of children cannot tell a - b from b - a
        self.from_node = nn.Linear(width, 4 * width)
        self.from_children = nn.Linear(width, 3 * width, bias=False)
        self.from_child = nn.Linear(width, width, bias=False)
        self.to_token = nn.Linear(2 * width, width)

    def node_inputs(self, tokens: Tensor, forest: Forest) -> Tensor:
        own = means(tokens, forest.token_node, forest.size)
        return torch.Tensor.add(own, self.label(forest.label) + self.order(forest.order))

    def node_states(self, inputs: Tensor, forest: Forest) -> Tensor:
        width = inputs.shape[1]
        gates, forget = functional.pad(self.from_node(inputs), (0, 0, 0, 1)).split([3 * width, width], dim=1)
        child_states, child_memories = (inputs.new_zeros(forest.size + 1, width) for _ in range(2))
        states = []
        for nodes in forest.by_height:
            admit, emit, update = (gates[nodes] + self.from_children(child_states[nodes])).chunk(3, dim=1)
            memory = admit.sigmoid() * update.tanh() + child_memories[nodes]
            states.append(state := emit.sigmoid() * memory.tanh())
            parents = forest.parent[nodes]
            kept = (forget[parents] + self.from_child(state)).sigmoid() * memory
            child_states = child_states.index_add(0, parents, state)
            child_memories = child_memories.index_add(0, parents, kept)
        # Workers must reduce the same gradients, though one's trees may have no edge for the forget gate.
        return torch.cat(states)[torch.cat(forest.by_height).argsort()] + 0 * child_memories[-1]

    def forward(self, tokens: Tensor, forest: Forest) -> Tensor:
        """For each token, its own node and the one above; but none that would show it more than M_logic does."""
        states = functional.pad(self.node_states(self.node_inputs(tokens, forest), forest), (0, 0, 0, 1))
        nodes = torch.stack([forest.token_node, forest.parent[forest.token_node]], dim=1)
        shown = ~forest.crosses_parts[nodes] | (forest.role == 0)[:, None]
        mixed: Tensor = self.to_token((states[nodes] * shown[:, :, None]).flatten(1))
        return mixed


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.norm, self.dropout = heads, nn.LayerNorm(width), nn.Dropout(dropout)
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, states: Tensor, allowed: Tensor) -> Tensor:
        query, key, value = (
            self.project(self.norm(states)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, allowed[:, None])
        change: Tensor = self.dropout(self.merge(mixed.transpose(1, 2).flatten(2)))
        return change


class SemanticLayer(nn.Module):
    """A Transformer encoder whose attention is proof-preserving: it follows `logic_mask`."""

    def __init__(self, settings: FirmaSettings) -> None:
        super().__init__()
        width, layers = settings.width, range(settings.layers)
        self.role = nn.Embedding(len(ROLES), width)
        self.attention = nn.ModuleList(_Attention(width, settings.heads, settings.dropout) for _ in layers)
        self.feed_forward = nn.ModuleList(_feed_forward(width, settings.dropout) for _ in layers)

    def forward(self, tokens: Tensor, forest: Forest, masked: bool) -> Tensor:
        rows, longest, width = len(forest.sides), forest.longest, tokens.shape[1]
        allowed = np.tile(np.eye(longest, dtype=bool), (rows, 1, 1))  # padding sees itself, or softmax gives NaN
        for square, side in zip(allowed, forest.sides, strict=True):
            length = len(side["tokens"])
            square[:length, :length] = logic_mask(side) if masked else True
        angles = forest.token_position[:, None] / 10_000 ** torch.linspace(0, 1, width // 2, device=tokens.device)
        places = torch.cat([angles.sin(), angles.cos()], dim=1).to(tokens.dtype)
        states = tokens.new_zeros(rows, longest, width)
        states[forest.token_row, forest.token_position] = tokens + places + self.role(forest.role)
        mask = on_device(allowed, tokens.device)
        for attention, feed_forward in zip(self.attention, self.feed_forward, strict=True):
            states = states + attention(states, mask)
            states = states + feed_forward(states)
        return states[forest.token_row, forest.token_position]


class Router(nn.Module):
    """An expert for each level, mixed by the predicted level of the whole source."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.level = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(LEVELS)))
        self.experts = nn.ModuleList(_feed_forward(width, dropout) for _ in LEVELS)

    def forward(self, tokens: Tensor, forest: Forest) -> tuple[Tensor, Tensor]:
        logits = self.level(means(tokens, forest.token_row, len(forest.sides)))
        outputs = torch.stack([expert(tokens) for expert in self.experts], dim=1)
        return (logits.softmax(dim=1)[forest.token_row, :, None] * outputs).sum(dim=1), logits


class StructureEncoder(nn.Module):
    # ZeRO 3 gathers it whole, since how often its modules run depends on the trees.
    _z3_leaf = True

    def __init__(self, settings: FirmaSettings, model_width: int) -> None:
        super().__init__()
        width, self.parts = settings.width, settings.parts()
        self.enter = nn.Sequential(
            nn.Linear(model_width, width), nn.LayerNorm(width), nn.Dropout(settings.dropout)
        )
        self.symbols = SymbolLayer(width) if "symbols" in self.parts else None
        self.tree = TreeLstm(width) if "tree" in self.parts else None
        self.semantic = SemanticLayer(settings) if "semantic" in self.parts else None
        self.router = Router(width, settings.dropout) if "router" in self.parts else None
        self.leave = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, model_width))
        self.gate = nn.Parameter(torch.zeros(model_width))

    def forward(self, embeddings: Tensor, forest: Forest, without: Collection[str]) -> tuple[Tensor, Tensor]:
        """What is added to each source token's embedding, and the router's logits for each source."""
        states = self.enter(embeddings)
        logits = states.new_zeros(len(forest.sides), len(LEVELS))
        if self.symbols and "symbols" not in without:
            states = states + self.symbols(forest)
        if self.tree and "tree" not in without:
            states = states + self.tree(states, forest)
        if self.semantic and "semantic" not in without:
            states = self.semantic(states, forest, "logic_mask" in self.parts and "logic_mask" not in without)
        if self.router and "router" not in without:
            routed, logits = self.router(states, forest)
            states = states + routed
        return self.gate * self.leave(states), logits
