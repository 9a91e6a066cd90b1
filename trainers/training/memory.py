"""What a worker holds under DeepSpeed, worked out from its model on the meta device."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from transformers.modeling_layers import GradientCheckpointingLayer

from trainers.contract.family import Family
from trainers.contract.protocols import MetaModel
from trainers.contract.settings import TrainSettings
from trainers.modeling.hardware import DTYPES, cast, checkpoint_activations
from trainers.modeling.names import SCRATCH
from trainers.modeling.tracing import activation_bytes
from trainers.training.zero import SUB_GROUP, gathered_elements, overlaps, reduce_bucket

# NF4 with double quantization: 4 bits, a byte for each 64 numbers, and 4 bytes for each 256 of those.
PACKED_BYTES = 1 / 2 + 1 / 64 + 4 / (64 * 256)
# Without ZeRO's buckets, DeepSpeed copies this many gradients at a time to reduce them.
REDUCED_AT_ONCE = 5e8
FP32_BYTES, MOMENT_BYTES = 4, 8
BUCKETS_IN_FLIGHT = {2: 2, 3: 3}
"""By ZeRO stage, when reducing overlaps the backward pass."""
TRACED_DEPTHS = 2, 4
"""A deep stack is traced with so many layers. Each further one adds what one between them does."""


@dataclass(frozen=True)
class Memory:
    """In bytes, for one worker."""

    weights: int
    gradients: int
    optimizer: int
    activations: int | None
    peak: int
    """It is not their sum: activations are gone before the update, which has copies of its own."""
    host: int
    """Main memory beside a GPU: for what is offloaded, or for what is built there before it is sharded."""
    snapshot: int
    """More of that, if it is free, for a checkpoint that is written in the background."""


@dataclass(frozen=True)
class State:
    """The bytes that a worker cannot do without, whatever its rows."""

    weights: float
    gradients: float
    optimizer: float
    offloaded: float

    @property
    def on_device(self) -> float:
        return self.weights + self.gradients + self.optimizer


@contextmanager
def _at_depth(stacks: list[torch.nn.ModuleList], depth: int) -> Iterator[None]:
    left_out = [list(stack)[depth:] for stack in stacks]
    for stack in stacks:
        del stack[depth:]
    try:
        yield
    finally:
        for stack, layers in zip(stacks, left_out, strict=True):
            stack.extend(layers)


class Footprint:
    """`family` has its device and precision. Rows are traced for `share`, a worker's examples in a step."""

    def __init__(self, family: Family, meta: MetaModel, share: int) -> None:
        self.family, self.meta, self._share, self._phases = family, meta, share, family.phases()
        self._on_gpu, self._width = family.device != "cpu", DTYPES[family.precision].itemsize
        self._traced: dict[bool, tuple[float, float]] = {}
        sizes = {name: parameter.numel() for name, parameter in meta.model.named_parameters()}
        unfrozen = {name for name, parameter in meta.model.named_parameters() if parameter.requires_grad}
        by_phase = [set(filter(phase.trainable or unfrozen.__contains__, sizes)) for phase in self._phases]
        trained = [sizes[name] for name in set[str]().union(*by_phase)]
        self.parameters, self.trainable = sum(sizes.values()), sum(trained)
        self._largest, self._largest_trained = max(sizes.values(), default=0), max(trained, default=0)
        self._trained_at_once = max((sum(sizes[name] for name in names) for names in by_phase), default=0)
        self._packed = sum(tensor.numel() for tensor in meta.in_4_bits)
        self.checkpoint_bytes = self.trainable * (FP32_BYTES + MOMENT_BYTES)

    def weight_bytes(self, precision: str) -> float:
        return self._packed * PACKED_BYTES + (self.parameters - self._packed) * DTYPES[precision].itemsize

    def _pass_bytes(self, rows: int) -> float:
        meta, (fewer, more) = self.meta, TRACED_DEPTHS

        def loss() -> torch.Tensor:
            assert meta.loss
            return meta.loss(rows) + (meta.batch_wide(self._share) if meta.batch_wide else 0)

        def with_layers(count: int) -> int:
            with _at_depth(stacks, count):
                return activation_bytes(meta.model, loss, self._on_gpu)

        lists = (part for part in meta.model.modules() if isinstance(part, torch.nn.ModuleList) and len(part))
        stacks = [part for part in lists if isinstance(part[0], GradientCheckpointingLayer)]
        if len(set(map(len, stacks))) != 1 or (depth := len(stacks[0])) <= 2 * (fewer + more):
            return activation_bytes(meta.model, loss, self._on_gpu)
        shallow, deeper = with_layers(fewer), with_layers(more)
        return deeper + (deeper - shallow) * (depth - more) / (more - fewer)

    def _trace(self, recomputing: bool) -> tuple[float, float]:
        """The bytes of one row, and of each further one. The model changes for good, so `False` comes first."""
        if recomputing not in self._traced:
            if recomputing:
                self._trace(False)
                checkpoint_activations(self.meta.model)
            else:
                cast(self.meta.model, torch.device("meta"), self.family.precision).train()
            rows, one = max(self._share * self.meta.rows_per_example, 2), self._pass_bytes(1)
            self._traced[recomputing] = one, (self._pass_bytes(rows) - one) / (rows - 1)
        return self._traced[recomputing]

    def most_rows(self, settings: TrainSettings, workers: int) -> int:
        """Of the longest, in one pass, as far as the batch and the keys allow."""
        rows = math.ceil(settings.batch_size / workers) * self.meta.rows_per_example
        if settings.micro_batch_tokens and (tokens := self.meta.counted_tokens or self.meta.tokens):
            rows = min(rows, max(1, settings.micro_batch_tokens // tokens))
        return min(rows, settings.micro_batch_size or rows)

    def _gradients(self, settings: TrainSettings, own: float) -> tuple[float, float]:
        """The bytes of the sums, which are in fp32, and of what the update adds to them."""
        stage, trained = settings.zero_stage, self._trained_at_once
        narrow = self._width * (self._width < FP32_BYTES)
        whole, share, flattened = (FP32_BYTES * count for count in (trained, own, min(trained, REDUCED_AT_ONCE)))
        if stage == 0:
            return whole, max(flattened, narrow * trained)  # the norm is taken of a rounded copy
        if stage == 1 and self.family.precision == "bf16" and not settings.offload_optimizer:
            return whole + narrow * trained, flattened  # it keeps the last pass's too
        if stage == 1:
            return whole, share
        if stage == 2:
            return share, 0 if narrow else share
        return share, FP32_BYTES * min(own, SUB_GROUP)

    def _own(self, settings: TrainSettings, workers: int) -> float:
        return self._trained_at_once / (workers if settings.zero_stage else 1)

    def state(self, settings: TrainSettings, workers: int) -> State:
        """It needs no trace."""
        stage, own, offloaded = settings.zero_stage, self._own(settings, workers), 0.0
        weights = whole = self.weight_bytes(self.family.precision)
        if stage == 3:
            weights = whole / workers
            if settings.offload_parameters and self._on_gpu:
                weights, offloaded = 0, weights
            weights += whole * any(phase.decodes for phase in self._phases)
        gradients, _ = self._gradients(settings, own)
        in_place = stage == 0 and self._width == FP32_BYTES
        optimizer = own * (MOMENT_BYTES + FP32_BYTES * (not in_place))
        if settings.offload_optimizer and self._on_gpu:
            # Beside the gradient, ZeRO 3 keeps its sums there, and the others the new weights on their way back.
            beside = FP32_BYTES + (FP32_BYTES if stage == 3 else self._width)
            offloaded, optimizer = offloaded + optimizer + beside * own, 0
            gradients *= stage == 1 or (stage == 2 and self._width < FP32_BYTES)  # ZeRO 2 sums those on the GPU
        return State(weights, gradients, optimizer, offloaded)

    def _in_flight(self, settings: TrainSettings, workers: int) -> float:
        """Gradients on their way to the other workers, and under ZeRO 3 the weights that are whole."""
        if not (stage := settings.zero_stage):
            return 0
        widened = self._width + FP32_BYTES * (self._width < FP32_BYTES)  # they are reduced as a copy in fp32
        bucket = min(reduce_bucket(stage, self.parameters), math.inf if self._on_gpu else self._trained_at_once)
        buckets = bucket * (BUCKETS_IN_FLIGHT[stage] if self._on_gpu and overlaps(stage, workers) else 1)
        reducing = max(buckets * widened, self._largest_trained * (widened + FP32_BYTES) * (stage == 3))
        if stage < 3 or (workers == 1 and not settings.offload_parameters):
            return reducing
        gathered = gathered_elements(self.parameters) * 5 // 4  # with what is fetched ahead
        return reducing + min(self.parameters, gathered + self._largest) * self._width

    def of(self, settings: TrainSettings, workers: int, rows: int) -> Memory:
        """With so many of the longest rows in a pass."""
        state, own, activations = self.state(settings, workers), self._own(settings, workers), None
        if self.meta.loss:
            one, each = self._trace(settings.activation_checkpointing)
            activations = round(one + each * (rows - 1))
        is_update_away = settings.offload_optimizer and self._on_gpu
        update = 0 if is_update_away else self._gradients(settings, own)[1]
        peak = state.on_device + max(self._in_flight(settings, workers) + (activations or 0), update)
        # Pretrained weights are read in pieces. An adapter is built whole, as is all of a new model.
        built = self._trained_at_once * (self._trained_at_once < self.parameters / 2)
        if self.family.settings.name == SCRATCH or any(phase.begin for phase in self._phases):
            built, peak = self.parameters, max(peak, self.weight_bytes(self.family.precision))
        host = max(state.offloaded, FP32_BYTES * built, self._width * own * (settings.zero_stage == 3))
        snapshot = self.checkpoint_bytes / workers
        held = round(state.weights), round(state.gradients), round(state.optimizer)
        return Memory(*held, activations, round(peak), round(host * self._on_gpu), round(snapshot * self._on_gpu))
