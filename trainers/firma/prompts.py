"""What stands around a source: the instruction and the shots."""

from collections.abc import Mapping, Sequence

from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.cleaning.lean import with_placeholder
from evaluators.directions import DIRECTIONS, FORMALIZE
from trainers.causal.chat import Frame, frame
from trainers.decoding.replies import Message
from trainers.firma.settings import SOURCE, Prompts

Shot = Mapping[str, str]
"""A training pair: its `id`, `english` and `lean`."""


def messages(prompts: Prompts, direction: str, shots: Sequence[Shot], source: str) -> list[Message]:
    """The conversation that asks for the translation of `source`."""
    turns = [("system", prompts.system)] if prompts.system else []
    instruction: str = getattr(prompts, direction)
    for shot in shots:
        english, lean = shot["english"], shot["lean"]
        given, answer = (english, with_placeholder(lean)) if direction == FORMALIZE else (lean, english)
        turns += [("user", instruction.replace(SOURCE, given)), ("assistant", answer)]
    turns.append(("user", instruction.replace(SOURCE, source)))
    return [{"role": role, "content": content} for role, content in turns]


def frames(prompts: Prompts, shots: Sequence[Shot], tokenizer: Tokenizer) -> dict[str, Frame]:
    advice = "If it has no system role, set model.prompts.system=null."
    return {way: frame(messages(prompts, way, shots, SOURCE), SOURCE, tokenizer, advice) for way in DIRECTIONS}
