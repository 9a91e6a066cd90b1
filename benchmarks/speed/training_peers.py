"""The Transformers `Trainer` on the same token ids, with fused AdamW and SDPA, and nothing logged or saved."""

import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput

from benchmarks.rounds import Timing
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.directions import DIRECTIONS
from trainers.firma.sides import OPPOSITE
from trainers.grounded.model import decoder_prefix
from trainers.modeling.padding import pad
from trainers.training.job import TrainingJob

RATE, IGNORED = 1e-12, -100
# Examples in one pass: a whole padded batch would need several times the memory.
FID_PASS = 4
LORA_WAYS = ("dynamic padding", "length grouping", "packing")
CPU = torch.device("cpu")

Batch = dict[str, torch.Tensor]


def device_named(device: str) -> torch.device:
    return torch.device("cuda", 0) if device == "cuda" else CPU


def _epoch(
    model: Any,
    rows: Sequence[Row],
    collate: Callable[..., Batch],
    size: int,
    device: str,
    shuffled: bool,
    passes: int = 1,
) -> Timing:
    sums: list[torch.Tensor] = []
    times: list[float] = []

    class Clock(transformers.TrainerCallback):  # type: ignore[misc]
        def on_train_begin(self, *_: Any, optimizer: Any, **__: Any) -> None:
            # As on the other side, a pass of the largest batch and the optimizer's state are start-up.
            longest = sorted(rows, key=lambda row: len(row["labels"]))[-size // passes :]
            batch = {key: value.to(device) for key, value in collate(longest).items()}
            model(**batch).loss.backward()
            optimizer.step()
            model.zero_grad()
            model.register_forward_hook(record, with_kwargs=True)
            times.append(time.time())

        def on_train_end(self, *_: Any, **__: Any) -> None:
            times.append(time.time())

    def record(_: Any, __: Any, batch: Batch, output: Any) -> None:
        sums.append(output.loss.detach() * (batch["labels"] != IGNORED).sum())

    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            per_device_train_batch_size=size // passes,
            gradient_accumulation_steps=passes,
            num_train_epochs=1,
            learning_rate=RATE,
            optim="adamw_torch_fused",
            train_sampling_strategy="random" if shuffled else "sequential",
            use_cpu=device == "cpu",
            dataloader_pin_memory=device != "cpu",
            remove_unused_columns=False,
            logging_strategy="no",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        transformers.Trainer(model, arguments, collate, rows, callbacks=[Clock()]).train()
    return Timing(times[0], times[1], float(sum(sums)))


class _Fused(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, decoder_input_ids: Any, labels: Any) -> Any:
        states = self.model.get_encoder()(input_ids.flatten(0, 1), attention_mask.flatten(0, 1)).last_hidden_state
        return self.model(
            encoder_outputs=BaseModelOutput(states.view(len(input_ids), -1, states.shape[-1])),
            attention_mask=attention_mask.flatten(1),
            decoder_input_ids=decoder_input_ids,
            labels=labels,
            use_cache=False,
        )


def fusion_in_decoder(job: TrainingJob, device: str) -> Timing:
    """Every example has all its passages, at their full length. Targets are padded to the batch's longest."""
    tokenizer, settings = Tokenizer(job.tokenizer.fetch()), job.family.settings
    model = job.family.build_model(tokenizer)
    prefix = decoder_prefix(model, tokenizer)

    def collate(rows: Sequence[Row]) -> Batch:
        ids = torch.full([len(rows), settings.references, settings.passage_tokens], tokenizer.pad_id)
        mask = torch.zeros_like(ids)
        for row, example in enumerate(rows):
            for number, passage in enumerate(example["passages"]):
                ids[row, number, : len(passage)], mask[row, number, : len(passage)] = torch.tensor(passage), 1
        inputs, _ = pad([prefix + row["labels"][:-1] for row in rows], tokenizer.pad_id, CPU)
        labels, _ = pad([[IGNORED] * (len(prefix) - 1) + row["labels"] for row in rows], IGNORED, CPU)
        return {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": inputs, "labels": labels}

    rows, size = list(Shards(job.train)), job.settings.batch_size
    return _epoch(_Fused(model), rows, collate, size, device, shuffled=True, passes=size // FID_PASS)


def lora(way: str, job: TrainingJob, device: str) -> Timing:
    """The job's rows stand in the batches of length grouping already."""
    tokenizer = Tokenizer(job.tokenizer.fetch())
    model: Any = job.family.build_model(tokenizer)
    model.language.config.use_cache, rows = False, []
    for pair in Shards(job.train):
        for direction in DIRECTIONS:
            before, after = model.frames[direction]
            prompt = [*before, *pair[direction]["tokens"], *after]
            target = [*pair[OPPOSITE[direction]]["tokens"], tokenizer.eos_id]
            rows.append({"input_ids": prompt + target, "labels": [IGNORED] * len(prompt) + target})
    library = transformers.AutoTokenizer.from_pretrained(tokenizer.folder)
    collate = (
        transformers.DataCollatorWithFlattening()
        if way == "packing"
        else transformers.DataCollatorForSeq2Seq(library)
    )
    size = len(DIRECTIONS) * job.settings.batch_size
    return _epoch(model.language, rows, collate, size, device, shuffled=way != "length grouping")
