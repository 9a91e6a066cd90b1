"""A model under DeepSpeed, with its state reachable by parameter name whatever the ZeRO stage."""

import gc
import importlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import deepspeed
import torch
from deepspeed import utils as zero
from deepspeed.runtime import compiler

from data_pipeline.core.example import Row
from trainers.contract.family import Family
from trainers.contract.phase import Step
from trainers.contract.settings import TrainSettings
from trainers.modeling.hardware import REDUCE_BUCKET, checkpoint_activations, choose_precision, compile_layers
from trainers.modeling.linear import speed_up_linear_layers
from trainers.modeling.process_state import temporarily
from trainers.training.group import Group

MOMENTS = ("exp_avg", "exp_avg_sq")
SCALER_STATE = ("cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis")
FIRST_LOSS_SCALE_POWER = 16
TORCH_LINEAR = torch.nn.functional.linear

# ZeRO imports Muon, which is not used here, and compiling its functions would import all of inductor.
with temporarily(vars(compiler), compile=lambda: compiler.dummy_decorator):
    importlib.import_module("deepspeed.runtime.zero.muon.muon_optimizer")


class _Losses(torch.nn.Module):
    """Makes a family's losses the forward pass, around which DeepSpeed does its work."""

    def __init__(self, model: torch.nn.Module, losses: Callable[..., Mapping[str, torch.Tensor]]) -> None:
        super().__init__()
        self.model, self._losses = model, losses

    def forward(self, batch: Callable[[], tuple[list[Row], Step]]) -> dict[str, torch.Tensor]:
        # Rows come behind a function, or DeepSpeed would walk every token in search of tensors.
        return dict(self._losses(self.model, *batch()))


def deepspeed_config(settings: TrainSettings, precision: str) -> dict[str, Any]:
    sharding: dict[str, Any] = {"stage": settings.zero_stage, "overlap_comm": False}
    sharding["reduce_bucket_size"] = REDUCE_BUCKET
    if settings.offload_optimizer:
        sharding["offload_optimizer"] = {"device": "cpu"}
    return {
        "train_micro_batch_size_per_gpu": 1,
        "managed_gradient_accumulation": False,
        "gradient_clipping": settings.clip_norm or 0.0,
        "zero_optimization": sharding,
        "zero_force_ds_cpu_optimizer": False,  # DeepSpeed's own needs a C++ compiler on every node
        # Left alone, it sums micro-batches and workers in the weights' format. It refuses this key for ZeRO 0.
        "data_types": {"grad_accum_dtype": "fp32"} if settings.zero_stage else {},
        "communication_data_type": "fp32",
        "bf16": {"enabled": precision == "bf16"},
        "fp16": {"enabled": precision == "fp16", "initial_scale_power": FIRST_LOSS_SCALE_POWER},
    }


