"""A script that becomes a server, and leaves a guard in its process group: guard.py SCRATCH COMMAND...

When standard input closes, as it does however the caller ends, the guard ends the group and removes SCRATCH.
Standard output closes when that is done. The guard is the server's child, since Ray kills an actor's own children.
"""

import os
import shutil
import signal
import sys
import time

GRACE_SECONDS = 5
"""In which vLLM frees its shared memory."""


def guard(server: int, scratch: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.read(0, 1)
    os.killpg(0, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while os.getppid() == server and time.monotonic() < deadline:
        time.sleep(0.02)
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def main(scratch: str, *command: str) -> None:
    server = os.getpid()
    if not os.fork():
        guard(server, scratch)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # Ray's workers block SIGTERM
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
