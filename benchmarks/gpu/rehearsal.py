"""`make gpu-rehearsal`: both commands on a CPU, with only what travels, the machine's packages and no network."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.gpu.upload import HERE, ROOT, travelling

NO_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "offline"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="Where the machine's packages are installed and kept.")
    parser.add_argument("targets", nargs="*", default=["gpu-check", "gpu-bench"])
    arguments = parser.parse_args()
    python = arguments.environment.absolute() / "bin" / "python"
    if not python.exists():
        subprocess.run(["python3.12", "-m", "venv", arguments.environment], check=True)
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", "--no-deps", "-r", HERE / "machine.txt"], check=True
    )
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        for file in travelling():
            (copy := Path(scratch, "checkout", file.relative_to(ROOT))).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        # No cached model, and no setting of this machine's.
        bare = {"HOME": scratch, "PATH": f"{python.parent}:/usr/bin:/usr/sbin:/bin:/sbin", "OMP_NUM_THREADS": "1"}
        command = [*NO_NETWORK, "make", "--keep-going", *arguments.targets, "DEVICE=cpu"]
        sys.exit(subprocess.run(command, cwd=Path(scratch, "checkout"), env=bare).returncode)


if __name__ == "__main__":
    main()
