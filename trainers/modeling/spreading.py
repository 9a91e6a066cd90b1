"""A model on several GPUs of one process, for generating.

The first GPU runs the model and holds its cache. The others hold large matrices of its layers: the input of such a
matrix goes to it, and the product comes back. So no engine or family needs to know where a weight is.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

HOME_SHARE = 0.6
"""The first GPU takes this much of another's share of the weights, which leaves it room for the cache."""
AWAY = "holds_weights_elsewhere"


def _has_parts(module: torch.nn.Module) -> bool:
    """Whether a module inside it has tensors."""
    return any([*part.parameters(), *part.buffers()] for part in module.children())


def _matrices(model: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Module]]:
    """The projections and experts of repeated layers."""
    from transformers.pytorch_utils import Conv1D

    repeated = {
        part for layers in model.modules() if isinstance(layers, torch.nn.ModuleList) for part in layers.modules()
    }
    for name, module in model.named_modules():
        is_matrix = isinstance(module, torch.nn.Linear | Conv1D) or name.endswith(".experts")
        if module in repeated and is_matrix and not _has_parts(module):
            yield name, module


def device_map(model: torch.nn.Module, devices: Sequence[str], at_home: Collection[str] = ()) -> dict[str, str]:
    """For `from_pretrained`, from a model on the meta device. Layers whose names end in `at_home` stay there."""
    home, *others = devices
    owners = (name for name, module in model.named_modules() if module._parameters or module._buffers)
    places = {name: home for name in owners if not _has_parts(model.get_submodule(name))}
    tensors = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
    places |= {name: home for name, _ in tensors if name.rpartition(".")[0] not in places}
    share = sum(weight.numel() for weight in model.parameters()) / (len(others) + HOME_SHARE)
    moved = 0
    for name, module in _matrices(model):
        size = sum(weight.numel() for weight in module.parameters())
        if (number := int((moved + size / 2) // share)) < len(others) and not name.endswith(tuple(at_home)):
            places[name], moved = others[number], moved + size
    return places


def connect(model: torch.nn.Module, places: Mapping[str, str], home: str) -> None:
    """Let a model that was loaded by that `device_map` be used as if all of it were at `home`."""
    from accelerate.hooks import remove_hook_from_submodules

    remove_hook_from_submodules(model)
    vars(model).pop("hf_device_map", None)
    for name, module in _matrices(model):
        if (place := places.get(name, home)) != home:
            module.register_forward_pre_hook(lambda _, *inputs, to=place: _moved(inputs, to), with_kwargs=True)
            module.register_forward_hook(lambda _, __, output: _moved(output, home))
            setattr(module, AWAY, True)


def _moved(values: Any, device: str) -> Any:
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), values)


def bring_home(model: torch.nn.Module, home: torch.device) -> torch.nn.Module:
    """`model.to(home)`, apart from the matrices that `connect` found elsewhere."""
    for module in model.modules():
        if not getattr(module, AWAY, False):
            module._apply(lambda tensor: tensor.to(home), recurse=False)
    return model