class Engine:
    def __init__(self, model: torch.nn.Module, family: Family, settings: TrainSettings, group: Group) -> None:
        self.model, self.settings, self._group = model, settings, group
        self.precision = choose_precision(settings.precision, group.device)
        settings.check_precision(self.precision)
        self.parameters: dict[str, Any] = dict(model.named_parameters())
        self.trainable = [name for name, parameter in self.parameters.items() if parameter.requires_grad]
        if settings.activation_checkpointing:
            checkpoint_activations(model)
        if settings.compile:
            compile_layers(model)
        elif settings.zero_stage < 3:
            speed_up_linear_layers(model)
        trainable = [self.parameters[name] for name in self.trainable]
        decayed = {"params": [p for p in trainable if p.ndim > 1], "weight_decay": settings.weight_decay}
        others = {"params": [p for p in trainable if p.ndim <= 1], "weight_decay": 0.0}
        self.adam = torch.optim.AdamW([decayed, others], lr=0.0, fused=True)
        config = deepspeed_config(settings, self.precision)
        self._plain = settings.zero_stage == 0 and self.precision == "fp32"
        if self._plain:
            # In this one mode DeepSpeed clips and does not tell the norm.
            config["gradient_clipping"] = 0.0
            self.adam.register_step_pre_hook(self._clip)
        # Or DeepSpeed probes the compilers for each of its operators, and on CPUs compiles this one.
        with temporarily(vars(deepspeed.ops), __compatible_ops__={"deepspeed_shm_comm": False}):
            self._engine, *_ = deepspeed.initialize(
                model=_Losses(model, family.losses), optimizer=self.adam, config=config
            )
        self._masters = {parameter: parameter for parameter in trainable}
        if settings.zero_stage == 0 and not self._plain:
            wrapper = self._engine.optimizer
            for low, high in zip(wrapper.fp16_groups, wrapper.fp32_groups, strict=True):
                self._masters.update(zip(low, high, strict=True))
            for parameter in trainable:
                parameter.grad_dtype = torch.float32  # so autograd itself sums in fp32

    def _clip(self, *_: Any) -> None:
        self._norm = torch.nn.utils.clip_grad_norm_(self._masters.values(), self.settings.clip_norm or math.inf)

    def losses(self, rows: list[Row], step: Step, training: bool) -> dict[str, torch.Tensor]:
        if self.model.training != training:
            self._engine.train(training)
        with torch.set_grad_enabled(training):
            return dict(self._engine(lambda: (rows, step)))

    def backward(self, loss: torch.Tensor) -> None:
        self._engine.backward(loss)

    def step(self, learning_rate: float) -> float:
        """Update the weights. Returns the gradient's norm, which is infinite if DeepSpeed skipped the update."""
        for group in self.adam.param_groups:
            group["lr"] = learning_rate
        if self.settings.zero_stage == 0:
            for parameter in self._masters:
                if parameter.grad is None:  # DeepSpeed would fill in zeros of the weight's format
                    parameter.grad = torch.zeros_like(parameter, dtype=torch.float32)
        self._engine.step()
        if not self._engine.was_step_applied():
            return math.inf
        return float(self._norm if self._plain else self._engine.get_global_grad_norm())

    @property
    def learning_rate(self) -> float:
        return float(self.adam.param_groups[0]["lr"])

    # Every worker must call the next four methods with the same names in the same order.

    def weight(self, name: str) -> torch.Tensor:
        """A whole parameter, in fp32."""
        parameter = self.parameters[name]
        if not parameter.requires_grad:
            with deepspeed.zero.GatheredParameters([parameter]):
                return torch.Tensor.float(parameter.detach()).clone()
        if self.settings.zero_stage == 0:
            return torch.Tensor.detach(self._masters[parameter])
        return torch.Tensor.detach(zero.safe_get_full_fp32_param(parameter))

    def moment(self, name: str, kind: str) -> torch.Tensor:
        parameter = self.parameters[name]
        if self.settings.zero_stage == 0:
            return torch.Tensor.detach(self.adam.state[self._masters[parameter]][kind])
        return torch.Tensor.detach(zero.safe_get_full_optimizer_state(parameter, kind))

    @torch.no_grad()
    def restore(self, name: str, weight: torch.Tensor, moments: Mapping[str, torch.Tensor]) -> None:
        """Set a trainable parameter's fp32 copy and moments. The model was built with the weight already."""
        parameter = self.parameters[name]
        if self.settings.zero_stage == 0:
            self._masters[parameter].copy_(weight)
            for kind, value in moments.items():
                self.moment(name, kind).copy_(value)
        elif self.settings.zero_stage == 3:
            # The setters for whole tensors fail on any size that the workers do not divide evenly.
            zero.safe_set_local_fp32_param(parameter, self._own_share(weight))
            for kind, value in moments.items():
                zero.safe_set_local_optimizer_state(parameter, self._own_share(value), kind)
        else:
            zero.safe_set_full_fp32_param(parameter, weight)
            for kind, value in moments.items():
                zero.safe_set_full_optimizer_state(parameter, value, kind)

    def _own_share(self, tensor: torch.Tensor) -> torch.Tensor:
        padded = torch.nn.functional.pad(tensor.flatten(), (0, -tensor.numel() % self._group.size))
        return padded.view(self._group.size, -1)[self._group.rank]

    @torch.no_grad()
    def copy_into(self, replica: torch.nn.Module) -> torch.nn.Module:
        """Bring an unsharded copy of the model up to date."""
        parameters = dict(replica.named_parameters())
        for name in self.trainable:
            parameters[name].copy_(self.weight(name))
        for theirs, ours in zip(replica.buffers(), self.model.buffers(), strict=True):
            theirs.copy_(ours)
        return replica

    def link_moments(self) -> None:
        """Call after the first step. ZeRO 1 and 2 link the moments of the first parameter group only."""
        if self.settings.zero_stage in (1, 2):
            self._engine.optimizer._relink_hp_params_optimizer_state()

    def set_adam_steps(self, steps: int) -> None:
        for state in self.adam.state.values():
            state["step"].fill_(steps)

    def loss_scale(self) -> dict[str, float] | None:
        if self.precision != "fp16":
            return None
        return {key: getattr(self._engine.optimizer.loss_scaler, key) for key in SCALER_STATE}

    def set_loss_scale(self, state: Mapping[str, float] | None) -> None:
        if state and self.precision == "fp16":
            for key in SCALER_STATE:
                setattr(self._engine.optimizer.loss_scaler, key, state[key])

    def close(self) -> None:
        """Free the device for the next engine."""
        self._engine.destroy()
        torch.nn.functional.linear = TORCH_LINEAR  # ZeRO 3 replaces it in the whole process, for good
        vars(self).clear()
        gc.collect()
