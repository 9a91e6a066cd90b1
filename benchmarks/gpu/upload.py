"""`make gpu-upload`: the wheels that a GPU machine with no network lacks. They travel with the checkout."""

import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE, ROOT = Path(__file__).parent, Path(__file__).parents[2]
UPLOAD = ROOT / "build" / "gpu-upload"
LIMIT_MIB = 64
PIP = [sys.executable, "-m", "pip", "--quiet"]
TARGET = [
    *("--python-version=3.12", "--implementation=cp", "--only-binary=:all:"),
    *(f"--platform=manylinux_2_{glibc}_x86_64" for glibc in range(17, 29)),
    "--platform=manylinux2014_x86_64",
]
BUILT_HERE = "deepspeed"
"""It has no wheel. Built with none of its operators, it is pure Python."""
LEFT_OUT = {
    "bitsandbytes": r"bitsandbytes/libbitsandbytes_(?!cpu\.|cuda130\.)",  # the machine's torch is for CUDA 13.0
    "gensim": r"gensim/test/test_data/|.*\.(c|cpp)$",
}


def listed(file: str) -> list[str]:
    """The lines of `upload.txt` or `machine.txt`."""
    return [line for line in (HERE / file).read_text().splitlines() if line and not line.startswith("#")]


def copy_wheel(wheel: Path, folder: Path) -> None:
    """Without the files that the machine would never read."""
    if not (left_out := LEFT_OUT.get(wheel.name.partition("-")[0])):
        shutil.copy(wheel, folder)
        return
    with zipfile.ZipFile(wheel) as whole, zipfile.ZipFile(folder / wheel.name, "w") as part:
        for entry in whole.infolist():
            if not re.match(left_out, entry.filename):
                content = whole.read(entry)
                if entry.filename.endswith(".dist-info/RECORD"):
                    lines = content.decode().splitlines(keepends=True)
                    content = "".join(
                        line for line in lines if not re.match(left_out, line.split(",")[0])
                    ).encode()
                part.writestr(entry, content)


def travelling() -> list[Path]:
    """The files of the checkout that git does not ignore, and the wheels."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()] + sorted(UPLOAD.glob("*.whl"))


def check_size(files: list[Path]) -> float:
    """In MiB."""
    sizes = {file: file.stat().st_size / 2**20 for file in files}
    if (total := sum(sizes.values())) > LIMIT_MIB:
        largest = ", ".join(
            f"{file.name} ({sizes[file]:.1f})" for file in sorted(files, key=lambda f: -sizes[f])[:3]
        )
        sys.exit(f"The upload is {total:.1f} MiB, and the limit is {LIMIT_MIB}. Its largest files are {largest}.")
    return total


def main() -> None:
    shutil.rmtree(UPLOAD, ignore_errors=True)
    UPLOAD.mkdir(parents=True)
    pinned = ["--no-deps", f"--constraint={ROOT / 'constraints.txt'}"]
    names = [name for name in listed("upload.txt") if name != BUILT_HERE]
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        subprocess.run([*PIP, "download", *pinned, *TARGET, f"--dest={scratch}", *names], check=True)
        subprocess.run([*PIP, "wheel", *pinned, f"--wheel-dir={scratch}", BUILT_HERE], check=True)
        if not any(Path(scratch).glob(f"{BUILT_HERE}-*-none-any.whl")):
            sys.exit(
                "DeepSpeed was built with compiled operators, which suit only this machine. Unset DS_BUILD_*."
            )
        for wheel in Path(scratch).iterdir():
            copy_wheel(wheel, UPLOAD)
    print(f"The checkout and {UPLOAD.relative_to(ROOT)} are {check_size(travelling()):.1f} MiB together.")


if __name__ == "__main__":
    main()
