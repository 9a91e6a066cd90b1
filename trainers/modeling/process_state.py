"""Settings that libraries keep for the whole process. It may be the user's own, so each is put back after use."""

import os
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn

from data_pipeline.core.errors import InputError


@contextmanager
def temporarily(names: MutableMapping[str, Any], **values: Any) -> Iterator[None]:
    """Set entries of a mapping, such as `os.environ` or a module's `vars`."""
    earlier = {name: names[name] for name in values if name in names}
    names.update(values)
    try:
        yield
    finally:
        for name in values.keys() - earlier.keys():
            names.pop(name, None)
        names.update(earlier)


def _refuse(repository: str, *_: Any, **__: Any) -> NoReturn:
    raise InputError(f"model.name: the model needs code from {repository} on the hub, and no remote code is run.")


@contextmanager
def no_hub_kernels() -> Iterator[None]:
    """Keeps libraries from downloading kernels from the hub, and running their code.

    The switch of transformers stops only the swapping of layers. An `attn_implementation` in config.json, several
    quantizers, RWKV and bitsandbytes call `get_kernel` whatever it says.
    """
    with ExitStack() as stack:
        stack.enter_context(temporarily(os.environ, USE_HUB_KERNELS="NO"))
        with suppress(ImportError):
            import kernels

            def pass_on() -> None:
                """transformers keeps a reference of its own, from whenever it was first imported."""
                if imported := sys.modules.get("transformers.integrations.hub_kernels"):
                    vars(imported)["get_kernel_hub"] = kernels.get_kernel

            stack.callback(pass_on)
            stack.enter_context(temporarily(vars(kernels), get_kernel=_refuse))
            pass_on()
        yield
