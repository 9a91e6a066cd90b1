import json
import logging
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from email.utils import formatdate
from itertools import pairwise
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline import InputError, RunError
from data_pipeline.core.storage import Location
from tests.support.services.servers import (
    Answer,
    choice,
    filtered,
    real_server,
    refusal,
    scripted_server,
    tiny_chat_model,
)
from trainers.decoding import endpoint as module
from trainers.decoding.endpoint import Endpoint, Request
from trainers.decoding.endpoint_settings import EndpointSettings, check_address

KEY = "made-up/Key+0123456789&abcdef"
NOON = "Wed, 21 Oct 2015 12:00:00 GMT"
PATIENCE = 60
"""Seconds after which a test that would hang fails."""


@pytest.fixture(autouse=True)
def _quick_and_local(monkeypatch):
    monkeypatch.setattr(module, "FIRST_BACK_OFF", 0.002)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def serve(tmp_path):
    """Gives a client and its server's calls. A list of answers is played in turn, then prompts are echoed."""
    with ExitStack() as stack:

        def start(script=(), **settings):
            calls, answers = [], None if callable(script) else iter(script)

            def recorded(call):
                calls.append(call)
                return script(call) if answers is None else next(answers, call.prompt)

            url = stack.enter_context(scripted_server(recorded))
            return Endpoint(url, "served", EndpointSettings(**settings), Location.of(tmp_path / "cache")), calls

        yield start


def asks(*prompts):
    return [Request([{"role": "user", "content": prompt}], 100, 0.0, 0) for prompt in prompts]


def texts(endpoint, *prompts):
    return [reply.text for reply in endpoint.complete(asks(*prompts))]


def cached(endpoint):
    return sorted(file.read_json()["text"] for file in endpoint.cache.children())


def test_replies_keep_their_order_and_concurrency_is_used_and_bounded(serve):
    together, running, seen = threading.Barrier(3, timeout=PATIENCE), set(), []

    def script(call):
        running.add(call.prompt)
        seen.append(len(running))
        together.wait()
        running.remove(call.prompt)
        return call.prompt

    endpoint, _ = serve(script, concurrency=3)
    prompts = [f" ∀ x : ℝ, x ≤ {n}\n" for n in range(12)]
    assert texts(endpoint, *prompts) == prompts
    assert max(seen) == 3
    assert endpoint.complete([]) == []


def test_nothing_is_sent_twice(serve):
    endpoint, calls = serve()
    first = endpoint.complete(asks("a", "b", "a"))
    assert [reply.text for reply in first] == ["a", "b", "a"]
    assert pickle.loads(pickle.dumps(endpoint)).complete(asks("b", "c"))[0] == first[1]
    assert sorted(call.prompt for call in calls) == ["a", "b", "c"]


def test_the_cache_tells_apart_all_that_can_change_a_reply(serve):
    (endpoint, calls), (elsewhere, other_calls) = serve(), serve()
    [request] = asks("a")
    endpoint.complete([request, *(replace(request, **{key: 1}) for key in ("max_tokens", "temperature", "seed"))])
    elsewhere.complete([request])
    for model, settings in (("other", {}), ("served", {"extra_body": {"top_p": 0.5}}), ("served", {"retries": 0})):
        Endpoint(endpoint.url, model, EndpointSettings(**settings), endpoint.cache).complete([request])
    assert (len(calls), len(other_calls)) == (6, 1)


def test_the_body_can_suit_the_server_and_samples_stay_apart_without_a_seed(serve):
    [request] = asks("a")
    plain, calls = serve()
    plain.complete([request])
    common = {"model": "served", "messages": request.messages}
    assert calls[0].body == {**common, "max_tokens": 100, "temperature": 0, "seed": 0}
    extra = {"temperature": None, "seed": None, "reasoning_effort": "low"}
    suited, calls = serve(max_tokens_field="max_completion_tokens", extra_body=extra)
    suited.complete([request, replace(request, seed=1)])
    assert [call.body for call in calls] == 2 * [
        {**common, "max_completion_tokens": 100, "reasoning_effort": "low"}
    ]


@pytest.mark.parametrize(
    ("end", "query"), [("", ""), ("/", ""), ("/chat/completions/", ""), ("", "?api-version=2024-10-21")]
)
def test_the_path_follows_the_address(tmp_path, end, query):
    with scripted_server(lambda call: call.path) as url:
        endpoint = Endpoint(url + end + query, "served", EndpointSettings(), Location.of(tmp_path))
        assert texts(endpoint, "a") == [f"/v1/chat/completions{query}"]


