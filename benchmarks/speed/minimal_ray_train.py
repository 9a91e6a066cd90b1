"""The least that trains the demo's model on 2 workers with Ray Train and DeepSpeed.

Usage: python benchmarks/speed/minimal_ray_train.py FOLDER. It marks its first step with a file there.
"""

import sys
from pathlib import Path

import ray
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer


def loop(config: dict[str, str]) -> None:
    import deepspeed
    import torch
    import transformers

    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # else it compiles C++
    stack = {"layers": 2, "attention_heads": 4, "ffn_dim": 256}
    shape = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in stack.items()}
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(vocab_size=600, d_model=64, **shape))
    settings = {"train_micro_batch_size_per_gpu": 16, "zero_optimization": {"stage": 2}}
    engine, *_ = deepspeed.initialize(
        model=model, optimizer=torch.optim.AdamW(model.parameters()), config=settings
    )
    ids = torch.randint(3, 600, (16, 40))
    engine.backward(engine(input_ids=ids, labels=ids).loss)
    engine.step()
    Path(config["folder"], "history.jsonl").write_text("\n")


if __name__ == "__main__":
    ray.init(address="local", include_dashboard=False)
    TorchTrainer(
        loop,
        train_loop_config={"folder": sys.argv[1]},
        torch_config=TorchConfig(backend="gloo"),
        scaling_config=ScalingConfig(num_workers=2),
        run_config=RunConfig(storage_path=sys.argv[1]),
    ).fit()
