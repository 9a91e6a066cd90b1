"""`trainers.causal` serves a family that is not FIRMA, and agrees with transformers and peft."""

import peft
import pytest
import torch
import transformers

from benchmarks.jobs import run
from data_pipeline.core.shards import Shards
from tests.support.jobs import make_job
from tests.support.services.servers import tiny_chat_model
from trainers import Decoding
from trainers.training.predictor import Predictor


@pytest.mark.parametrize("rank", [0, 2], ids=["whole", "LoRA"])
def test_its_loss_and_its_text_are_those_of_transformers(tmp_path, group, rank):
    base, recipe = tiny_chat_model(tmp_path / "base"), tmp_path / "lm.yaml"
    recipe.write_text("family: tests.support.small_lm:SmallLm\ndata: {path: synthetic, synthetic_rows: 40}")
    keys = [f"model.name={base}", f"model.lora_rank={rank}", "train.max_steps=2", "train.learning_rate=0.01"]
    job = make_job(tmp_path / "run", *keys, recipe=recipe, base=["train.batch_size=4"])
    history, rows, folder = run(job, group), list(Shards(job.valid)), tmp_path / "run/model"

    library = transformers.AutoTokenizer.from_pretrained(base)
    model = transformers.AutoModelForCausalLM.from_pretrained(base if rank else folder)
    model = peft.PeftModel.from_pretrained(model, folder) if rank else model
    assert model.config._attn_implementation == "sdpa"
    assert not any("proofmill_sdpa" in file.read_text() for file in folder.glob("*.json"))
    total, texts = 0, []
    for row in rows:
        turn = {"role": "user", "content": f"Prove: {row['source']}"}
        prompt = library.apply_chat_template([turn], add_generation_prompt=True)["input_ids"]
        ids, labels = torch.tensor([[prompt + row["labels"]], [[-100] * len(prompt) + row["labels"]]])
        total += model(ids, labels=labels).loss.item() * len(row["labels"])
        written = model.generate(input_ids=torch.tensor([prompt]), max_new_tokens=5, do_sample=False)
        texts.append(library.decode(written[0, len(prompt) :], skip_special_tokens=True))
    expected = total / sum(len(row["labels"]) for row in rows)
    assert history[0]["initial_valid_loss"] > history[-1]["valid_loss"] == pytest.approx(expected, rel=1e-4)
    assert Predictor(job.family, job.output / "model", "cpu", "fp32", Decoding(1, 5)).generate(rows) == texts
