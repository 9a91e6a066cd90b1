"""A family that fine-tunes any causal model, made of `trainers.causal` alone."""

import json

import pyarrow as pa
import torch

from data_pipeline import Example
from trainers import Family, Phase
from trainers.causal import chat, forward, generation, weights
from trainers.causal.settings import CausalSettings
from trainers.modeling.padding import pad


def frame_of(tokenizer):
    return chat.frame([{"role": "user", "content": "Prove: {}"}], "{}", tokenizer)


class SmallLm(Family):
    Settings = CausalSettings

    def example_columns(self):
        return dict.fromkeys(("prompt", "labels"), pa.list_(pa.int32()))

    def make_examples(self, records, tokenizer):
        before, after = frame_of(tokenizer)
        for record in records:
            source, target = tokenizer.encode(texts := (record["source"], record["target"]))
            columns = {"prompt": before + source + after, "labels": [*target, tokenizer.eos_id]}
            yield Example(record["id"], *texts, len(source), len(target) + 1, columns)

    def build_model(self, tokenizer):
        return weights.build(self.settings, tokenizer, self.device, self.precision)

    def save_model(self, model, folder):
        weights.save(model, self.settings, folder)
        (folder / "base.json").write_text(json.dumps(weights.base_of(self.settings)))

    def load_model(self, folder, tokenizer):
        weights.check_base(json.loads((folder / "base.json").read_text()), self.settings, folder)
        return weights.load(folder, self.settings, self.device, self.precision)

    def phases(self):
        return [Phase("tuning", {"target": 1.0})]

    def counts(self, rows, step):
        return {"target": sum(len(row["labels"]) for row in rows)}

    def losses(self, model, rows, step):
        read, opening = [row["prompt"] + row["labels"][:-1] for row in rows], frame_of(step.tokenizer).before
        layouts = [
            forward.Layout(len(ids), len(row["labels"]), opening) for ids, row in zip(read, rows, strict=True)
        ]
        logits = forward.target_logits(model, model.get_input_embeddings()(pad(read, 0, step.device)[0]), layouts)
        labels = torch.tensor([label for row in rows for label in row["labels"]], device=step.device)
        return {"target": torch.nn.functional.cross_entropy(logits, labels, reduction="sum")}

    def generate(self, model, rows, tokenizer, decoding):
        embed, stops = model.get_input_embeddings(), chat.stop_tokens(model, frame_of(tokenizer), tokenizer)
        prompts = [generation.Prompt(embed(torch.tensor(row["prompt"])), decoding.max_new_tokens) for row in rows]
        return [reply.text for reply in generation.replies(model, prompts, stops, tokenizer, decoding)]
