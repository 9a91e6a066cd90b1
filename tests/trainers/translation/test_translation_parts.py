"""Each part of the translation models acts on what they write."""

import dataclasses

import pytest
import torch

from benchmarks.jobs import run
from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from tests.support.jobs import column, make_job
from trainers.contract.phase import Step
from trainers.training.predictor import Predictor
from trainers.translation import Translation, transformer
from trainers.translation.model import Pair
from trainers.translation.settings import COLUMNS, SOURCE, TARGET, TranslationDecoding

WIDTH, LSTM = 16, "model.architecture=lstm"
SMALL = [
    *("data.synthetic_rows=200", "data.valid_rows=20", "data.test_rows=7", f"model.width={WIDTH}"),
    *("train.batch_size=8", "train.max_steps=3", "train.warmup_steps=0", "train.learning_rate=0.002"),
]
DECODING = TranslationDecoding(max_new_tokens=20)
pytestmark = pytest.mark.usefixtures("shared_cache")


class Untrained:
    def __init__(self, folder, method, *overrides):
        self.job = make_job(folder / "run", *overrides, recipe=f"demo/{method}", base=SMALL)
        self.tokenizer, self.rows = Tokenizer(self.job.tokenizer.fetch()), Shards(self.job.valid).rows(range(20))
        torch.manual_seed(0)
        self.model = self.job.family.build_model(self.tokenizer).eval().requires_grad_(False)

    def written(self):
        answers = self.job.family.generate(self.model, self.rows, self.tokenizer, DECODING)
        return column(answers, "prediction")


SWITCHES = {
    "attention's scale": ("nmt", lambda model: model.decoders[0].scale.zero_()),
    "input feeding": ("nmt", lambda model: model.decoders[0].layers[0].weight_ih[:, WIDTH:].zero_()),
    "the backward LSTM": ("nmt", lambda model: [p.zero_() for p in model.encoder.backwards.parameters()]),
    "the embedding of the written language": ("unmt", lambda model: model.languages[TARGET].zero_()),
    "the embedding of the read language": ("xlm", lambda model: model.languages[SOURCE].zero_()),
}


@pytest.mark.parametrize("part", SWITCHES)
def test_switching_a_part_off_changes_the_translations(tmp_path, part):
    method, switch_off = SWITCHES[part]
    before = (subject := Untrained(tmp_path, method)).written()
    assert subject.written() == before
    switch_off(subject.model)
    assert subject.written() != before


def test_half_of_a_source_state_has_read_what_follows_and_half_what_precedes(tmp_path):
    model = Untrained(tmp_path, "nmt", "model.layers=1").model
    model.encoder.norm = torch.nn.Identity()  # it would mix the halves
    (plain, other_end, other_start), _ = model.encode([[5, 6, 7], [5, 6, 8], [9, 6, 7]], SOURCE)
    moved = [(states[1] - plain[1]).abs().view(2, -1).amax(dim=1) > 1e-6 for states in (other_end, other_start)]
    assert torch.stack(moved).tolist() == [[False, True], [True, False]]


def test_rotary_positions_give_attention_the_distance_and_change_the_translations(tmp_path, monkeypatch):
    before = (subject := Untrained(tmp_path, "unmt")).written()
    attention, states = subject.model.encoder.layers[0].attention, torch.randn(1, 4, WIDTH)
    last = attention(states, torch.zeros(1, 4), [])[0][0, -1]
    shifted, hidden = torch.cat([states[:, :2], states], dim=1), torch.tensor([[-torch.inf] * 2 + [0.0] * 4])
    torch.testing.assert_close(attention(shifted, hidden, [])[0][0, -1], last)
    assert not torch.allclose(attention(states[:, [2, 1, 0, 3]], torch.zeros(1, 4), [])[0][0, -1], last, atol=1e-4)
    monkeypatch.setattr(transformer, "_rotated", lambda vectors, start: vectors)
    assert subject.written() != before


@pytest.mark.parametrize("more", [(), (LSTM,)])
def test_only_a_shared_layer_of_one_decoder_changes_what_the_other_writes(tmp_path, more):
    before = (subject := Untrained(tmp_path, "unmt", "model.shared_layers=1", *more)).written()
    changed = []
    for layer in reversed(subject.model.decoders[SOURCE].layers):
        for parameter in layer.parameters():
            parameter.zero_()
        changed.append(subject.written() != before)
    assert changed == [False, True]


def test_back_translation_learns_each_sentence_from_the_models_own_translation(tmp_path, group):
    subject = Untrained(tmp_path, "xlm")
    family, model, rows = subject.job.family, subject.model, subject.rows
    step = Step(
        "back_translation", 1, {"back_translation": 1.0}, subject.tokenizer, group.device, (0,), group, model
    )
    rewritten, expected = family.phases()[-1].rewrite(rows, step), 0
    for language, direction in ((SOURCE, "forward"), (TARGET, "reverse")):
        sentences = [row[COLUMNS[language]] for row in rows]
        given = [{"source_ids": sentence} for sentence in sentences]
        decoding = TranslationDecoding(max_new_tokens=5, direction=direction)
        texts = column(family.generate(model, given, subject.tokenizer, decoding), "prediction")
        abroad = [row["back_translation"][language].source for row in rewritten]
        assert subject.tokenizer.decode([tokens[:5] for tokens in abroad]) == texts
        expected += model.losses(list(map(Pair, abroad, sentences)), 1 - language, language).sum()
    assert family.losses(model, rewritten, step)["back_translation"].item() == pytest.approx(expected.item())


class NoBackTranslation(Translation):
    def phases(self):
        *earlier, last = super().phases()
        return [*earlier, dataclasses.replace(last, weights=last.weights | {"back_translation": 0})]


def test_training_with_no_back_translation_gives_other_translations(tmp_path, group):
    subject = Untrained(tmp_path, "unmt")
    job, texts = subject.job, []
    for name, family in (("with", job.family), ("without", NoBackTranslation(job.family.settings))):
        run(dataclasses.replace(job, family=family, output=job.output / name), group)
        texts.append(
            Predictor(family, job.output / name / "model", "cpu", "fp32", DECODING).generate(subject.rows)
        )
    assert texts[0] != texts[1]
