"""`python -m benchmarks.gpu.offline MODULE ...` installs any upload into a scratch folder, and runs a module."""

import os
import subprocess
import sys
import tempfile

from benchmarks.gpu.upload import PIP, UPLOAD

OFFLINE = ["--no-index", "--no-deps", "--no-compile", "--no-cache-dir", "--disable-pip-version-check"]


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        if wheels := sorted(UPLOAD.glob("*.whl")):
            # As isolated, pip reads no constraints or index of the machine's own.
            if subprocess.run(
                [*PIP, "--isolated", "install", *OFFLINE, f"--target={scratch}", *wheels]
            ).returncode:
                sys.exit(f"{UPLOAD} could not be installed. Its wheels are for Python 3.12 on x86-64 Linux.")
        else:
            print(
                f"There is no {UPLOAD}, so {sys.executable} must have all packages. See docs/gpu.md.", flush=True
            )
        path = os.pathsep.join(filter(None, [scratch, os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
        sys.exit(subprocess.run([sys.executable, "-m", *sys.argv[1:]], env=environment).returncode)


if __name__ == "__main__":
    main()
