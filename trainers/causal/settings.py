"""The keys that make a language model, and those that sample from it. A family's own extend these."""

from dataclasses import dataclass
from typing import Literal

from data_pipeline import InputError, setting
from data_pipeline.core.documents import Tree
from trainers.contract.settings import Decoding, ModelSettings, TrainSettings
from trainers.contract.unused import Rule, no_samples, one_beam
from trainers.decoding.endpoint_settings import EndpointSettings, check_address
from trainers.modeling.names import SCRATCH

SCRATCH_POSITIONS = 4096


@dataclass
class CausalSettings(ModelSettings):
    baseline: bool = setting(False, "Prompt `model.name` as it is, and train nothing.")
    shots: int = setting(0, "For a baseline: training pairs that are shown as examples.", least=0, below=257)
    endpoint: str | None = setting(None, "For a baseline: an OpenAI-compatible address that serves `model.name`.")
    lora_rank: int = setting(16, "Of the adapter on every linear layer; 0 trains all weights.", least=0)
    lora_alpha: float = setting(32.0, "The adapter's output is scaled by this over its rank.", above=0)
    quantization: Literal["none", "4bit"] = setting("none", "`4bit` is QLoRA: frozen weights in NF4.")
    dropout: float = setting(0.1, "In the adapter.", least=0, below=1)
    width: int = setting(256, "With `scratch`: the hidden size.", least=2)
    layers: int = setting(2, "With `scratch`: the number of layers.", least=1)
    heads: int = setting(4, "With `scratch`: attention heads.", least=1)

    def has_adapter(self) -> bool:
        return bool(self.lora_rank) and self.name != SCRATCH and not self.baseline

    def reads_base(self) -> bool:
        return self.name != SCRATCH and not self.endpoint and (self.has_adapter() or self.baseline)

    def depends_on_seed(self) -> bool:
        return not self.baseline or bool(self.shots) or self.name == SCRATCH

    def is_served(self) -> bool:
        return bool(self.endpoint)

    def check(self) -> None:
        for key in ("shots", "endpoint"):
            if getattr(self, key) and not self.baseline:
                raise InputError(f"model.{key} is for a model that is only prompted. Set model.baseline=true.")
        if self.endpoint:
            check_address(self.endpoint)
            if self.name == SCRATCH:
                raise InputError("model.endpoint needs model.name: the name by which the server knows the model.")
        if self.baseline and self.init_from:
            raise InputError("model.init_from is for training, and model.baseline=true trains nothing.")
        if self.width % (2 * self.heads):
            raise InputError(f"model.width={self.width} must be a multiple of twice model.heads={self.heads}.")
        if self.quantization != "none" and (self.name == SCRATCH or not (self.lora_rank or self.baseline)):
            raise InputError(
                "model.quantization=4bit freezes the weights, so it needs a pretrained model.name "
                "and model.lora_rank above 0."
            )

    def check_training(self, train: TrainSettings) -> None:
        if self.quantization != "none" and train.zero_stage == 3 and not self.baseline:
            raise InputError(
                "model.quantization=4bit cannot go with train.zero_stage=3, which cannot shard packed weights. "
                "Use stage 2, or model.quantization=none."
            )

    def baseline_rules(self, of_training: str) -> list[Rule]:
        """`of_training` lists the family's own keys that only a model that trains has a use for."""
        of_training += " train model.lora_rank model.lora_alpha model.dropout"
        of_a_local_model = "model.vocabulary model.revision model.quantization eval.precision eval.length_penalty"
        of_a_local_model += " eval.gpus"
        return [
            (self.baseline, of_training, "model.baseline=true trains nothing"),
            (self.endpoint, of_a_local_model, "the model runs at model.endpoint"),
            (not self.endpoint, "eval.endpoint", "model.endpoint is not set"),
        ]

    def adapter_rules(self) -> list[Rule]:
        return [
            (self.name == SCRATCH, "model.lora_rank model.lora_alpha", "a model from scratch has no adapter"),
            (not self.lora_rank, "model.lora_alpha", "model.lora_rank is 0"),
        ]


@dataclass
class CausalDecoding(Decoding):
    temperature: float = setting(0.7, "Of the samples.", above=0)
    top_p: float = setting(1.0, "Sample from the likeliest tokens that together have this probability.", above=0)
    top_k: int | None = setting(None, "Sample from this many of the likeliest tokens.", least=1)
    stop: list[str] = setting([], "A reply ends before the first of these texts.")
    gpus: int | None = setting(
        None, "GPUs for each copy of the model; by default the fewest that hold it.", least=1
    )
    endpoint: EndpointSettings = setting(EndpointSettings(), "")

    def recorded(self) -> Tree:
        values = super().recorded()
        del values["endpoint"]["key_variable"], values["gpus"]
        return values

    def names_an_engine(self) -> bool:
        return self.gpus is not None or super().names_an_engine()

    def check_for(self, model: CausalSettings) -> None:
        if self.top_p > 1:
            raise InputError(f"eval.top_p={self.top_p}: must be at most 1.")
        if "" in self.stop:
            raise InputError("eval.stop holds an empty text, at which every reply would end.")
        self.endpoint.check()
        if model.endpoint:
            self.endpoint.variable_for(model.endpoint)
            if self.beams > 1:
                raise InputError(f"eval.beams={self.beams}: model.endpoint cannot search beams.")

    def sampling_rules(self) -> list[Rule]:
        return [no_samples(self, "eval.temperature eval.top_p eval.top_k"), one_beam(self)]
