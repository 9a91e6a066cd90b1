"""Chat completions from an OpenAI-compatible server: estimated first, retried, and cached one by one."""

import html
import json
import math
import os
import random
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import quote, urlsplit

from requests import PreparedRequest, RequestException, Response, Session

from data_pipeline.core.errors import InputError, RunError, printable
from data_pipeline.core.hashing import digest
from data_pipeline.core.storage import Location
from evaluators.cleaning.answer import CAUSES
from trainers.decoding.endpoint_settings import EndpointSettings, check_address, is_loopback
from trainers.decoding.replies import Message, Reply, read_response

FIRST_BACK_OFF, LONGEST_BACK_OFF, LONGEST_RETRY_AFTER = 1.0, 60.0, 600.0
MAX_REPLY_BYTES = 16 << 20
BYTES_PER_TOKEN, TOKENS_PER_MESSAGE = 2, 8
PATH = "/chat/completions"


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    max_tokens: int
    temperature: float
    seed: int
    top_p: float | None = None
    top_k: int | None = None
    stop: Sequence[str] | None = None


class Endpoint:
    """Holds no key and no connection, so it can be sent to another process."""

    def __init__(self, url: str, model: str, settings: EndpointSettings, cache: Location) -> None:
        check_address(url)
        settings.check()
        parts = urlsplit(url)
        self.url = parts._replace(path=parts.path.rstrip("/").removesuffix(PATH) + PATH).geturl()
        self.model, self.settings, self.cache = model, settings, cache

    def estimate(self, requests: Sequence[Request], more: Sequence[Request] = ()) -> str:
        """What `complete` would cost. `more` stand in for requests whose text is not yet known."""
        distinct = {self._name(request): request for request in requests}
        unpaid = [*(request for name, request in distinct.items() if not (self.cache / name).exists()), *more]
        tokens_in = sum(
            math.ceil(len(message["content"].encode(errors="replace")) / BYTES_PER_TOKEN) + TOKENS_PER_MESSAGE
            for request in unpaid
            for message in request.messages
        )
        tokens_out = sum(request.max_tokens for request in unpaid)
        total, settings = len(distinct) + len(more), self.settings
        sentence = (
            f"{total:,} request{'s' * (total != 1)} to {self.model}, {total - len(unpaid):,} cached: "
            f"about {tokens_in:,} tokens in and at most {tokens_out:,} out"
        )
        if settings.input_price is None or settings.output_price is None:
            return f"{sentence}."
        cost = round((tokens_in * settings.input_price + tokens_out * settings.output_price) / 1e6, 10)
        # Rounded up, so that a budget of the figure shown is enough.
        sentence += f", for a cost of up to about {math.ceil(round(cost * 100, 8)) / 100:,.2f}."
        if settings.budget is not None and cost > settings.budget:
            raise InputError(
                f"{sentence} That is above eval.endpoint.budget={settings.budget}. Raise it, or lower eval.limit."
            )
        return sentence

    def complete(self, requests: Sequence[Request]) -> list[Reply]:
        """A reply for each request, in order, or an error. Those that arrived before an error are cached."""
        names = [self._name(request) for request in requests]
        waiting = deque(dict(zip(names, requests, strict=True)).items())
        caller = _Caller(self.url, self.settings)
        replies: dict[str, Reply] = {}

        def work(session: Session) -> None:
            while not caller.stopped.is_set():
                try:
                    name, request = waiting.popleft()
                except IndexError:
                    return
                if (file := self.cache / name).exists():
                    replies[name] = _read_reply(file)
                elif reply := caller.ask(session, self._body(request)):
                    file.write_json(asdict(reply))
                    replies[name] = reply

        try:
            self.cache.make_folder()
        except OSError as error:
            raise InputError(f"{self.cache} cannot hold the endpoint's replies: {error}") from error
        caller.run(work, threads=min(self.settings.concurrency, len(waiting)))
        return [replies[name] for name in names]

    def _body(self, request: Request) -> dict[str, Any]:
        body = {
            "model": self.model,
            "messages": request.messages,
            self.settings.max_tokens_field: request.max_tokens,
            "temperature": float(request.temperature),
            "seed": request.seed,
            "top_p": request.top_p,
            "top_k": request.top_k,
            "stop": request.stop,
            **self.settings.extra_body,
        }
        return {field: value for field, value in body.items() if value is not None}

    def _name(self, request: Request) -> str:
        # The seed counts even if `extra_body` leaves it out, or k samples would be one.
        return f"{digest(self.url, self._body(request), request.seed)}.json"


