"""`python -m evaluators.checkers.install` installs Lean if there is none, and compiles the worker."""

import shutil
import subprocess
import sys

from data_pipeline.core.errors import InputError
from evaluators.checkers.lean import require_lean
from evaluators.checkers.lean.toolchain import OWN_FOLDER, VERSION, Toolchain, find_lean
from evaluators.checkers.settings import LeanSettings


def install_command() -> list[str]:
    if conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None):
        channel = ["--override-channels", "--channel", "conda-forge"]
        return [conda, "create", "--yes", "--quiet", "--prefix", str(OWN_FOLDER), *channel, f"lean4={VERSION}"]
    if shutil.which("elan"):
        return ["elan", "toolchain", "install", f"leanprover/lean4:v{VERSION}"]
    raise InputError(
        "To install Lean 4, one of micromamba, mamba, conda and elan must be on PATH. "
        "If you have Lean, name it in PROOFMILL_LEAN."
    )


def _has_lean() -> bool:
    """One that runs the worker: PATH may hold an old Lean, or an elan with no toolchain."""
    if not find_lean():
        return False
    try:
        Toolchain.of(LeanSettings()).compiled_worker()
    except InputError as error:
        print(error, file=sys.stderr)
        return False
    return True


def main() -> None:
    try:
        if not _has_lean():
            command = install_command()
            print(f"Installing Lean {VERSION} (600 MB): {' '.join(command)}", file=sys.stderr)
            subprocess.run(command, check=True)
        print(require_lean(LeanSettings(), "Lean"))
    except (InputError, subprocess.CalledProcessError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
