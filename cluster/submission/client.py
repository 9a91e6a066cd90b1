"""Ray's Jobs API. Its own client has no timeouts, and lets the environment overrule a given address."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import quote

import requests

from cluster.config.installation import versions
from cluster.runtime.placement import WAITING
from cluster.runtime.pool import collective_settings
from cluster.submission.bundle import ACCEPTED, ENTRYPOINT
from data_pipeline.core import mirror
from data_pipeline.core.errors import InputError, RunError
from data_pipeline.core.storage import refuse_secret

TUNNEL = "http://127.0.0.1:8265"
CONNECT_SECONDS, ANSWER_SECONDS, UPLOAD_SECONDS = 10, 15, 300
STOP_SECONDS = 600
"""From the SIGTERM of `jobs stop` to its SIGKILL: the time for a step and a checkpoint."""
ENDED = ("succeeded", "failed", "stopped")
TOKEN_SOURCES = "RAY_AUTH_TOKEN, the file in RAY_AUTH_TOKEN_PATH, or ~/.ray/auth_token"


class JobState(TypedDict):
    id: str
    status: str
    command: str | None
    recipe: str | None
    output: str | None
    started: float
    ended: float | None
    exit_code: int | None
    message: str


def job_environment() -> dict[str, str]:
    """Whoever can list jobs can read this, so nothing else of the user's environment is sent."""
    refuse_secret(os.environ.get(mirror.VARIABLE, ""))
    own = {name: os.environ[name] for name in [mirror.VARIABLE] if name in os.environ}
    return collective_settings() | own | {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)}


def _token() -> str | None:
    if os.environ.get("RAY_AUTH_MODE") == "disabled":
        return None
    named = os.environ.get("RAY_AUTH_TOKEN_PATH")
    file = Path(named or "~/.ray/auth_token").expanduser()
    try:
        token = os.environ.get("RAY_AUTH_TOKEN") or (file.read_text() if named or file.exists() else "")
    except (OSError, ValueError) as error:
        raise InputError(f"The token in {file} cannot be read: {type(error).__name__}.") from error
    if not (token := token.strip()).isprintable() or not token.isascii():
        raise InputError(f"The token is not one line of ASCII. It is read from {TOKEN_SOURCES}.")
    return token or None


