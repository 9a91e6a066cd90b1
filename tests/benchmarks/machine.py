"""The GPU machine's packages and the upload's, at the versions that are installed here."""

import json
import os
import subprocess
import venv
from importlib import metadata

from packaging.utils import canonicalize_name

from benchmarks.gpu.upload import listed
from tests.support.commands import ROOT

NEEDED_BY_NEWER_VERSIONS = {"tzdata"}


def on_a_bare_machine(folder, target, options=""):
    """The results of a make target on a CPU, with no other package and no cached model."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    names = {
        canonicalize_name(line.split("==")[0]) for file in ("machine.txt", "upload.txt") for line in listed(file)
    }
    for found in metadata.distributions():
        if canonicalize_name(found.name) in names | NEEDED_BY_NEWER_VERSIONS:
            for top in {line.split("/")[0].split(",")[0] for line in found.read_text("RECORD").splitlines()}:
                if top != ".." and not (packages / top).exists():
                    (packages / top).symlink_to(found.locate_file(top))
    command = ["make", target, "DEVICE=cpu", f"BIN={folder}/bin", f"READY={folder}"]
    # This process may be in a group, which `Trainer` would try to join.
    alone = {name: value for name, value in os.environ.items() if name not in ("RANK", "LOCAL_RANK", "WORLD_SIZE")}
    offline = alone | {"HF_HOME": str(folder), "HF_HUB_OFFLINE": "1"}
    command.append(f"ARGS={options} --output {folder}/results.json")
    done = subprocess.run(command, cwd=ROOT, env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-5000:]
    written = json.loads((folder / "results.json").read_text())
    assert written["device"] == "CPU"
    return written["results"]
