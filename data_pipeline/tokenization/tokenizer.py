"""A model's tokenizer, read from its saved files with the `tokenizers` library alone, so it loads at once."""

import functools
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import tokenizers
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

from data_pipeline.core.errors import InputError
from data_pipeline.core.hashing import digest, file_digest
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.byte_level import BYTE_OF, WordCache, is_plain

DEFINITION, CONFIG, CHAT_TEMPLATE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
MODEL_FACTS = "model_facts.json"


@dataclass(frozen=True)
class ModelFacts:
    """What making examples must know of the model. It is among the tokenizer's files, so no torch is needed."""

    encoder_decoder: bool = False
    context_length: int | None = None
    eos_ids: list[int] = field(default_factory=list)
    """Those of the model's own generation settings."""
    thinking: bool | None = None
    """The value of `enable_thinking`, for a chat template that has it."""

    def save(self, folder: Path) -> None:
        (folder / MODEL_FACTS).write_text(json.dumps(asdict(self)))


def _bytes_of(token: str) -> bytes:
    if fallback := re.fullmatch(r"<0x([0-9A-F]{2})>", token):
        return bytes.fromhex(fallback[1])
    return bytes(BYTE_OF[letter] for letter in token) if set(token) <= BYTE_OF.keys() else b""


def _load(folder: Path) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer.from_file(str(folder / DEFINITION))
    backend.no_truncation()
    backend.no_padding()
    return backend


class Tokenizer:
    """Text is only ever text: a `</s>` in a proof is spelt out, and decoding tidies nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._backend = _load(folder)
        self._backend.encode_special_tokens = True
        config = json.loads((folder / CONFIG).read_bytes())
        # An encoder such as BERT ends a text with its separator.
        if not (end := config.get("eos_token") or config.get("sep_token")):
            raise InputError("The tokenizer of model.name has no end-of-sequence token, so it cannot write text.")
        self.spells_any_text, self._words = is_plain(self._backend), WordCache(self._backend)
        """Whether decoding is sure to give a text back, so that nobody need check."""
        ids = self._backend.get_vocab()
        self.eos_id: int = ids[end]
        self.pad_id: int = ids[config.get("pad_token") or end]
        mask = config.get("mask_token") or "<extra_id_0>"
        self.mask: list[int] = [ids[mask]] if mask in ids else self.encode([" <mask>"])[0]
        """What stands for hidden text: BART's mask, T5's first sentinel, or else the word spelt out."""
        self.size: int = self._backend.get_vocab_size()
        probe = self._backend.encode("x")
        inside = [index for index, special in enumerate(probe.special_tokens_mask) if not special]
        self.prefix: list[int] = probe.ids[: inside[0]]
        """Special tokens that the model expects before a text."""
        self.suffix: list[int] = probe.ids[inside[-1] + 1 :]
        """Special tokens that the model expects after a text."""

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids, with no special tokens around them."""
        known = list(map(self._words.encode, texts)) if self.spells_any_text else [None] * len(texts)
        others = [text for text, ids in zip(texts, known, strict=True) if ids is None]
        encodings = iter(self._backend.encode_batch_fast(others, add_special_tokens=False))
        return [next(encodings).ids if ids is None else ids for ids in known]

    def encode_with_spans(self, texts: Sequence[str]) -> list[tuple[list[int], list[tuple[int, int]]]]:
        """The ids, and the characters that each token stands for."""
        encodings = self._backend.encode_batch(list(texts), add_special_tokens=False)
        return [(encoding.ids, encoding.offsets) for encoding in encodings]

    def encode_markup(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """As `encode_with_spans`, for what a chat template wrote: here a special token's name is that token."""
        encoding = self._markup_backend.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    @functools.cached_property
    def _markup_backend(self) -> tokenizers.Tokenizer:
        return _load(self.folder)

    @functools.cached_property
    def model(self) -> ModelFacts:
        file = self.folder / MODEL_FACTS
        return ModelFacts(**json.loads(file.read_bytes())) if file.exists() else ModelFacts()

    @functools.cached_property
    def added(self) -> dict[int, str]:
        """The name of each token that is matched whole, special or not."""
        return {token: added.content for token, added in self._backend.get_added_tokens_decoder().items()}

    def names(self, ids: Iterable[int]) -> list[str]:
        return [self._backend.id_to_token(token) or "" for token in ids]

    def decode(self, ids: Sequence[Sequence[int]], special: bool = False) -> list[str]:
        return list(self._backend.decode_batch(ids, skip_special_tokens=not special))

    @functools.cached_property
    def special(self) -> set[int]:
        return {token for token, added in self._backend.get_added_tokens_decoder().items() if added.special}

    @functools.cached_property
    def pieces(self) -> list[bytes]:
        """What each token adds to a text, in UTF-8. A special token adds nothing."""
        anchor = self.encode(["a"])[0]
        [start] = self.decode([anchor])
        texts = self.decode([[*anchor, token] for token in range(self.size)])
        pieces = [text.removeprefix(start).encode() for text in texts]
        for token, text in enumerate(texts):
            if "\ufffd" in text:  # part of a character, which decoding cannot show
                pieces[token] = _bytes_of(self._backend.id_to_token(token) or "") or pieces[token]
        return pieces

    def files(self) -> list[Path]:
        """The tokenizer's files, out of a folder that may hold a model too."""
        names = DEFINITION, CONFIG, CHAT_TEMPLATE, MODEL_FACTS
        return [file for name in names if (file := self.folder / name).exists()]

    @staticmethod
    def digest(folder: Location) -> str:
        config = (folder / CONFIG).read_json()
        others = [file_digest(file) for file in (folder / CHAT_TEMPLATE, folder / MODEL_FACTS) if file.exists()]
        return digest(file_digest(folder / DEFINITION), config.get("eos_token"), config.get("pad_token"), *others)


def add_token(folder: Path, text: str) -> None:
    backend = tokenizers.Tokenizer.from_file(str(folder / DEFINITION))
    backend.add_tokens([tokenizers.AddedToken(text, normalized=False)])
    backend.save(str(folder / DEFINITION))


def learn_tokenizer(folder: Path, texts: Iterable[str], size: int) -> None:
    """Write a byte-level BPE tokenizer, which can spell any text, in the layout that transformers loads."""
    special = {"pad_token": "<pad>", "eos_token": "</s>"}
    backend = tokenizers.Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=list(special.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(texts, trainer)
    end = ("</s>", backend.token_to_id("</s>"))
    backend.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[end])
    backend.save(str(folder / DEFINITION))
    config = {"tokenizer_class": "TokenizersBackend", "clean_up_tokenization_spaces": False, **special}
    (folder / CONFIG).write_text(json.dumps(config, indent=2))
