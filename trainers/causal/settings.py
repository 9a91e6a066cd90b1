"""The keys that make a causal model: whole, with LoRA, or in 4 bits. A family's `Settings` extend these."""

from dataclasses import dataclass
from typing import Literal

from data_pipeline import InputError, setting
from trainers.contract.settings import ModelSettings, TrainSettings
from trainers.contract.unused import Rule
from trainers.modeling.names import SCRATCH

SCRATCH_POSITIONS = 4096


@dataclass
class CausalSettings(ModelSettings):
    baseline: bool = setting(False, "Prompt `model.name` as it is, and train nothing.")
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
        return self.name != SCRATCH and (self.has_adapter() or self.baseline)

    def check(self) -> None:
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

    def adapter_rules(self) -> list[Rule]:
        return [
            (self.name == SCRATCH, "model.lora_rank model.lora_alpha", "a model from scratch has no adapter"),
            (not self.lora_rank, "model.lora_alpha", "model.lora_rank is 0"),
        ]
