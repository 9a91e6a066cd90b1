"""The part of an engine's weights and moments that this worker holds, by parameter name, on any ZeRO stage."""

from collections.abc import Sequence
from typing import Any

import torch
from deepspeed import utils as zero

from trainers.training.checkpoints.reader import Checkpoint, saved_buffers
from trainers.training.checkpoints.shares import BUFFER, WEIGHT, Piece
from trainers.training.engine import Engine

MOMENTS = ("exp_avg", "exp_avg_sq")


def _shape(parameter: Any) -> torch.Size:
    return torch.Size(getattr(parameter, "ds_shape", parameter.shape))


class EngineState:
    """The moments exist once the engine has taken a step."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._stage, self._group = engine, engine.settings.zero_stage, engine.group

    def _beside(self, master: torch.Tensor, kind: str) -> torch.Tensor:
        return torch.Tensor.detach(master if kind == WEIGHT else self.engine.adam.state[master][kind])

    def _partition(self, kind: str, parameter: Any) -> torch.Tensor:
        """Under ZeRO 3, with its padding."""
        if not parameter.requires_grad:
            return torch.Tensor.detach(parameter.ds_tensor)
        if self.engine.settings.offload_optimizer:  # the getters would copy it to the GPU, which it does not fit
            optimizer = self.engine.deepspeed.optimizer
            group, offset, size = optimizer.grad_position[optimizer.get_param_id(parameter)]
            return self._beside(optimizer.fp32_partitioned_groups_flat[group], kind).narrow(0, offset, size)
        if kind == WEIGHT:
            return torch.Tensor.detach(zero.safe_get_local_fp32_param(parameter))
        return torch.Tensor.detach(zero.safe_get_local_optimizer_state(parameter, kind))

    def held(self, kind: str, name: str) -> Piece:
        """A view, which may be empty: of the fp32 master or a moment, or of a frozen weight as it is."""
        parameter = self.engine.parameters[name]
        if self._stage == 3:
            values = self._partition(kind, parameter)
            start = self._group.rank * len(values)
            return Piece(kind, name, start, values[: max(_shape(parameter).numel() - start, 0)])
        if not parameter.requires_grad:
            return Piece(kind, name, 0, parameter.detach().reshape(-1))
        if self._stage == 0:
            return Piece(kind, name, 0, self._beside(self.engine.masters[parameter], kind).view(-1))
        # For ZeRO 1 and 2, DeepSpeed's getters and setters take only whole tensors, and gather them.
        if (mapping := parameter._hp_mapping) is None:
            return Piece(kind, name, 0, torch.empty(0))
        [master], place = (
            self.engine.adam.param_groups[mapping.param_group_index]["params"],
            mapping.hp_fragment_address,
        )
        values = self._beside(master, kind).narrow(0, place.start, place.numel)
        return Piece(kind, name, mapping.lp_fragment_address.start, values)

    def _own(self, kind: str, name: str) -> Piece:
        """As `held`, but a tensor that every worker holds whole is shared out."""
        piece = self.held(kind, name)
        if self._stage == 3 or (self._stage and self.engine.parameters[name].requires_grad):
            return piece
        start, stop = (len(piece.values) * (self._group.rank + n) // self._group.size for n in (0, 1))
        return Piece(kind, name, start, piece.values[start:stop])

    def to_save(self, trained: Sequence[str]) -> tuple[list[Piece], dict[str, list[int]]]:
        """This worker's share of a checkpoint, and the shapes of all the whole tensors."""
        parameters, pieces, shapes = self.engine.parameters, [], {}
        for kind in (WEIGHT, *MOMENTS):
            for name in trained:
                if kind == WEIGHT or parameters[name].requires_grad:
                    pieces.append(piece := self._own(kind, name))
                    shapes[piece.key] = list(_shape(parameters[name]))
        for name, buffer in saved_buffers(self.engine.model).items():
            shapes[f"{BUFFER}/{name}"] = list(buffer.shape)
            if self._group.leads:  # a copy, since a forward pass may change it
                pieces.append(Piece(BUFFER, name, 0, buffer.detach().flatten().clone()))
        # The widest first, so that each is aligned in the file.
        return sorted((p for p in pieces if len(p.values)), key=lambda p: -p.stored_dtype.itemsize), shapes

    def restore(self, checkpoint: Checkpoint, with_moments: bool, was_changed: bool = False) -> None:
        """Set the fp32 masters and the moments. The model was built with the checkpoint's weights already.

        If it `was_changed` since, as by a phase's `begin`, the values that differ from them stay.
        """
        kinds = (WEIGHT, *MOMENTS) if with_moments else (WEIGHT,)
        saved = [(kind, name) for kind in kinds for name in self.engine.trainable if checkpoint.has(kind, name)]
        for kind, name in saved:
            checkpoint.require_shape(kind, name, _shape(self.engine.parameters[name]))
        checkpoint.fill(self.held(kind, name) for kind, name in saved if not (was_changed and kind == WEIGHT))
        for name in (name for kind, name in saved if was_changed and kind == WEIGHT):
            _, _, start, master = self.held(WEIGHT, name)
            exact = checkpoint.read(WEIGHT, name, start, start + len(master)).to(master.device)
            master.copy_(exact.where(exact.to(self.engine.parameters[name].dtype) == master, master))

    def set_adam_steps(self, steps: int) -> None:
        for state in self.engine.adam.state.values():
            state["step"].fill_(steps)

    @torch.no_grad()
    def copy_into(self, replica: torch.nn.Module) -> torch.nn.Module:
        """Bring an unsharded copy of a model under ZeRO 3 up to date. Every worker calls it."""
        parameters = dict(replica.named_parameters())
        for name in self.engine.trainable:
            parameters[name].copy_(zero.safe_get_full_fp32_param(self.engine.parameters[name]))
        for theirs, ours in zip(replica.buffers(), self.engine.model.buffers(), strict=True):
            theirs.copy_(ours)
        return replica
