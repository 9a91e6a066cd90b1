"""The `Engine` that sends token ids to a vLLM server of its own, and decodes the ids that come back."""

import http.client
import json
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from data_pipeline.core.errors import InputError, RunError, TransientError, first_line, printable
from data_pipeline.core.hashing import fingerprint
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.decoding.endpoint import parsed_json, reason_given
from trainers.decoding.engine import Request, Sampling, Seed, reply_of
from trainers.decoding.replies import Reply
from trainers.decoding.vllm.server import Server
from trainers.decoding.vllm.settings import LORA_RANKS, VllmSettings

IN_FLIGHT = 256
CONTEXT_STEP = 512
DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
MODEL, BASE = "proofmill", "proofmill-base"


@dataclass(frozen=True)
class Served:
    """What a server is to load, from folders on this machine."""

    weights: Callable[[Path], Path]
    """Gives the folder of the model. Weights that are in no folder yet it writes in the one that it is given."""
    precision: str
    positions: int
    adapter: Path | None = None
    rank: int = 0
    gpus: int = 1


class VllmEngine:
    """Its server starts with the first requests, and again after a failure or for a longer context."""

    def __init__(self, served: Served, tokenizer: Tokenizer, settings: VllmSettings, name: str) -> None:
        self.served, self.tokenizer, self.settings, self.name = served, tokenizer, settings, name
        self._server: Server | None = None
        self._context = 0

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._server = None

    def _arguments(self, scratch: Path) -> list[str]:
        served = self.served
        flags = {
            "served-model-name": BASE if served.adapter else MODEL,
            "tokenizer": self.tokenizer.folder,
            "dtype": DTYPES[served.precision],
            "load-format": "safetensors",
            "generation-config": "vllm",  # and not the model's own penalties and limits
            "max-model-len": self._context,
            "tensor-parallel-size": served.gpus,
        }
        switches = ["--no-trust-remote-code", "--enable-prefix-caching"]
        if served.gpus > 1:
            flags["distributed-executor-backend"] = "mp"  # inside an actor it would take Ray
        if served.adapter:
            flags["lora-modules"] = json.dumps(
                {"name": MODEL, "path": str(served.adapter)}
            )  # NAME=PATH takes no `=`
            flags["max-lora-rank"] = min(rank for rank in LORA_RANKS if rank >= served.rank)
            switches.append("--enable-lora")
        pairs = (word for name, value in flags.items() for word in (f"--{name}", str(value)))
        return [str(served.weights(scratch)), *pairs, *switches]

    def _server_for(self, requests: Sequence[Request]) -> Server:
        room = self.served.positions
        if (longest := max(len(request.prompt) for request in requests)) >= room:
            raise InputError(f"A prompt of {longest:,} tokens fills the model's context length of {room:,}.")
        needed = max(len(request.prompt) + request.most_tokens for request in requests)
        if (context := min(room, math.ceil(needed / CONTEXT_STEP) * CONTEXT_STEP)) > self._context:
            self.close()
            self._context = context
        self._server = self._server or Server(self.settings, self._arguments)
        return self._server

    def generate(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[tuple[int, list[Reply]]]:
        if not requests:
            return
        server = self._server_for(requests)
        # Each sample is a request, for a seed of its own. vLLM's prefix cache then reads their prompt once.
        waiting = deque((index, n) for index, request in enumerate(requests) for n in range(len(request.seeds)))
        done: SimpleQueue[tuple[int, int, Reply] | Exception] = SimpleQueue()
        replies: list[dict[int, Reply]] = [{} for _ in requests]

        def work() -> None:
            while True:
                try:
                    index, n = waiting.popleft()
                except IndexError:
                    return
                try:
                    done.put((index, n, self._reply(server, requests[index], requests[index].seeds[n], sampling)))
                except Exception as error:
                    return done.put(error)

        left = len(waiting)
        try:
            for _ in range(min(IN_FLIGHT, left)):
                threading.Thread(target=work, daemon=True).start()
            while left:
                index, n, reply = self._next(done, server)
                replies[index][n], left = reply, left - 1
                if len(replies[index]) == len(requests[index].seeds):
                    yield index, [replies[index].pop(n) for n in range(len(requests[index].seeds))]
        finally:
            if left:
                waiting.clear()
                self.close()

    def _next(
        self, done: "SimpleQueue[tuple[int, int, Reply] | Exception]", server: Server
    ) -> tuple[int, int, Reply]:
        try:
            result = done.get(timeout=(seconds := self.settings.timeout_seconds))
        except Empty:
            limit = f"eval.vllm.timeout_seconds={seconds:g}"
            raise TransientError(f"vLLM gave no reply within {limit}. {server.last_words()}") from None
        if isinstance(result, Exception):
            raise result
        return result

    def _reply(self, server: Server, request: Request, seed: Seed | None, sampling: Sampling) -> Reply:
        began, most = time.perf_counter(), min(request.most_tokens, self.served.positions - len(request.prompt))
        body: dict[str, Any] = {
            "model": MODEL,
            "prompt": list(map(int, request.prompt)),
            "max_tokens": most,
            "temperature": 0.0,
            "ignore_eos": True,  # only `stop_token_ids` end a reply
            "stop_token_ids": sorted(sampling.stop_tokens),
            "skip_special_tokens": False,
            "spaces_between_special_tokens": False,
            "return_token_ids": True,
        }
        if seed is not None:
            body |= {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": sampling.top_k or 0}
            body["seed"] = fingerprint(*map(str, seed)) % 2**63
        # vLLM decodes a reply as the rest of its prompt, so it may see a stop text where this tokenizer sees none.
        for stop in dict.fromkeys([tuple(sampling.stop), ()]):
            tokens = _tokens(server, body | {"stop": stop})
            reply = reply_of(tokens, sampling, self.tokenizer, time.perf_counter() - began)
            if len(tokens) == most or (len(tokens) < most and not reply.cut_off):
                return reply
        raise RunError(f"vLLM wrote {len(tokens):,} tokens with no end, though the limit was {most:,}.")


def _tokens(server: Server, body: dict[str, Any]) -> list[int]:
    try:
        status, content = server.ask("/v1/completions", body)
    except (OSError, http.client.HTTPException) as error:
        raise TransientError(f"vLLM stopped answering ({first_line(error)}). {server.last_words()}") from None
    match status, parsed_json(content):
        case 200, {"choices": [{"token_ids": [_, *_] as tokens, "finish_reason": "stop" | "length"}]}:
            if all(type(token) is int and 0 <= token < 2**31 for token in tokens):
                return list(tokens)
    reason = printable(" ".join(reason_given(content).split()))[:500].rstrip(".")
    if status >= 500:
        raise TransientError(f"vLLM answered {status}: {reason}. {server.last_words()}")
    raise RunError(
        f"vLLM {'gave no finished reply in token ids' if status == 200 else 'refused a prompt'}: {reason}."
    )
