"""The `model` section of a grounded recipe. Defaults are those of the paper's appendix B.3."""

from dataclasses import dataclass

from data_pipeline import setting
from trainers.settings import ModelSettings


@dataclass
class GroundedSettings(ModelSettings):
    references: int = setting(8, "The most gold references given with a theorem; 0 is closed-book.", least=0)
    passage_tokens: int = setting(200, "The most tokens in a theorem with one reference.", least=16)
    target_tokens: int = setting(500, "The most tokens of a proof, with its end token, that are scored.", least=2)
    dropout: float | None = setting(None, "Every dropout rate; by default the model's own.", least=0, below=1)
    width: int = setting(256, "With `scratch`: the hidden size.", least=1)
    layers: int = setting(3, "With `scratch`: layers in the encoder, and in the decoder.", least=1)
    heads: int = setting(4, "With `scratch`: attention heads.", least=1)
