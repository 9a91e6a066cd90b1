"""What a worker holds under DeepSpeed, worked out from its model on the meta device."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from trainers.contract.family import Family
from trainers.contract.protocols import MetaModel
from trainers.contract.settings import TrainSettings
from trainers.modeling.hardware import DTYPES, REDUCE_BUCKET, cast, checkpoint_activations
from trainers.modeling.tracing import activation_bytes

# NF4 with double quantization: 4 bits, a byte for each 64 numbers, and 4 bytes for each 256 of those.
PACKED_BYTES = 1 / 2 + 1 / 64 + 4 / (64 * 256)
# ZeRO 3's defaults: the most gathered parameters that it keeps, and the most that it updates at once.
LIVE_PARAMETERS = UPDATED_AT_ONCE = 1e9
# Without ZeRO's buckets, DeepSpeed copies this many gradients at a time to reduce them.
REDUCED_AT_ONCE = 5e8
FP32_BYTES, MOMENT_BYTES = 4, 8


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
    """Main memory beside a GPU: for the model as it is loaded, an offloaded optimizer, and a checkpoint."""


class Footprint:
    """`family` has its device and precision. `share` is a worker's part of the batch, in examples."""

    def __init__(self, family: Family, build: Callable[[], MetaModel], workers: int, share: int) -> None:
        self._family, self._build, self._workers, self._share = family, build, workers, share
        self._on_gpu, self._width = family.device != "cpu", DTYPES[family.precision].itemsize
        self._traced: dict[bool, tuple[int, int]] = {}
        self.meta = build()
        self.rows = share * self.meta.rows_per_example
        parameters = list(self.meta.model.parameters())
        self.parameters = sum(parameter.numel() for parameter in parameters)
        self.trainable = sum(parameter.numel() for parameter in parameters if parameter.requires_grad)
        self.checkpoint_bytes = self.trainable * (FP32_BYTES + MOMENT_BYTES)
        packed = sum(tensor.numel() for tensor in self.meta.in_4_bits)
        self._whole = packed * PACKED_BYTES + (self.parameters - packed) * self._width

    def _trace(self, recomputing: bool) -> tuple[int, int]:
        meta = self._build()
        model = cast(meta.model, torch.device("meta"), self._family.precision).train()
        if recomputing:
            checkpoint_activations(model)

        def of(rows: int) -> int:
            def loss() -> torch.Tensor:
                assert meta.loss
                return meta.loss(rows) + (meta.batch_wide(self._share) if meta.batch_wide else 0)

            return activation_bytes(model, loss, self._on_gpu)

        return of(1), of(self.rows)

    def _activations(self, settings: TrainSettings) -> int | None:
        """In proportion, between those of one row and of all that a worker has."""
        if not self.meta.loss:
            return None
        if (recomputing := settings.activation_checkpointing) not in self._traced:
            self._traced[recomputing] = self._trace(recomputing)
        one, all_rows = self._traced[recomputing]
        rows: float = min(settings.micro_batch_size or self.rows, self.rows)
        if settings.micro_batch_tokens and (tokens := self.meta.counted_tokens or self.meta.tokens):
            rows = min(rows, max(1, settings.micro_batch_tokens / tokens))
        return round(one + (all_rows - one) * (rows - 1) / max(self.rows - 1, 1))

    def _gradients(self, settings: TrainSettings, own: float) -> tuple[float, float]:
        """The bytes of the sums, which are in fp32, and of what the update adds to them."""
        stage, narrow = settings.zero_stage, self._width * (self._width < FP32_BYTES)
        whole, share = FP32_BYTES * self.trainable, FP32_BYTES * own
        flattened = FP32_BYTES * min(self.trainable, REDUCED_AT_ONCE)
        if stage == 0:
            return whole, max(flattened, narrow * self.trainable)  # the norm is taken of a rounded copy
        if stage == 1 and self._family.precision == "bf16" and not settings.offload_optimizer:
            return whole + narrow * self.trainable, flattened  # it keeps the last pass's too
        if stage == 1:
            return whole, share
        if stage == 2:
            return share, 0 if narrow else share
        return share, FP32_BYTES * min(own, UPDATED_AT_ONCE)

    def of(self, settings: TrainSettings) -> Memory:
        stage, width, trainable = settings.zero_stage, self._width, self.trainable
        own = trainable / self._workers if stage else trainable
        in_place = stage == 0 and width == FP32_BYTES
        weights, gathered = self._whole, 0.0
        if stage == 3:
            replica = any(phase.decodes for phase in self._family.phases())
            weights = self._whole / self._workers + self._whole * replica
            gathered = min(self.parameters, LIVE_PARAMETERS) * width * (self._workers > 1)
        gradients, update = self._gradients(settings, own)
        # A bucket of 16-bit gradients is reduced as a copy in fp32.
        bucket = min(REDUCE_BUCKET, math.inf if self._on_gpu else trainable) * bool(stage)
        bucket *= width + FP32_BYTES * (width < FP32_BYTES)
        optimizer = own * (MOMENT_BYTES + FP32_BYTES * (not in_place))
        offloaded = 0.0
        if settings.offload_optimizer and self._on_gpu:
            offloaded, optimizer, update = optimizer + FP32_BYTES * own, 0, 0
            gradients *= stage == 1 or (stage == 2 and width < FP32_BYTES)  # ZeRO 2 sums those on the GPU
        activations = self._activations(settings)
        saving = self.checkpoint_bytes / self._workers
        moments = [
            gradients + bucket + gathered + (activations or 0),
            gradients + update,
            saving * (not self._on_gpu),
        ]
        # The whole model reaches the device before ZeRO 3 shards it.
        peak = max(weights + optimizer + max(moments), self._whole)
        host = max(FP32_BYTES * trainable, offloaded + saving) * self._on_gpu
        held = round(weights), round(gradients), round(optimizer)
        return Memory(*held, activations, round(peak), round(host))