def test_passing_faults_are_retried_with_longer_and_longer_waits(serve):
    cut_short = Answer(200, b'{"choices": [', {"Content-Length": 99})
    faults = [refusal(408), refusal(429), Answer(None), cut_short, refusal(500), Answer(529, b"<html>")]
    endpoint, calls = serve(faults)
    assert texts(endpoint, "a") == ["a"]
    assert [b.time - a.time >= 0.002 * 2**n for n, (a, b) in enumerate(pairwise(calls))] == 6 * [True]


def test_a_request_that_keeps_failing_is_an_error_and_only_it_is_sent_again(serve):
    endpoint, calls = serve(["a", *3 * [refusal(503, "Overloaded")]], retries=2, concurrency=1)
    with pytest.raises(RunError, match=r'answered 503 .* "b": Overloaded.*eval.endpoint.retries=2'):
        texts(endpoint, "a", "b", "c")
    assert cached(endpoint) == ["a"]
    assert texts(endpoint, "a", "b", "c") == ["a", "b", "c"]
    assert Counter(call.prompt for call in calls) == {"a": 1, "b": 4, "c": 1}


def test_a_silent_server_is_given_up_on(serve):
    over = threading.Event()
    endpoint, _ = serve(lambda call: over.wait(PATIENCE) and "late", retries=1, timeout_seconds=0.02)
    with pytest.raises(RunError, match=r"gave no answer.*eval.endpoint.timeout_seconds=0.02"):
        texts(endpoint, "a")
    over.set()


def test_a_429_holds_back_every_thread_for_as_long_as_it_asks(serve, monkeypatch):
    both, paused, pause_all = threading.Barrier(2, timeout=PATIENCE), threading.Event(), module._Caller.pause_all
    monkeypatch.setattr(module._Caller, "pause_all", lambda *arguments: (pause_all(*arguments), paused.set()))

    def script(call):
        if paused.is_set():
            return call.prompt
        both.wait()
        return refusal(429, Retry_After="0.2") if call.prompt == "a" else paused.wait(PATIENCE) and "b"

    endpoint, calls = serve(script, concurrency=2)
    assert texts(endpoint, "a", "b", "c") == ["a", "b", "c"]
    assert [call.time - calls[1].time >= 0.2 for call in calls[2:]] == [True, True]


@given(st.integers(0, 2**32), st.integers(-1000, 10**6))
def test_retry_after_reads_seconds_and_dates_by_the_servers_clock(now, wait):
    dated = {"Retry-After": formatdate(now + wait, usegmt=True), "Date": formatdate(now, usegmt=True)}
    assert module._retry_after(dated) == module._retry_after({"Retry-After": str(wait)}) == max(wait, 0)


@pytest.mark.parametrize("value", ["", "soon", "nan", "-5", NOON, "Wed, 21 Oct 99999 12:00:00 GMT"])
def test_a_past_or_unreadable_retry_after_asks_for_no_wait(value):
    assert module._retry_after({"Retry-After": value}) == 0


@pytest.mark.parametrize("value", ["3600", "Wed, 21 Oct 2015 13:00:00 GMT"])
def test_an_absurd_wait_is_an_error(serve, value):
    endpoint, _ = serve([refusal(429, Retry_After=value, Date=NOON)])
    with pytest.raises(RunError, match="a wait of 3,600 seconds"):
        texts(endpoint, "a")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (refusal(400, "Too \x1b[2Jlong"), "400 .*: Too \ufffd.2Jlong"),
        (Answer(401, {"error": "Who?"}), r"Who\?.* No key was sent. Name the variable"),
        (Answer(403, b"<p>Not\nyou</p>"), "<p>Not you</p>"),
        (Answer(400, {"error": {"code": "model_not_found", "message": "No content_filter"}}), "Check model.name"),
        (Answer(401, {"error": {"code": "content_filter", "message": "Who?"}}), "No key was sent"),
        (Answer(404, {"detail": "Not Found"}), "Not Found. Check model.name"),
        (Answer(422, {"detail": [{"loc": "seed"}]}), '"loc": "seed"'),
    ],
)
def test_a_refusal_gives_the_reason_and_stops_the_rest(serve, answer, message):
    endpoint, calls = serve([answer], concurrency=1)
    with pytest.raises(InputError, match=message):
        texts(endpoint, "a", "b")
    assert (len(calls), cached(endpoint)) == (1, [])


