"""Train and evaluate models that write mathematics. This is the public API, in one import."""

import importlib
from importlib import metadata
from typing import TYPE_CHECKING

from proofmill.packages import PACKAGES, require_own_packages

if TYPE_CHECKING:
    from cluster import *  # noqa: F403
    from data_pipeline import *  # noqa: F403
    from evaluators import *  # noqa: F403
    from trainers import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> object:
        """The packages load at first use, so that the command can tell a user whose own folder hides one."""
        require_own_packages()
        modules = map(importlib.import_module, PACKAGES)
        public = {key: getattr(module, key) for module in modules for key in module.__all__}
        globals().update(public, __all__=sorted(public), __version__=metadata.version("proofmill"))
        if name not in globals():
            raise AttributeError(f"module 'proofmill' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
