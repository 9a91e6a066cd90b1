"""What travels to a GPU machine with no network is enough, and no more than the limit."""

import ast
import functools
import re
import sys
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.gpu.upload import check_size, copy_wheel, listed
from tests.support.commands import ROOT

DISTRIBUTIONS = {"yaml": "pyyaml", "markdown_it": "markdown-it-py"}
NEVER_CALLED = {"datasets", "openpyxl", "optuna", "ray", "trl", "wandb"}
"""Imported by functions that the two commands do not call, as `make gpu-rehearsal` shows."""


def pins(lines):
    return {
        canonicalize_name(name): version for name, version in (line.split("==") for line in lines if "==" in line)
    }


def on_the_machine():
    """With the upload installed."""
    ours = pins((ROOT / "constraints.txt").read_text().splitlines())
    return pins(listed("machine.txt")) | {
        name: ours[name] for name in map(canonicalize_name, listed("upload.txt"))
    }


@functools.cache
def imports_of(file):
    """Those of the module itself, and those inside its functions and conditions."""
    found = {True: set(), False: set()}
    for indent, statement in re.findall(
        r"(?m)^( *)(import [\w.]+|from [\w.]+ import (?:\([^)]*\)|.*))", file.read_text()
    ):
        [node] = ast.parse(statement).body
        start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        found[not indent] |= {start + alias.name for alias in node.names}
    return found[True], found[False]


def lacking(in_functions):
    """Families and their modules are imported by name, so all of `trainers` counts."""
    waiting = [
        file
        for folder in ("benchmarks/gpu_check", "benchmarks/gpu_bench", "trainers")
        for file in (ROOT / folder).rglob("*.py")
    ]
    seen, outside = set(waiting), set()
    while waiting:
        at_once, later = imports_of(waiting.pop())
        for parts in (name.split(".") for name in (at_once | later if in_functions else at_once)):
            if not (ROOT / parts[0] / "__init__.py").exists():
                outside.add(parts[0])
                continue
            for place in (ROOT.joinpath(*parts[: end + 1]) for end in range(len(parts))):
                files = {
                    file for file in {place.with_suffix(".py"), place / "__init__.py"} - seen if file.exists()
                }
                waiting += files
                seen |= files
    assert {"torch", "deepspeed", "omegaconf", "pyarrow"} < outside
    names = {canonicalize_name(DISTRIBUTIONS.get(name, name)) for name in outside - sys.stdlib_module_names}
    return names - set(on_the_machine())


def test_the_gpu_commands_import_only_what_the_machine_or_the_upload_has():
    assert lacking(in_functions=False) == set()
    assert lacking(in_functions=True) <= NEVER_CALLED


def test_the_machine_and_the_upload_meet_the_needs_of_each_wheel():
    versions, unmet = on_the_machine(), []
    for name in listed("upload.txt"):
        for need in map(Requirement, metadata.requires(name) or []):
            if not need.marker or need.marker.evaluate(
                {"extra": "", "python_version": "3.12", "python_full_version": "3.12.3"}
            ):
                version = versions.get(canonicalize_name(need.name))
                unmet += [f"{name} needs {need.name}"] * (not version or version not in need.specifier)
    assert unmet == ["huggingface_hub needs hf-xet"]  # only to download


def test_a_wheel_loses_the_libraries_of_other_cuda_versions(tmp_path):
    kept = [
        "bitsandbytes/__init__.py",
        *(f"bitsandbytes/libbitsandbytes_{kind}.so" for kind in ("cpu", "cuda130")),
    ]
    names = [*kept, *(f"bitsandbytes/libbitsandbytes_{kind}.so" for kind in ("cuda128", "rocm70"))]
    with zipfile.ZipFile(file := tmp_path / "bitsandbytes-1-py3-none-any.whl", "w") as wheel:
        for name in names:
            wheel.writestr(name, name)
        wheel.writestr(record := "bitsandbytes-1.dist-info/RECORD", "".join(f"{name},,\n" for name in names))
    (tmp_path / "upload").mkdir()
    copy_wheel(file, tmp_path / "upload")
    with zipfile.ZipFile(tmp_path / "upload" / file.name) as wheel:
        assert wheel.namelist() == [*kept, record]
        assert (
            [wheel.read(name).decode() for name in kept] == kept == wheel.read(record).decode().split(",,\n")[:-1]
        )


def test_an_upload_over_the_limit_is_refused(tmp_path):
    files = [tmp_path / name for name in "ab"]
    for file, size in zip(files, (64 << 20, 1), strict=True):
        with file.open("wb") as opened:
            opened.truncate(size)
    assert check_size(files[:1]) == 64
    with pytest.raises(SystemExit, match=r"the limit is 64\. Its largest files are a \(64\.0\)"):
        check_size(files)