def test_a_reply_in_flight_at_a_refusal_is_kept_and_a_wait_is_dropped(serve):
    all_three = threading.Barrier(3, timeout=PATIENCE)

    def script(call):
        all_three.wait()
        if call.prompt == "slow":
            threading.Event().wait(0.1)
        return {"bad": refusal(400), "busy": refusal(503, Retry_After="30"), "slow": "paid for"}[call.prompt]

    endpoint, calls = serve(script)
    with pytest.raises(InputError, match='"bad"'):
        texts(endpoint, "slow", "busy", "bad")
    assert (len(calls), cached(endpoint)) == (3, ["paid for"])


@pytest.mark.parametrize(
    "answer",
    [
        choice(7),
        choice([{"type": "text", "text": None}]),
        choice([{"words": "a"}]),
        choice("half", "abort"),
        refusal(200),
        Answer(200, {"choices": []}),
        Answer(200, {"choices": [{"finish_reason": "length"}]}),
        Answer(200, b""),
        Answer(200, b"<html>\xff"),
        Answer(200, b"[" * 100_000),
    ],
)
def test_a_200_with_no_usable_choice_is_no_answer(serve, answer):
    endpoint, calls = serve([answer])
    with pytest.raises(RunError, match="no usable choice"):
        texts(endpoint, "a")
    assert (len(calls), cached(endpoint)) == (1, [])


def test_a_huge_reply_is_refused(serve):
    endpoint, _ = serve([Answer(200, b" " * (module.MAX_REPLY_BYTES + 1))])
    with pytest.raises(RunError, match="over 16,777,216 bytes"):
        texts(endpoint, "a")


def test_what_the_model_itself_wrote_is_an_answer_even_if_empty(serve):
    answers = [choice(None, "length"), choice("half", "length"), choice(""), choice("a\ud83d", None)]
    endpoint, calls = serve(answers, concurrency=1)
    for _ in range(2):
        replies = [(reply.text, reply.cut_off) for reply in endpoint.complete(asks(*"abcd"))]
        assert replies == [("", True), ("half", True), ("", False), ("a\ufffd", False)]
    assert len(calls) == 4


def text_part(text):
    return {"type": "text", "text": text}


THINKING = {"type": "thinking", "thinking": [text_part("A draft.")]}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (
            choice([THINKING, text_part("a "), {"type": "reasoning", "text": "Hm."}, text_part("b")]),
            ("a b", None, ""),
        ),
        (choice("a", reasoning_content="Hm.", refusal=None), ("a", None, "")),
        (choice(None), ("", "empty", "")),
        (choice([]), ("", "empty", "")),
        (choice([THINKING]), ("", "only_reasoning", "")),
        (choice(None, reasoning="Hm."), ("", "only_reasoning", "")),
        (choice("\n", "length", reasoning_content="Hm"), ("", "reasoning_cut_off", "")),
        (choice(None, refusal="I cannot."), ("", "refusal", "I cannot.")),
        (choice([text_part("So"), {"type": "refusal", "refusal": "No."}]), ("", "refusal", "No.")),
        (choice("half", "content_filter"), ("", "content_filter", "")),
        (Answer(200, {"choices": [{"finish_reason": "content_filter"}]}), ("", "content_filter", "")),
        (filtered("content_filter"), ("", "content_filter", "Flagged.")),
        (filtered("invalid_prompt"), ("", "content_filter", "Flagged.")),
        (refusal(400, "Content Exists Risk"), ("", "content_filter", "Content Exists Risk")),
    ],
)
def test_parts_refusals_and_filters_are_one_rows_answer_and_are_cached(serve, answer, expected):
    endpoint, calls = serve([answer], concurrency=1)
    for _ in range(2):
        first, second = endpoint.complete(asks("a", "b"))
        assert ((first.text, first.no_answer, first.refusal), second.text) == (expected, "b")
    assert len(calls) == 2


def test_a_reply_that_an_earlier_release_cached_is_read(serve):
    endpoint, _ = serve()
    texts(endpoint, "a")
    [file] = endpoint.cache.children()
    file.write_bytes(b'{"text": "old", "cut_off": false, "seconds": 1.0}')
    assert texts(endpoint, "a") == ["old"]


@pytest.mark.parametrize("content", [b"", b'{"text": null, "cut_off": false, "seconds": 1.0}'])
def test_a_damaged_cache_file_is_named(serve, content):
    endpoint, _ = serve()
    texts(endpoint, "a")
    [file] = endpoint.cache.children()
    file.write_bytes(content)
    with pytest.raises(InputError, match=f"{file.name} is damaged"):
        texts(endpoint, "a")


