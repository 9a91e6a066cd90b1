"""OpenAI-compatible servers on loopback: a scripted one, and `transformers serve`."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# The server finds a Qwen's reply by these markers. With others it returns the prompt too.
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass
class Call:
    """A request, as the server saw it."""

    path: str
    headers: dict
    body: dict
    time: float

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


@dataclass
class Answer:
    """`body` is bytes or a JSON value. With no status, the bytes are all that is sent before the line closes."""

    status: int | None
    body: object = b""
    headers: dict = field(default_factory=dict)


def choice(text, finish_reason="stop", **fields):
    message = {"role": "assistant", "content": text, **fields}
    return Answer(200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]})


def refusal(status, reason="No.", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Answer(status, {"error": {"message": reason}}, headers)


def filtered(code):
    """How Azure and OpenAI turn a prompt down."""
    return Answer(400, {"error": {"message": "Flagged.", "type": None, "param": "prompt", "code": code}})


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def scripted_server(script):
    """Gives the address. `script` maps a `Call` to an `Answer`, or to the text of a reply, on a thread each."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = script(Call(self.path, dict(self.headers), body, time.monotonic()))
            answer = choice(answer) if isinstance(answer, str) else answer
            content = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
            with suppress(ConnectionError):
                if answer.status:
                    self.send_response_only(answer.status)
                    for name, value in {"Content-Length": len(content), **answer.headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                self.wfile.write(content)

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


@contextmanager
def real_server(model):
    """Gives the address of `transformers serve`. Requests must name the model as `str(model)`."""
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device", "cpu"]
    command += ["--dtype", "float32", "--host", "127.0.0.1", "--port", "0"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1", "OMP_NUM_THREADS": "1"}
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment, start_new_session=True) as process,
    ):
        try:
            deadline = time.monotonic() + 600
            while not (address := re.search(r"running on (http://[\d.:]+)", said := Path(log.name).read_text())):
                assert process.poll() is None, said
                assert time.monotonic() < deadline, said
                time.sleep(0.1)
            yield f"{address[1]}/v1"
        finally:
            # The model has a process of its own, in the server's group.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def tiny_chat_model(folder):
    """A Qwen2 with random weights, a byte for a token, and a chat template. It samples unless told not to."""
    import torch
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    vocabulary = {token: n for n, token in enumerate([*sorted(ByteLevel.alphabet()), "<|endoftext|>"])}
    tokenizer = transformers.Qwen2Tokenizer(vocab=vocabulary, merges=[], chat_template=CHAT_TEMPLATE)
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "extra_special_tokens": ["<|im_start|>"]})
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "initializer_range": 0.2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    ids = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    model = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**sizes, **heads, **ids))
    model.generation_config.do_sample = True
    model.save_pretrained(folder)
    return folder
