"""An engine's weights and moments by parameter name, whatever the ZeRO stage."""

from collections.abc import Mapping

import deepspeed
import torch
from deepspeed import utils as zero

from trainers.training.engine import Engine

MOMENTS = ("exp_avg", "exp_avg_sq")


class EngineState:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    # Every worker must call the next four methods with the same names in the same order.

    def weight(self, name: str) -> torch.Tensor:
        """A whole parameter, in fp32."""
        parameter = self.engine.parameters[name]
        if not parameter.requires_grad:
            with deepspeed.zero.GatheredParameters([parameter]):
                return torch.Tensor.float(parameter.detach()).clone()
        if self.engine.settings.zero_stage == 0:
            return torch.Tensor.detach(self.engine.masters[parameter])
        return torch.Tensor.detach(zero.safe_get_full_fp32_param(parameter))

    def moment(self, name: str, kind: str) -> torch.Tensor:
        parameter = self.engine.parameters[name]
        if self.engine.settings.zero_stage == 0:
            return torch.Tensor.detach(self.engine.adam.state[self.engine.masters[parameter]][kind])
        return torch.Tensor.detach(zero.safe_get_full_optimizer_state(parameter, kind))

    @torch.no_grad()
    def restore(self, name: str, weight: torch.Tensor, moments: Mapping[str, torch.Tensor]) -> None:
        """Set a trainable parameter's fp32 copy and moments. The model was built with the weight already."""
        parameter = self.engine.parameters[name]
        if self.engine.settings.zero_stage == 0:
            self.engine.masters[parameter].copy_(weight)
            for kind, value in moments.items():
                self.moment(name, kind).copy_(value)
        elif self.engine.settings.zero_stage == 3:
            # The setters for whole tensors fail on any size that the workers do not divide evenly.
            zero.safe_set_local_fp32_param(parameter, self._own_share(weight))
            for kind, value in moments.items():
                zero.safe_set_local_optimizer_state(parameter, self._own_share(value), kind)
        else:
            zero.safe_set_full_fp32_param(parameter, weight)
            for kind, value in moments.items():
                zero.safe_set_full_optimizer_state(parameter, value, kind)

    def _own_share(self, tensor: torch.Tensor) -> torch.Tensor:
        padded = torch.nn.functional.pad(tensor.flatten(), (0, -tensor.numel() % self.engine.group.size))
        return padded.view(self.engine.group.size, -1)[self.engine.group.rank]

    @torch.no_grad()
    def copy_into(self, replica: torch.nn.Module) -> torch.nn.Module:
        """Bring an unsharded copy of the model up to date."""
        parameters = dict(replica.named_parameters())
        for name in self.engine.trainable:
            parameters[name].copy_(self.weight(name))
        for theirs, ours in zip(replica.buffers(), self.engine.model.buffers(), strict=True):
            theirs.copy_(ours)
        return replica

    def link_moments(self) -> None:
        """Call after the first step. ZeRO 1 and 2 link the moments of the first parameter group only."""
        if self.engine.settings.zero_stage in (1, 2):
            self.engine.deepspeed.optimizer._relink_hp_params_optimizer_state()

    def set_adam_steps(self, steps: int) -> None:
        for state in self.engine.adam.state.values():
            state["step"].fill_(steps)
