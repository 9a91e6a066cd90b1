"""The vLLM engine against servers that follow a script. tests/cluster/stages/test_engines.py has real ones."""

import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from data_pipeline.core.errors import InputError, RunError, TransientError
from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer
from tests.support.commands import ROOT, survivors, wait_until
from tests.support.services import vllm
from trainers.decoding.engine import Request, Sampling
from trainers.decoding.vllm.client import Served, VllmEngine
from trainers.decoding.vllm.server import cause_in, installed_version
from trainers.decoding.vllm.settings import VllmSettings

EOS = 1


def engine_in(folder, script, seconds=600.0, **served):
    learn_tokenizer(folder, [], 258)
    settings = VllmSettings(vllm.command("--script", script, "--record", folder / "record"), seconds)
    served = Served(lambda _: folder, **{"precision": "fp32", "positions": 1200} | served)
    return closing(VllmEngine(served, Tokenizer(folder), settings, "vllm"))


def backwards(engine, text, most=3, stop=(), seeds=(None,)):
    """The scripted server writes the prompt backwards, again and again. `$` stands for the last token."""
    ids = [EOS if letter == "$" else engine.tokenizer.encode([letter])[0][0] for letter in reversed(text)]
    [(_, replies)] = engine.generate([Request(ids, most, seeds)], Sampling({EOS}, stop))
    return [(reply.text, reply.cut_off) for reply in replies]


def flags_of(record):
    return dict(zip(record["words"], [*record["words"][1:], None], strict=True))


def test_a_reply_ends_at_a_token_a_text_the_limit_or_the_context_length(tmp_path):
    with engine_in(tmp_path, "works") as engine:
        assert backwards(engine, "ab$", seeds=[None, (0, 1)]) == [("ab", False)] * 2
        assert backwards(engine, "abc$") == [("abc", True)]
        assert backwards(engine, "abcd", 9, ["da", "cda"]) == [("ab", False)]
        assert backwards(engine, "a" * 1198, 9) == [("aa", True)]
        with pytest.raises(InputError, match="1,200 tokens fills the model's context length of 1,200"):
            backwards(engine, "a" * 1200)
    started = vllm.records(tmp_path / "record")
    assert [flags_of(record)["--max-model-len"] for record in started] == ["512", "1200"]
    assert not any(psutil.pid_exists(record["pid"]) for record in started)


def test_a_stop_text_that_only_the_server_sees_ends_nothing(tmp_path):
    with engine_in(tmp_path, "sees_a_stop") as engine:
        assert backwards(engine, "ab$", stop=[" a"]) == [("ab", False)]


def test_a_request_is_yielded_while_an_earlier_one_is_in_flight(tmp_path):
    with engine_in(tmp_path, "holds_7") as engine:
        finished = engine.generate([Request([7], 1), Request([8], 1)], Sampling({EOS}))
        assert next(finished)[0] == 1


def test_the_server_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "eth0")
    monkeypatch.setenv("VLLM_API_KEY", "the user's")
    with engine_in(tmp_path, "works", precision="bf16", adapter=tmp_path / "a=b,c", rank=12, gpus=2) as engine:
        assert backwards(engine, "a$") == [("a", False)]
        [record] = vllm.records(tmp_path / "record")
        sockets = psutil.Process(record["pid"]).net_connections()
    assert [held.laddr.ip for held in sockets if held.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
    flags, environment = flags_of(record), record["environment"]
    assert len(key := environment["VLLM_API_KEY"]) == 64
    assert key not in str(record["words"])
    assert not {"http_proxy", "PYTHONPATH"} & environment.keys()
    assert (environment["VLLM_NO_USAGE_STATS"], environment["NCCL_SOCKET_IFNAME"][:2]) == ("1", "lo")
    assert "--no-trust-remote-code" in flags
    assert (flags["--max-lora-rank"], flags["--tensor-parallel-size"], flags["--dtype"]) == ("16", "2", "bfloat16")
    with socket.socket() as client, pytest.raises(ConnectionRefusedError):
        client.connect(("127.0.0.1", int(flags["--port"])))


@pytest.mark.parametrize(
    ("script", "kind", "message"),
    [
        (
            "fails",
            RunError,
            r"did not start\. It ended with status 1\. .*ValueError: No memory is left for \[key\]\.",
        ),
        ("dies", TransientError, "stopped answering.*CUDA out of memory"),
        ("refuses", RunError, "refused a prompt: This request is not valid"),
        ("gives_text", RunError, "no finished reply in token ids"),
        ("stops_early", RunError, "wrote 1 tokens with no end, though the limit was 3"),
    ],
)
def test_a_fault_is_one_message_and_never_a_reply(tmp_path, script, kind, message):
    with engine_in(tmp_path, script) as engine:
        with pytest.raises(RunError, match=message) as raised:
            backwards(engine, "abc")
        assert type(raised.value) is kind
        assert not psutil.pid_exists(vllm.records(tmp_path / "record")[0]["pid"])


def test_silence_has_a_limit(tmp_path):
    with engine_in(tmp_path, "is_slow", 0.3) as engine, pytest.raises(RunError, match="not start within"):
        backwards(engine, "a")
    with engine_in(tmp_path, "holds_7") as engine:
        backwards(engine, "a")
        engine.settings.timeout_seconds = 0.1
        with pytest.raises(TransientError, match=r"no reply within eval\.vllm\.timeout_seconds=0\.1"):
            list(engine.generate([Request([7], 1)], Sampling({EOS})))


@pytest.mark.slow
def test_sigkill_ends_a_server_and_its_children_that_ignore_sigterm(tmp_path):
    code = "import sys, pathlib; from tests.trainers.decoding.test_vllm import *\n"
    code += "with engine_in(pathlib.Path(sys.argv[1]), 'is_stubborn') as engine: backwards(engine, 'a')"
    with psutil.Popen([sys.executable, "-c", code, tmp_path], cwd=ROOT, stderr=subprocess.PIPE) as owner:
        try:
            wait_until(lambda: len(owner.children(recursive=True)) == 3, owner)
            family = owner.children(recursive=True)
            [scratch] = {word for child in family for word in child.cmdline() if "proofmill-vllm-" in word}
        finally:
            owner.kill()
    assert not survivors(family, 60)
    assert not Path(scratch).exists()


def test_the_cause_is_the_error_and_not_its_consequence():
    log = (
        "(APIServer pid=5) pydantic_core._pydantic_core.ValidationError: 1 validation error for ModelConfig\n"
        "(APIServer pid=5)   Value error, Model architectures ['X'] are not supported\x1b[0m\n"
        "RuntimeError: Engine core initialization failed. See root cause above.\n"
    )
    assert "['X'] are not supported" in cause_in(log)
    assert "\x1b" not in cause_in(log)
    assert cause_in("one\nKilled\n\n") == "Killed"


def test_the_command_is_words_and_no_shell_reads_it(tmp_path):
    assert installed_version(VllmSettings(vllm.command("--script", "works"))) == vllm.VERSION
    assert VllmSettings("'/my env/vllm' serve --a '$B'").words() == (["/my env/vllm"], ["--a", "$B"])
    for command, message in {
        f"true; touch {tmp_path}/made": "is not installed",
        "true": "does not tell its version",
        "sh -c 'echo 0.9.2'": r"is vLLM 0\.9\.2, and 0\.10\.2 or later",
        str(tmp_path): "does not run",
        "'vllm": "cannot be split",
        "serve": "must begin with a program",
    }.items():
        with pytest.raises(InputError, match=message):
            installed_version(VllmSettings(command))
    assert not (tmp_path / "made").exists()