class _Key:
    """Signs requests, and takes itself out of what the server says."""

    def __init__(self, variable: str | None) -> None:
        self._text = os.environ.get(variable, "").strip() if variable else ""
        if not re.fullmatch(r"[!-~]*", self._text):
            raise InputError(f"The key in {variable} (eval.endpoint.key_variable) must be ASCII, with no space.")
        remedy = f"Set {variable}" if variable else "Name the variable that holds this server's key"
        state = f"The key came from {variable}" if self._text else f"No key was sent. {remedy}"
        self.origin = f"{state} (eval.endpoint.key_variable)."
        self._is_word = bool(re.fullmatch(r"[A-Za-z]{0,12}|.{0,6}", self._text))

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        if self._text:
            request.headers["Authorization"] = f"Bearer {self._text}"
        return request

    def hidden(self, text: str) -> str:
        if not (key := self._text):
            return text
        forms = (quote(key, safe=""), quote(key), html.escape(key), json.dumps(key)[1:-1], repr(key)[1:-1], key)
        pattern = "|".join(map(re.escape, forms))
        return re.sub(rf"(?<!\w)(?:{pattern})(?!\w)" if self._is_word else pattern, "[key]", text)

    def hidden_in_answer(self, text: str) -> str:
        """Local servers are given keys like `EMPTY` or `x`, which a model also writes and must be scored on."""
        if self._text and self._is_word:
            return text.replace(f"Bearer {self._text}", "Bearer [key]")
        return self.hidden(text)


class _Session(Session):
    def get_redirect_target(self, resp: Response) -> None:
        """None is followed: the key and the prompts go to the user's address alone."""


