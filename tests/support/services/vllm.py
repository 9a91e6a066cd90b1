"""A script that takes vLLM's command line and answers its requests, with llama.cpp or with a fault.

The flags are those of vLLM 0.36.0. With `--llama-server PROGRAM`, that server does all the generating, on the same
weights: this one only translates. With `--script NAME` there is no model, and a reply is its prompt backwards.
"""

import argparse
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

VERSION = "0.36.0+tests"
LLAMA_SERVER = Path(sys.prefix) / "llama.cpp/bin/llama-server"
FIELDS = {"model", "prompt", "max_tokens", "temperature", "top_p", "top_k", "seed", "stop", "stop_token_ids"}
FIELDS |= {"ignore_eos", "skip_special_tokens", "spaces_between_special_tokens", "return_token_ids"}
LAYERS = {
    **{f"self_attn.{letter}_proj": f"attn_{letter}" for letter in "qkv"},
    **{f"mlp.{name}_proj": f"ffn_{name}" for name in ("gate", "up", "down")},
    **{"self_attn.o_proj": "attn_output", "input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm"},
    **{"model.embed_tokens": "token_embd", "model.norm": "output_norm", "lm_head": "output"},
    "model.layers": "blk",
}


def command(*flags):
    """For `eval.vllm.command`."""
    return shlex.join([sys.executable, "-I", __file__, "serve", *map(str, flags)])


def parse():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--version", action="version", version=VERSION)
    serve = parser.add_subparsers(required=True).add_parser("serve", allow_abbrev=False)
    for name in ("model", "--tokenizer", "--llama-server", "--record"):
        serve.add_argument(name, type=Path)
    for name in ("host", "served-model-name", "script", "gpu-memory-utilization", "distributed-executor-backend"):
        serve.add_argument(f"--{name}")
    for name in ("port", "max-model-len", "tensor-parallel-size"):
        serve.add_argument(f"--{name}", type=int, required=True)
    for name in ("no-trust-remote-code", "enable-prefix-caching", "enable-lora", "disable-uvicorn-access-log"):
        serve.add_argument(f"--{name}", action="store_true")
    serve.add_argument("--dtype", choices=["float32", "bfloat16", "float16"])
    serve.add_argument("--load-format", choices=["safetensors"])
    serve.add_argument("--generation-config", choices=["vllm"], required=True)
    serve.add_argument("--max-lora-rank", type=int, choices=[1, 8, 16, 32, 64, 128, 256, 320, 512])
    serve.add_argument("--lora-modules", type=json.loads)
    return parser.parse_args()


