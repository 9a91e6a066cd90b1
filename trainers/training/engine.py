"""A model under DeepSpeed."""

import gc
import importlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import deepspeed
import torch
from deepspeed.runtime import compiler
from deepspeed.runtime.zero.parameter_offload import FWD_MODULE_STACK

from data_pipeline.core.example import Row
from trainers.contract.family import Family
from trainers.contract.phase import Step
from trainers.contract.settings import TrainSettings
from trainers.modeling.hardware import checkpoint_activations, choose_precision, compile_layers
from trainers.modeling.linear import speed_up_linear_layers
from trainers.modeling.process_state import temporarily
from trainers.training.group import Group
from trainers.training.zero import deepspeed_config, place_weights

SCALER_STATE = ("cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis")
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


class Engine:
    def __init__(self, model: torch.nn.Module, family: Family, settings: TrainSettings, group: Group) -> None:
        self.model, self.settings, self.group = model, settings, group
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
        config = deepspeed_config(settings, self.precision, group.size, sum(map(torch.numel, model.parameters())))
        self._plain = settings.zero_stage == 0 and self.precision == "fp32"
        if self._plain:
            # In this one mode DeepSpeed clips and does not tell the norm.
            config["gradient_clipping"] = 0.0
            self.adam.register_step_pre_hook(self._clip)
        # Or DeepSpeed probes the compilers for each of its operators, and on CPUs compiles this one.
        with temporarily(vars(deepspeed.ops), __compatible_ops__={"deepspeed_shm_comm": False}):
            place_weights(model, config, self.precision, group)
            self.deepspeed, *_ = deepspeed.initialize(
                model=_Losses(model, family.losses), optimizer=self.adam, config=config
            )
        self.masters = {parameter: parameter for parameter in trainable}
        if settings.zero_stage == 0 and not self._plain:
            wrapper = self.deepspeed.optimizer
            for low, high in zip(wrapper.fp16_groups, wrapper.fp32_groups, strict=True):
                self.masters.update(zip(low, high, strict=True))
            for parameter in trainable:
                parameter.grad_dtype = torch.float32  # so autograd itself sums in fp32

    def _clip(self, *_: Any) -> None:
        self._norm = torch.nn.utils.clip_grad_norm_(self.masters.values(), self.settings.clip_norm or math.inf)

    def losses(self, rows: list[Row], step: Step, training: bool) -> dict[str, torch.Tensor]:
        if self.model.training != training:
            self.deepspeed.train(training)
        with torch.set_grad_enabled(training):
            return dict(self.deepspeed(lambda: (rows, step)))

    def backward(self, loss: torch.Tensor) -> None:
        self.deepspeed.backward(loss)

    def step(self, learning_rate: float) -> torch.Tensor:
        """Update the weights. Returns the gradient's norm, on the device: infinite if the update was skipped."""
        for group in self.adam.param_groups:
            group["lr"] = learning_rate
        if self.settings.zero_stage == 0:
            for parameter in self.masters:
                if parameter.grad is None:  # DeepSpeed would fill in zeros of the weight's format
                    parameter.grad = torch.zeros_like(parameter, dtype=torch.float32)
        self.deepspeed.step()
        norm = self._norm if self._plain else self.deepspeed.get_global_grad_norm()
        norm = norm if self.deepspeed.was_step_applied() else math.inf
        if isinstance(norm, torch.Tensor) and norm.device == self.group.device:
            return norm.reshape(())
        return torch.full((), float(norm), dtype=torch.float64, device=self.group.device)  # a copy would wait

    @property
    def learning_rate(self) -> float:
        return float(self.adam.param_groups[0]["lr"])

    def loss_scale(self) -> dict[str, float] | None:
        if self.precision != "fp16":
            return None
        return {key: getattr(self.deepspeed.optimizer.loss_scaler, key) for key in SCALER_STATE}

    def set_loss_scale(self, state: Mapping[str, float] | None) -> None:
        if state and self.precision == "fp16":
            for key in SCALER_STATE:
                setattr(self.deepspeed.optimizer.loss_scaler, key, state[key])

    def close(self) -> None:
        """Free the device for the next engine."""
        self.deepspeed.destroy()
        torch.nn.functional.linear = TORCH_LINEAR  # ZeRO 3 replaces it in the whole process, for good
        FWD_MODULE_STACK.clear()  # recomputed layers stay on it, and would keep the weights alive
        vars(self).clear()
        gc.collect()
