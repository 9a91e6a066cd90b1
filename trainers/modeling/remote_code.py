"""Keeping libraries from downloading kernels from the hub, and running their code."""

import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

from data_pipeline.core.errors import InputError


def _refuse(repository: str, *_: Any, **__: Any) -> NoReturn:
    raise InputError(f"model.name: the model needs code from {repository} on the hub, and no remote code is run.")


def forbid_hub_kernels() -> None:
    """In the whole process.

    The switch of transformers stops only the swapping of layers. An `attn_implementation` in config.json, several
    quantizers, RWKV and bitsandbytes call `get_kernel` whatever it says.
    """
    os.environ["USE_HUB_KERNELS"] = "NO"
    with suppress(ImportError):
        import kernels

        kernels.get_kernel = _refuse
    if imported := sys.modules.get("transformers.integrations.hub_kernels"):
        imported.get_kernel_hub = _refuse  # type: ignore[attr-defined]