class Client:
    def __init__(self, address: str | None) -> None:
        address = address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS") or TUNNEL
        self.address = (address if "://" in address else f"http://{address}").rstrip("/")
        if "@" in address or "?" in address:
            raise InputError(f"An address must not hold a secret. The token is read from {TOKEN_SOURCES}.")
        if address == "auto" or self.address.partition("://")[0] not in ("http", "https"):
            raise InputError(f"{address} is not the address of a Ray dashboard, such as {TUNNEL}.")
        self._token = _token()

    def _sign(self, request: Any) -> Any:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _ask(self, method: str, path: str, seconds: float = ANSWER_SECONDS, **body: Any) -> requests.Response:
        try:
            reply = requests.request(
                method, f"{self.address}/api/{path}", auth=self._sign, timeout=(CONNECT_SECONDS, seconds), **body
            )
        except (requests.RequestException, ValueError) as error:
            port = " 6379 is the port that nodes join; the dashboard's is 8265." * self.address.endswith(":6379")
            raise InputError(
                f"No Ray dashboard answers at {self.address} ({type(error).__name__}).{port} "
                "Check --address, and that any tunnel to it is open."
            ) from error
        if reply.status_code in (401, 403):
            problem = "refuses this token" if self._token else "needs a token, and there is none"
            raise InputError(f"The cluster at {self.address} {problem}. It is read from {TOKEN_SOURCES}.")
        if reply.status_code >= 400 and reply.status_code != 404:
            reason = reply.text.strip().rpartition("\n")[2][:300]
            raise RunError(f"The cluster at {self.address} answers {reply.status_code}: {reason}")
        return reply

    def _json(self, method: str, path: str, lacking: str = "", **body: Any) -> Any:
        reply = self._ask(method, path, **body)
        if reply.status_code == 404 and lacking:
            raise InputError(lacking)
        try:
            reply.raise_for_status()
            return reply.json()
        except requests.RequestException as error:
            raise InputError(f"What answers at {self.address} is not a Ray dashboard.") from error

    def _about(self, method: str, job: str, path: str = "") -> Any:
        lacking = f"The cluster at {self.address} has no job {job}. `proofmill jobs` lists those that it has."
        return self._json(method, f"jobs/{quote(job, safe='')}{path}", lacking)

    def check_version(self) -> None:
        """The light install has no Ray. The job itself then finds a cluster with another proofmill."""
        answer, ours = self._json("GET", "version"), versions()["ray"]
        theirs = str(answer.get("ray_version") if isinstance(answer, dict) else None)
        if ours != "none" and theirs.split(".")[:2] != ours.split(".")[:2]:
            raise InputError(f"The cluster at {self.address} runs Ray {theirs}, and proofmill needs {ours}.")

    def submit(self, job: str, bundle: bytes, labels: Mapping[str, str]) -> None:
        self.check_version()
        package = f"_ray_pkg_{hashlib.sha256(bundle).hexdigest()[:32]}.zip"
        self._ask("PUT", f"packages/gcs/{package}", UPLOAD_SECONDS, data=bundle)
        environment = {"working_dir": f"gcs://{package}", "env_vars": job_environment()}
        request = {"entrypoint": ENTRYPOINT, "submission_id": job, "runtime_env": environment, "metadata": labels}
        self._json("POST", "jobs/", json=request)

    def jobs(self) -> list[JobState]:
        """proofmill's, oldest first."""
        found = [job for job in self._json("GET", "jobs/") if job.get("entrypoint") == ENTRYPOINT]
        return [_described(job) for job in sorted(found, key=lambda job: job["start_time"] or 0)]

    def job(self, job: str) -> JobState:
        return _described(self._about("GET", job))

    def stop(self, job: str) -> JobState:
        """Waits for it to end."""
        self._about("POST", job, "/stop")
        while (state := self.job(job))["status"] not in ENDED:
            time.sleep(1)
        return state

    def log(self, job: str) -> list[str]:
        """Whole lines, from where proofmill's begin."""
        lines = str(self._about("GET", job, "/logs")["logs"]).split("\n")[:-1]
        return lines[next((n + 1 for n, line in enumerate(lines) if line.endswith(ENTRYPOINT)), len(lines)) :]

    def follow(self, job: str, to_the_end: bool, show: Callable[[str], None]) -> JobState:
        """Show its log. A job that fails raises its own error here."""
        error_lines: list[str] = []
        for line in self._lines(job):
            if error_lines or line.startswith("Error: "):
                error_lines.append(line.removeprefix("Error: "))
            else:
                show(line)
            if not to_the_end and (line == ACCEPTED or line.startswith(WAITING)):
                return self.job(job)
        state = self.job(job)
        if state["status"] != "failed":
            return state
        if error_lines:
            raise (InputError if state["exit_code"] == 2 else RunError)("\n".join(error_lines))
        if state["exit_code"] == 127 or re.search(r"No module named '?cluster", "\n".join(self.log(job))):
            raise InputError(
                "The `python` on the cluster's PATH has no proofmill, or an earlier one. Install this version "
                "on every node, and start Ray with its environment active."
            )
        raise RunError(f"The job {job} failed: {state['message']}")

    def _lines(self, job: str) -> Iterator[str]:
        """The lines of its log, until it ends."""
        seen, pause = 0, 0.5
        while True:
            has_ended = self.job(job)["status"] in ENDED
            yield from (new := self.log(job)[seen:])
            if has_ended:
                return
            seen, pause = seen + len(new), min(5.0, pause * 1.05)
            time.sleep(pause)


def _described(job: Mapping[str, Any]) -> JobState:
    labels = job.get("metadata") or {}
    return {
        "id": job["submission_id"],
        "status": job["status"].lower(),
        "command": labels.get("command"),
        "recipe": labels.get("recipe"),
        "output": labels.get("output"),
        "started": job["start_time"] and job["start_time"] / 1000,
        "ended": job["end_time"] and job["end_time"] / 1000,
        "exit_code": job.get("driver_exit_code"),
        "message": (job.get("message") or "").partition(", last available logs")[0],
    }