def write_gguf(options, file):
    """A Llama in fp32, with its adapter. Token 7 is spelt `[7]`, so that a stop text can stand for a token."""
    import gguf
    from safetensors.numpy import load_file

    config = json.loads((options.model / "config.json").read_bytes())
    tensors = load_file(options.model / "model.safetensors")
    if options.lora_modules:
        folder = Path(options.lora_modules["path"])
        lora, changes = json.loads((folder / "adapter_config.json").read_bytes()), {}
        for name, tensor in load_file(folder / "adapter_model.safetensors").items():
            changes.setdefault(re.sub(r"^base_model\.model\.|lora_[AB]\.", "", name), {})[name[-8]] = tensor
        for name, pair in changes.items():
            tensors[name] = tensors[name] + lora["lora_alpha"] / lora["r"] * pair["B"] @ pair["A"]
    writer, heads = gguf.GGUFWriter(file, "llama"), config["num_attention_heads"]
    writer.add_context_length(options.max_model_len)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    writer.add_tokenizer_model("rwkv")  # it needs no merges and no special token
    writer.add_token_list([f"[{token}]" for token in range(config["vocab_size"])])
    for name, tensor in tensors.items():
        if re.search("[qk]_proj", name):  # llama.cpp rotates neighbours, and transformers the two halves
            halves = tensor.reshape(-1, 2, config["hidden_size"] // heads // 2, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(re.sub("|".join(LAYERS), lambda part: LAYERS[part[0]], name), tensor.astype("float32"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp(options):
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(options, file := Path(folder, "model.gguf"))
        flags = f"--host 127.0.0.1 --port 0 --threads 1 --parallel 4 --ctx-size {4 * options.max_model_len}"
        flags += " --flash-attn off --cache-type-k f32 --cache-type-v f32 --no-warmup --no-webui"
        with (log := Path(folder, "log")).open("w") as output:
            server = subprocess.Popen([options.llama_server, "--model", file, *flags.split()], stderr=output)
        while not (address := re.search(r"listening on (http://[\d.:]+)", log.read_text(errors="replace"))):
            assert server.poll() is None, log.read_text(errors="replace")
            time.sleep(0.05)

    def complete(body):
        asked = {"prompt": body["prompt"], "n_predict": body["max_tokens"], "return_tokens": True, "min_p": 0}
        asked |= {"temperature": body["temperature"], "seed": body.get("seed", 0) % 2**31}
        asked |= {"top_p": body.get("top_p", 1), "top_k": body.get("top_k", 0)}
        asked["stop"] = [f"[{token}]" for token in body["stop_token_ids"]]
        with urllib.request.urlopen(f"{address[1]}/completion", json.dumps(asked).encode()) as response:
            return json.load(response)["tokens"]

    return complete


def scripted(options):
    key = os.environ["VLLM_API_KEY"]
    if options.script == "fails":
        print(f"(EngineCore pid=1) ERROR [core.py:1] ValueError: No memory is left for {key}.", flush=True)
        sys.exit("RuntimeError: Engine core initialization failed. See root cause above.")
    if options.script == "is_slow":
        print("Loading weights", flush=True)
        time.sleep(600)
    if options.script == "is_stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])

    def complete(body):
        if options.script == "dies" or (options.script == "dies_once" and len(records(options.record)) == 1):
            print("torch.OutOfMemoryError: CUDA out of memory.", flush=True)
            os._exit(3)
        if options.script in ("hangs", "is_stubborn") or (options.script == "holds_7" and 7 in body["prompt"]):
            time.sleep(600)
        tokens = (body["prompt"][::-1] * body["max_tokens"])[: body["max_tokens"]]
        if options.script == "stops_early" or (options.script == "sees_a_stop" and body["stop"]):
            return tokens[:1]
        if options.script == "gives_text":
            return None
        return tokens[: next((n for n, token in enumerate(tokens, 1) if token in body["stop_token_ids"]), None)]

    return complete


def records(file):
    """What `--record` wrote: how each server was started."""
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def main(options):
    if options.record:
        with options.record.open("a") as file:
            file.write(json.dumps({"words": sys.argv, "pid": os.getpid(), "environment": dict(os.environ)}) + "\n")
    complete = llama_cpp(options) if options.llama_server else scripted(options)
    name = options.lora_modules["name"] if options.enable_lora else options.served_model_name

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, document):
            if self.headers["Authorization"] != f"Bearer {os.environ['VLLM_API_KEY']}":
                status, document = 401, {"error": "Unauthorized"}
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        def do_GET(self):
            self.answer(200, {"data": [{"id": name}]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            fits = len(body["prompt"]) + body["max_tokens"] <= options.max_model_len
            if options.script == "refuses" or not (fits and body["model"] == name and body.keys() <= FIELDS):
                return self.answer(400, {"error": {"message": "This request is not valid."}})
            tokens = complete(body)
            ending = "length" if tokens and len(tokens) == body["max_tokens"] else "stop"
            return self.answer(200, {"choices": [{"text": "", "token_ids": tokens, "finish_reason": ending}]})

    ThreadingHTTPServer.request_queue_size = 1024
    ThreadingHTTPServer((options.host, options.port), Handler).serve_forever()


if __name__ == "__main__":
    main(parse())
