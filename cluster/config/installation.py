"""This installation: the versions of its code and libraries, and the folders that come with it."""

import platform
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path

from data_pipeline.core.hashing import package_digest

PACKAGES = ("cluster", "trainers", "evaluators", "data_pipeline")
LIBRARIES = ("proofmill", "torch", "transformers", "tokenizers", "deepspeed", "ray", "pyarrow", "numpy", "wandb")


def shipped_folder(name: str) -> Path:
    """`configs` or `infra`. A wheel has them inside the package `cluster`, and a checkout beside it."""
    package = Path(str(resources.files("cluster")))
    return package / name if (package / name).is_dir() else package.parent / name


def versions() -> dict[str, str]:
    # A machine that only runs `make gpu-check` lacks some.
    libraries = {name: next((d.version for d in metadata.distributions(name=name)), "none") for name in LIBRARIES}
    return {"code": package_digest(*PACKAGES), "python": platform.python_version()} | libraries


def mismatch(theirs: Mapping[str, str], ours: Mapping[str, str]) -> str | None:
    """The first difference. A build's tag is none: a head may have torch for CPUs, and its workers for CUDA."""
    for name in (*LIBRARIES, "code"):
        if (there := theirs.get(name, "none").partition("+")[0]) != (here := ours[name].partition("+")[0]):
            return f"it has {'proofmill code with the hash' if name == 'code' else name} {there}, and not {here}"
    return None
