"""The `eval.endpoint` section of a recipe, and what an endpoint's address may be."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Any, Literal
from urllib.parse import urlsplit

from data_pipeline import InputError, setting

# An override of these would make the estimate wrong, or the reply unreadable.
FIXED_FIELDS = ("model", "messages", "max_tokens", "max_completion_tokens", "n", "stream")
OPENAI_KEY, OPENAI_HOST = "OPENAI_API_KEY", "api.openai.com"


@dataclass
class EndpointSettings:
    key_variable: str | None = setting(
        None,
        f"The environment variable that holds the key. By default {OPENAI_KEY} for OpenAI, and none elsewhere.",
    )
    concurrency: int = setting(8, "The most requests in flight.", least=1, below=1025)
    retries: int = setting(6, "Further tries after a 408, 429, 5xx or lost connection.", least=0, below=101)
    timeout_seconds: float = setting(600.0, "How long the server may be silent in one try.", above=0, below=1e6)
    input_price: float | None = setting(None, "The price of a million prompt tokens.", least=0)
    output_price: float | None = setting(None, "The price of a million written tokens.", least=0)
    budget: float | None = setting(None, "The most that the estimated cost may be. Needs both prices.", least=0)
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = setting(
        "max_tokens", "What the server calls the limit on a reply's length."
    )
    extra_body: dict[str, Any] = setting({}, "More fields for each request. `null` leaves a field out.")

    def variable_for(self, url: str) -> str | None:
        """The variable whose key goes to an address."""
        parts = urlsplit(url)
        # The whole authority is compared, since parsers disagree on the host of an odd one.
        is_openai = parts.scheme == "https" and parts.netloc.lower() in (OPENAI_HOST, f"{OPENAI_HOST}:443")
        if self.key_variable is None:
            return OPENAI_KEY if is_openai else None
        if self.key_variable and parts.scheme != "https" and not is_loopback(url):
            raise InputError(
                f"model.endpoint={url} has no TLS, so anyone on the way could read the key in {self.key_variable} "
                "(eval.endpoint.key_variable). Use https, a tunnel to localhost, or no key."
            )
        return self.key_variable or None

    def check(self) -> None:
        # The value is not shown: it may be the key itself.
        if not re.fullmatch(r"([A-Z_][A-Z0-9_]*)?", self.key_variable or ""):
            raise InputError(
                "eval.endpoint.key_variable must be the name of an environment variable, in capitals, "
                "such as OPENAI_API_KEY. The key itself goes in that variable."
            )
        if self.budget is not None and None in (self.input_price, self.output_price):
            raise InputError(
                "eval.endpoint.budget needs eval.endpoint.input_price and eval.endpoint.output_price."
            )
        if (self.input_price is None) != (self.output_price is None):
            raise InputError("Set both eval.endpoint.input_price and eval.endpoint.output_price, or neither.")
        for field, value in self.extra_body.items():
            key = f"eval.endpoint.extra_body.{field}"
            if field in FIXED_FIELDS:
                hint = " To rename the limit, use eval.endpoint.max_tokens_field." if "tokens" in field else ""
                raise InputError(f"{key} cannot be set, since the estimate and the scores rely on it.{hint}")
            try:
                json.dumps({field: value, "": None}, allow_nan=False, sort_keys=True)
            except (TypeError, ValueError) as error:
                raise InputError(f"{key} cannot be written as JSON: {error}") from error


def is_loopback(url: str) -> bool:
    host = re.sub(r":\d+$", "", urlsplit(url).netloc.lower())
    with suppress(ValueError):
        return host in ("localhost", "[::1]") or IPv4Address(host).is_loopback
    return False


def check_address(url: str) -> None:
    """Refuse all but an http(s) address that is safe to store. No message shows it, in case it is not."""
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        valid = parts.scheme in ("http", "https") and host and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise InputError("model.endpoint must be an http or https address, such as http://localhost:8000/v1.")
    plain_query = re.fullmatch(r"(api-version=[\w.-]+)?", parts.query)
    if "@" in parts.netloc or parts.fragment or not plain_query or re.search(r"\bsk-[\w-]{20}", parts.path):
        raise InputError(
            "model.endpoint is stored, so it must hold no user, password, key or fragment, and no query but "
            "api-version. Put the key in the variable that eval.endpoint.key_variable names."
        )