class _Caller:
    """What the threads of one call share: the key, the pause after a 429, and the first failure."""

    def __init__(self, url: str, settings: EndpointSettings) -> None:
        self.url, self.settings, self.key = url, settings, _Key(settings.variable_for(url))
        self.stopped = threading.Event()
        self._lock = threading.Lock()
        self._paused_until = 0.0

    def run(self, work: Callable[[Session], None], threads: int) -> None:
        """After a failure, requests in flight are paid for, so they may finish. Ctrl-C waits for none."""
        failures: list[BaseException] = []

        def guarded() -> None:
            try:
                with _Session() as session:
                    # Plain HTTP is safe on loopback only if no proxy carries it off this machine.
                    session.trust_env = not (self.url.startswith("http:") and is_loopback(self.url))
                    work(session)
            except BaseException as error:
                failures.append(error)
                self.stopped.set()

        # Not an executor: Python joins its threads on exit, however long their requests take.
        workers = [threading.Thread(target=guarded, daemon=True) for _ in range(threads)]
        try:
            for worker in workers:
                worker.start()
            for worker in workers:
                while worker.is_alive():
                    worker.join(0.2)
        finally:
            self.stopped.set()
        if failures:
            raise failures[0]

    def pause_all(self, seconds: float) -> None:
        with self._lock:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def ask(self, session: Session, body: dict[str, Any]) -> Reply | None:
        """None if the call was stopped first."""
        ready = 0.0
        for attempt in range(self.settings.retries + 1):
            while not self.stopped.is_set() and (left := max(ready, self._paused_until) - time.monotonic()) > 0:
                self.stopped.wait(left)
            if self.stopped.is_set():
                return None
            start = time.monotonic()
            status, headers, content = self._post(session, body)
            if said := read_response(status, parsed_json(content)):
                text, refusal = self.key.hidden_in_answer(said.text), self.key.hidden(said.refusal)
                seconds = time.monotonic() - start
                return Reply(_well_formed(text), said.cut_off, seconds, said.no_answer, _well_formed(refusal))
            problem = self._problem(status, headers, content, body)
            if status == 200:
                raise RunError(problem)
            if status not in (None, 408, 429, *range(500, 600)):
                raise InputError(problem + self._advice(status))
            if (asked := _retry_after(headers)) > LONGEST_RETRY_AFTER:
                raise RunError(
                    f"{problem} It asks for a wait of {asked:,.0f} seconds, and the limit is "
                    f"{LONGEST_RETRY_AFTER:.0f}. Run the same command later: the replies so far are cached."
                )
            wait = max(asked, min(FIRST_BACK_OFF * 2**attempt, LONGEST_BACK_OFF) * random.uniform(1, 1.25))
            ready = time.monotonic() + wait
            if status == 429:
                self.pause_all(wait)
        raise RunError(
            f"{problem} That was the last try (eval.endpoint.retries={self.settings.retries}). "
            "Run the same command again: the replies so far are cached."
        )

    def _post(self, session: Session, body: dict[str, Any]) -> tuple[int | None, Mapping[str, str], str]:
        """A lost connection has no status. Its exception can quote the server, so no traceback may hold it."""
        try:
            timeout = self.settings.timeout_seconds
            with session.post(self.url, json=body, auth=self.key, timeout=timeout, stream=True) as response:
                content = bytearray()
                for block in response.iter_content(1 << 16):
                    content += block
                    if len(content) > MAX_REPLY_BYTES:
                        raise RunError(f"model.endpoint ({self.url}) sent over {MAX_REPLY_BYTES:,} bytes.")
                return response.status_code, response.headers, content.decode(errors="replace")
        except RequestException as error:
            cause: BaseException = error
            while deeper := cause.__cause__ or cause.__context__:
                cause = deeper
            limit = f" (eval.endpoint.timeout_seconds={timeout})" if isinstance(cause, TimeoutError) else ""
            return None, {}, f"{type(cause).__name__}: {cause}{limit}"

    def _problem(self, status: int | None, headers: Mapping[str, str], content: str, body: dict[str, Any]) -> str:
        def shown(text: str) -> str:
            return printable(" ".join(self.key.hidden(_well_formed(text)).split()))

        outcome = {None: "gave no answer", 200: "gave no usable choice"}.get(status, f"answered {status}")
        moved = status in range(300, 400) and headers.get("Location")
        reason = shown(f"moved to {moved}" if moved else reason_given(content))
        prompt = shown("".join(message["content"] for message in body["messages"][-1:]))
        return (
            f'model.endpoint ({self.url}) {outcome} to the prompt that ends "{prompt[-60:]}": '
            f"{reason[:500].rstrip('.') or 'no reason given'}."
        )

    def _advice(self, status: int | None) -> str:
        if status in (401, 403):
            return f" {self.key.origin}"
        if status in range(300, 400):
            return " Redirects are not followed. Put the final address in model.endpoint."
        if status in (404, 405):
            return " Check model.name, and model.endpoint, which usually ends in /v1."
        if status in (400, 422):
            return " Check model.name, eval.endpoint.max_tokens_field and eval.endpoint.extra_body."
        return ""


def _read_reply(file: Location) -> Reply:
    match file.read_json():
        case {"text": str(text), "cut_off": bool(cut_off), "seconds": float(seconds), **more}:
            if (cause := more.get("no_answer")) in (None, *CAUSES):
                return Reply(text, cut_off, seconds, cause, str(more.get("refusal", "")))
    raise InputError(f"{file} is damaged: it is not a reply. Delete it.")


def _well_formed(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def parsed_json(content: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def reason_given(content: str) -> str:
    match document := parsed_json(content):
        case (
            {"error": {"message": str(text)}}
            | {"error": str(text)}
            | {"message": str(text)}
            | {"detail": str(text)}
        ):
            return text
        case {"choices": [choice, *_]}:
            document = choice
    # Written again, so that the key has none of the server's own escapes.
    return content if document is None else json.dumps(document, ensure_ascii=False, sort_keys=True)


def _retry_after(headers: Mapping[str, str]) -> float:
    """In seconds; 0 if absent or unreadable. A date counts from the server's own clock."""
    value = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", value):
        return float(value)
    then, now = parsedate_tz(value), parsedate_tz(headers.get("Date", ""))
    try:
        return max(0.0, mktime_tz(then) - (mktime_tz(now) if now else time.time())) if then else 0.0
    except (ValueError, OverflowError):
        return 0.0