def test_the_key_comes_from_its_variable_alone(serve, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login someone password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-server")
    endpoint, calls = serve(key_variable="TEST_KEY")
    texts(endpoint, "a")
    monkeypatch.setenv("TEST_KEY", f"{KEY}\r\n")
    texts(endpoint, "b")
    assert [call.headers.get("Authorization") for call in calls] == [None, f"Bearer {KEY}"]
    assert KEY.encode() not in pickle.dumps(endpoint)
    monkeypatch.setenv("TEST_KEY", f"{KEY}\n{KEY}")
    with pytest.raises(InputError, match=r"^The key in TEST_KEY \S+ must be ASCII, with no space.$"):
        texts(endpoint, "c")


@pytest.mark.parametrize(
    "answer",
    [
        refusal(401, f"Bad key {KEY}"),
        refusal(500, "x" * 480 + KEY),
        Answer(400, json.dumps({"seen": KEY}).replace("/", r"\/").encode()),
        Answer(403, KEY.replace("&", "&amp;").encode()),
        Answer(200, {"headers": KEY}),
        Answer(None, f"Bearer {KEY}\r\n\r\n".encode()),
        refusal(302, Location=f"/login?key={quote(KEY, safe='')}"),
    ],
)
def test_an_echoed_key_is_in_no_message_traceback_log_or_cache(serve, monkeypatch, caplog, answer):
    monkeypatch.setenv("TEST_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    endpoint, _ = serve([f"You sent {KEY}.", answer], retries=0, key_variable="TEST_KEY")
    assert texts(endpoint, "a") == cached(endpoint) == ["You sent [key]."]
    with pytest.raises((InputError, RunError), match=r"\[key\]") as caught:
        texts(endpoint, "b")
    assert "made-up" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_dummy_key_leaves_the_models_words_alone(serve, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "x")
    endpoint, _ = serve(["x ≤ max x y, Bearer x", refusal(401, "x has expired")], key_variable="TEST_KEY")
    assert texts(endpoint, "a") == ["x ≤ max x y, Bearer [key]"]
    with pytest.raises(InputError, match=r"\[key\] has expired"):
        texts(endpoint, "b")


def test_openais_key_goes_to_another_server_only_if_its_variable_is_named(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for settings, sent in (({}, None), ({"key_variable": "OPENAI_API_KEY"}, f"Bearer {KEY}")):
        endpoint, calls = serve(**settings)
        texts(endpoint, "a")
        assert [call.headers.get("Authorization") for call in calls] == [sent]


def test_nothing_that_is_meant_for_openai_reaches_another_server(serve, monkeypatch):
    (elsewhere, diverted), (endpoint, calls) = serve(), serve()
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: private\nHost: private\nX-Team: private")
    monkeypatch.setenv("OPENAI_BASE_URL", elsewhere.url)
    assert texts(endpoint, "a") == ["a"]
    assert ("private" in str(calls), diverted) == (False, [])


def test_a_key_for_loopback_passes_no_proxy(serve, monkeypatch):
    proxy, carried = serve()
    endpoint, calls = serve(key_variable="TEST_KEY")
    for name, value in {"TEST_KEY": KEY, "http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}.items():
        monkeypatch.setenv(name, value)
    texts(endpoint, "a")
    assert (len(calls), carried) == (1, [])


# These addresses are only parsed.
@pytest.mark.parametrize(
    ("url", "default", "takes_a_named_key"),
    [
        ("https://api.openai.com/v1", "OPENAI_API_KEY", True),
        ("HTTPS://API.OpenAI.com:443/v1", "OPENAI_API_KEY", True),
        ("http://api.openai.com/v1", None, False),
        ("https://api.openai.com:8443/v1", None, True),
        ("https://api.openai.com.example/v1", None, True),
        ("https://example/api.openai.com", None, True),
        ("https://example\\.api.openai.com/v1", None, True),
        ("https://api.\u043epenai.com/v1", None, True),
        ("http://localhost:8000/v1", None, True),
        ("http://127.0.0.2/v1", None, True),
        ("http://[::1]:8000/v1", None, True),
        ("http://localhost.example/v1", None, False),
        ("http://127.0.0.1.example/v1", None, False),
        ("http://example\\[::1]/v1", None, False),
        ("http://192.0.2.1:8000/v1", None, False),
    ],
)
def test_which_address_gets_which_key(url, default, takes_a_named_key):
    assert EndpointSettings().variable_for(url) == default
    assert EndpointSettings(key_variable="").variable_for(url) is None
    if takes_a_named_key:
        assert EndpointSettings(key_variable="OWN").variable_for(url) == "OWN"
    else:
        with pytest.raises(InputError, match="has no TLS"):
            EndpointSettings(key_variable="OWN").variable_for(url)


def test_a_redirect_is_not_followed(serve):
    elsewhere, leaked = serve()
    endpoint, _ = serve([refusal(307, Location=elsewhere.url)])
    with pytest.raises(InputError, match=f"moved to {elsewhere.url}. Redirects are not followed"):
        texts(endpoint, "a")
    assert leaked == []


def test_ctrl_c_waits_for_no_request_and_keeps_what_arrived(serve):
    stuck, over = threading.Event(), threading.Event()

    def script(call):
        if call.prompt == "b":
            stuck.set()
            over.wait()
        return call.prompt

    endpoint, _ = serve(script, concurrency=1)
    program = (
        "import pickle, signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "endpoint, requests = pickle.load(sys.stdin.buffer); endpoint.complete(requests)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as process:
        try:
            process.stdin.write(pickle.dumps((endpoint, asks("a", "b"))))
            process.stdin.close()
            assert stuck.wait(PATIENCE)
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == -signal.SIGINT
        finally:
            over.set()
    assert cached(endpoint) == ["a"]


def test_the_estimate_counts_what_is_left_to_pay_and_sends_nothing(serve):
    endpoint, calls = serve()
    texts(endpoint, "paid")
    requests, more = asks("paid", "ℝ" * 28, "ℝ" * 28), asks("paid", "paid")
    counts = "4 requests to served, 1 cached: about 70 tokens in and at most 300 out"
    assert endpoint.estimate(requests, more) == f"{counts}."
    endpoint.settings = EndpointSettings(input_price=1000, output_price=10_000, budget=3.07)
    assert endpoint.estimate(requests, more) == f"{counts}, for a cost of up to about 3.07."
    endpoint.settings.budget = 3.06
    with pytest.raises(InputError, match=r"3.07. That is above eval.endpoint.budget=3.06"):
        endpoint.estimate(requests, more)
    endpoint.settings.budget = 0
    assert endpoint.estimate(asks("paid")).endswith("at most 0 out, for a cost of up to about 0.00.")
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"budget": 0}, "budget"),
        ({"budget": 5, "input_price": 1}, "budget"),
        ({"output_price": 1}, "input_price"),
        ({"key_variable": "gsk_hunter2"}, "key_variable"),
        ({"extra_body": {"max_completion_tokens": 9999}}, "max_tokens_field"),
        ({"extra_body": {"top_p": float("nan")}}, "extra_body.top_p"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(InputError, match=f"eval.endpoint.{named}") as caught:
        EndpointSettings(**settings).check()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "hunter2",
        "localhost:8000/v1",
        "ftp://localhost/v1",
        "http:///v1",
        "http://a..b/v1",
        "http://[::1/v1",
        "http://localhost:hunter2/v1",
        "http://localhost/v1\n",
        "https://hunter2@localhost/v1",
        "https://me:hunter2@localhost/v1",
        "https://localhost/v1?key=hunter2",
        "https://localhost/v1?api-version=1&key=hunter2",
        "https://localhost/v1#hunter2",
        "https://localhost/sk-hunter2hunter2hunter2/v1",
    ],
)
def test_a_bad_address_is_refused_and_not_shown(url):
    with pytest.raises(InputError, match=r"^model.endpoint") as caught:
        check_address(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.slow
def test_a_real_server_writes_what_its_model_does(tmp_path):
    import transformers

    folder = tiny_chat_model(tmp_path / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    greedy = [replace(request, max_tokens=12) for request in asks("∀ n : ℕ, n = n", "Every group is a set.")]
    expected = []
    for request in greedy:
        prompt = tokenizer.apply_chat_template(request.messages, add_generation_prompt=True, return_tensors="pt")
        written = model.generate(**prompt, max_new_tokens=12, do_sample=False)[0, prompt["input_ids"].shape[1] :]
        expected.append((tokenizer.decode(written, skip_special_tokens=True).strip(), True))
    sampled = [replace(greedy[0], temperature=1.0, seed=seed) for seed in (1, 2)]
    cache = Location.of(tmp_path / "cache")
    with real_server(folder) as url:
        endpoint = Endpoint(url, str(folder), EndpointSettings(), cache)
        replies = endpoint.complete(greedy + sampled)
        with pytest.raises(InputError, match=r"answered 400 .*another"):
            Endpoint(url, "another", EndpointSettings(), cache).complete(greedy)
    assert [(reply.text.strip(), reply.cut_off) for reply in replies[:2]] == expected
    assert len({reply.text for reply in replies}) == 4
    assert endpoint.complete(greedy + sampled) == replies
