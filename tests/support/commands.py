"""The installed command, run as a user runs it."""

import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from evaluators.checkers.lean.toolchain import Toolchain
from evaluators.checkers.settings import LeanSettings

ROOT = Path(__file__).parents[2]
PROOFMILL = str(Path(sys.executable).with_name("proofmill"))


def proofmill(*arguments, expect=0, timeout=900, **options):
    done = subprocess.run(
        [PROOFMILL, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options
    )
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done


def proofmill_json(*arguments, **options):
    return json.loads(proofmill(*arguments, "--json", **options).stdout)


def read_jsonl(file):
    return [json.loads(line) for line in Path(file).read_bytes().split(b"\n")[:-1]]


def start(*arguments, prefix=(), **options):
    # A shell starts background jobs with Ctrl-C ignored, and children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command = [*prefix, PROOFMILL, *map(str, arguments)]
    return psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True, **options
    )


def wait_until(condition, process, seconds=900):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def steps_in(run):
    history = run / "history.jsonl"
    return history.read_bytes().count(b"\n") if history.exists() else 0


def survivors(processes, seconds):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while (alive := list(filter(running, processes))) and time.monotonic() < deadline:
        time.sleep(0.2)
    return alive


def title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return ""


def kill_with_ray(process, actor):
    """Kills a command, whose actors of that class must end by themselves. Returns how many it had."""
    family = process.children(recursive=True)
    actors = [child for child in family if title(child).startswith(f"ray::{actor}")]
    process.kill()
    assert actors
    assert not survivors(actors, 30)
    for agent in survivors(family, 0):  # Ray's own would linger for a minute
        with suppress(psutil.NoSuchProcess):
            agent.kill()
    process.communicate()
    return len(actors)


def plain_environment(home):
    """A user's environment, with none of the settings that would make Ray or W&B behave."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "WANDB_", "GLOO_"))}
    home.mkdir(exist_ok=True)
    return kept | {"HOME": str(home), "PYTHONPATH": str(ROOT)}


def with_compiled_lean(cache):
    """Gives a new cache folder the checker, which takes half a minute to compile."""
    compiled = Toolchain.of(LeanSettings()).compiled_worker()
    shutil.copytree(compiled, cache / "proofmill/lean" / compiled.name)
    return cache


def wandb_records(run):
    """What the W&B client wrote. Its file is a LevelDB log: blocks of 32 KiB that hold chunks of records."""
    from wandb.proto.wandb_internal_pb2 import Record

    for file in sorted(run.glob("wandb/*/*.wandb")):
        content, offset, pending = file.read_bytes(), 7, b""
        while offset + 7 <= len(content):
            if (left := -offset % 32768) in range(1, 7):
                offset += left
                continue
            _, length, kind = struct.unpack_from("<IHB", content, offset)
            pending, offset = pending + content[offset + 7 : offset + 7 + length], offset + 7 + length
            if kind in (1, 4):
                yield Record.FromString(pending)
                pending = b""


def wandb_values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}
