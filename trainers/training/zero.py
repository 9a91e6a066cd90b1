"""How DeepSpeed is told to shard and reduce."""

from typing import Any

from trainers.contract.settings import TrainSettings
from trainers.modeling.hardware import REDUCE_BUCKET

FIRST_LOSS_SCALE_POWER = 16


def deepspeed_config(settings: TrainSettings, precision: str) -> dict[str, Any]:
    sharding: dict[str, Any] = {"stage": settings.zero_stage, "overlap_comm": False}
    sharding["reduce_bucket_size"] = REDUCE_BUCKET
    if settings.offload_optimizer:
        sharding["offload_optimizer"] = {"device": "cpu"}
    return {
        "train_micro_batch_size_per_gpu": 1,
        "managed_gradient_accumulation": False,
        "gradient_clipping": settings.clip_norm or 0.0,
        "zero_optimization": sharding,
        "zero_force_ds_cpu_optimizer": False,  # DeepSpeed's own needs a C++ compiler on every node
        # Left alone, it sums micro-batches and workers in the weights' format. It refuses this key for ZeRO 0.
        "data_types": {"grad_accum_dtype": "fp32"} if settings.zero_stage else {},
        "communication_data_type": "fp32",
        # Each of the next two would wait for the device: the timer before every pass, the check in every step.
        # A gradient that is not finite still shows in its norm.
        "timers": {"throughput": {"enabled": False}},
        "bf16": {"enabled": precision == "bf16", "check_grad_overflow": False},
        "fp16": {"enabled": precision == "fp16", "initial_scale_power": FIRST_LOSS_SCALE_POWER},
    }
