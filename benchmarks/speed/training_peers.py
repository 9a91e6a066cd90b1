"""`Trainer` and TRL's `SFTTrainer` on the same token ids, with fused AdamW and SDPA, and no logs or files."""

import tempfile
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import huggingface_hub
import peft
import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput

from benchmarks.rounds import Timing
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.grounded.model import decoder_prefix
from trainers.modeling.padding import pad
from trainers.training.job import TrainingJob

RATE, IGNORED = 1e-12, -100
# Examples in one pass: a whole padded batch would need several times the memory.
FID_PASS = 4
CPU = torch.device("cpu")

Batch = dict[str, torch.Tensor]


def device_named(device: str) -> torch.device:
    return torch.device("cuda", 0) if device == "cuda" else CPU


def shared_arguments(scratch: str, device: str, size: int, rows_a_pass: int) -> dict[str, Any]:
    return {
        "output_dir": scratch,
        "per_device_train_batch_size": rows_a_pass,
        "gradient_accumulation_steps": size // rows_a_pass,
        "num_train_epochs": 1,
        "learning_rate": RATE,
        "optim": "adamw_torch_fused",
        "use_cpu": device == "cpu",
        "dataloader_pin_memory": device != "cpu",
        "logging_strategy": "no",
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def _epoch(trainer: Any) -> Timing:
    sums: list[torch.Tensor] = []
    times: list[float] = []
    compute_loss = trainer.compute_loss

    def recorded(model: Any, batch: Batch, num_items_in_batch: Any = None) -> Any:
        # A model that is not told the count of the whole batch gives the mean of its own pass.
        count = (batch["labels"] != IGNORED).sum() if num_items_in_batch is None else num_items_in_batch
        loss = compute_loss(model, batch, num_items_in_batch=num_items_in_batch)
        sums.append(loss.detach() * count)
        return loss

    class Clock(transformers.TrainerCallback):  # type: ignore[misc]
        def on_train_begin(self, *_: Any, optimizer: Any, **__: Any) -> None:
            # As on the other side, a pass of the largest batch and the optimizer's state are start-up.
            rows = sorted(trainer.train_dataset, key=lambda row: len(row["labels"]))
            batch = trainer.data_collator(rows[-trainer.args.per_device_train_batch_size :])
            compute_loss(trainer.model.train(), trainer._prepare_inputs(batch)).backward()
            optimizer.step()
            trainer.model.zero_grad()
            trainer.compute_loss = recorded
            times.append(time.time())

        def on_train_end(self, *_: Any, **__: Any) -> None:
            times.append(time.time())

    trainer.add_callback(Clock())
    trainer.train()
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

    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        keys = shared_arguments(scratch, device, job.settings.batch_size, FID_PASS)
        arguments = transformers.TrainingArguments(**keys, remove_unused_columns=False)
        return _epoch(transformers.Trainer(_Fused(model), arguments, collate, list(Shards(job.train))))


class Way(NamedTuple):
    """How a peer fine-tunes. With no options, a pass is padded to its longest row."""

    library: str
    rows_a_pass: int
    options: tuple[tuple[str, Any], ...] = ()


def as_tokens(row: Row) -> Row:
    return {"input_ids": row["prompt"] + row["answer"], "labels": [IGNORED] * len(row["prompt"]) + row["answer"]}


def lora(way: Way, job: TrainingJob, device: str) -> Timing:
    """The model is loaded by the libraries alone. The job's rows stand in the order of length grouping already."""
    settings = job.family.settings
    base = transformers.AutoModelForCausalLM.from_pretrained(settings.name, dtype=torch.float32, use_cache=False)
    adapter = peft.LoraConfig(
        task_type="CAUSAL_LM", r=settings.lora_rank, lora_alpha=settings.lora_alpha, target_modules="all-linear"
    )
    model, tokenizer = (
        peft.get_peft_model(base, adapter),
        transformers.AutoTokenizer.from_pretrained(settings.name),
    )
    rows = list(map(as_tokens, Shards(job.train)))
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        keys = shared_arguments(scratch, device, job.settings.batch_size, way.rows_a_pass)
        keys |= {"train_sampling_strategy": "sequential"}
        if way.library == "Trainer":
            arguments = transformers.TrainingArguments(**keys | dict(way.options))
            return _epoch(
                transformers.Trainer(model, arguments, transformers.DataCollatorForSeq2Seq(tokenizer), rows)
            )
        import datasets  # `make gpu-check` imports this module where neither is installed
        import trl

        huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # TRL reports each trainer that is made
        # Each of these defaults would slow it down, or compute in another format.
        keys |= {"gradient_checkpointing": False, "pad_to_multiple_of": None, "bf16": False, "max_length": None}
        arguments, data = trl.SFTConfig(**keys | dict(way.options)), datasets.Dataset.from_list(rows)
        return _epoch(trl.SFTTrainer(model, arguments, train_dataset=data, processing_class=tokenizer))
