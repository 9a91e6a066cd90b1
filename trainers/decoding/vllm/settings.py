"""The keys that choose an engine, and the `eval.vllm` section of a recipe."""

import shlex
from dataclasses import dataclass
from typing import Literal

from data_pipeline import InputError, setting
from data_pipeline.core.documents import Tree
from trainers.contract.settings import Decoding
from trainers.contract.unused import Rule

SERVE = "serve"
LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""The values that vLLM takes as the greatest rank."""


@dataclass
class VllmSettings:
    command: str = setting(
        "vllm", "The program, which may be in another environment. Flags for the server may follow `serve`."
    )
    timeout_seconds: float = setting(
        1800.0, "The longest wait for a server to start, or for its next reply.", above=0, below=1e6
    )

    def words(self) -> tuple[list[str], list[str]]:
        """The command's words before `serve`, and after it. No shell reads them."""
        try:
            words = shlex.split(self.command)
        except ValueError as error:
            raise InputError(f"eval.vllm.command cannot be split into words: {error}.") from error
        end = words.index(SERVE) if SERVE in words else len(words)
        if not end:
            raise InputError("eval.vllm.command must begin with a program, such as /opt/vllm/bin/vllm.")
        return words[:end], words[end + 1 :]


@dataclass
class EngineDecoding(Decoding):
    """The keys of `eval` of a family that generates through an `Engine`."""

    engine: Literal["auto", "transformers", "vllm"] = setting(
        "auto", "`auto` takes vLLM on GPUs, where it is installed and fits the model and the job."
    )
    vllm: VllmSettings = setting(VllmSettings(), "")

    def recorded(self) -> Tree:
        return {key: value for key, value in super().recorded().items() if key != "vllm"}

    def names_an_engine(self) -> bool:
        return self.engine == "vllm" or super().names_an_engine()

    def engine_rule(self) -> Rule:
        return self.engine == "transformers", "eval.vllm", "eval.engine is transformers"
