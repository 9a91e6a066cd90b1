"""How DeepSpeed is told to shard and reduce, and how each worker's part of the weights reaches it."""

import math
from typing import Any

import torch

from trainers.contract.settings import TrainSettings
from trainers.modeling.deferred import become, fill, format_of, is_deferred, load, load_onto, reader
from trainers.modeling.hardware import DTYPES, REDUCE_BUCKET
from trainers.training.group import Group

FIRST_LOSS_SCALE_POWER = 16
SUB_GROUP = 50_000_000
"""Under ZeRO 3, the elements that AdamW updates at once. Their gradient is copied for it."""


def gathered_elements(parameters: int) -> int:
    """The weights that ZeRO 3 may keep whole for their next use. A 16th spans a layer of any deep model."""
    return min(max(parameters // 16, 10_000_000), 1_000_000_000)


def reduce_bucket(zero_stage: int, parameters: int) -> int:
    """The gradients that are reduced at once. ZeRO 3 holds about three copies of them, in fp32."""
    return min(gathered_elements(parameters) // 4, REDUCE_BUCKET) if zero_stage == 3 else REDUCE_BUCKET


def overlaps(zero_stage: int, workers: int) -> bool:
    """Whether gradients are reduced on a stream of their own, while the backward pass goes on.

    ZeRO 0 and 1 reduce once, in the optimizer's step, and DeepSpeed refuses `overlap_comm` for them.
    """
    return zero_stage >= 2 and workers > 1


def deepspeed_config(settings: TrainSettings, precision: str, workers: int, parameters: int) -> dict[str, Any]:
    sharding: dict[str, Any] = {
        "stage": settings.zero_stage,
        "overlap_comm": overlaps(settings.zero_stage, workers),
    }
    sharding["reduce_bucket_size"] = reduce_bucket(settings.zero_stage, parameters)
    if settings.zero_stage == 3:
        gathered = gathered_elements(parameters)
        sharding |= {"stage3_max_live_parameters": gathered, "stage3_max_reuse_distance": gathered}
        sharding |= {"stage3_prefetch_bucket_size": gathered // 4, "sub_group_size": SUB_GROUP}
    if settings.offload_optimizer:
        sharding["offload_optimizer"] = {"device": "cpu"}
    if settings.offload_parameters:
        sharding["offload_param"] = {"device": "cpu"}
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


def place_weights(model: torch.nn.Module, config: dict[str, Any], precision: str, group: Group) -> None:
    """Read what this worker holds of a model, in the training's format. Under ZeRO 3 that is its share alone."""
    if config["zero_optimization"]["stage"] < 3:
        load_onto(model, group.device, DTYPES[precision])
        return
    import deepspeed  # `plan` reads this module's sizes, and has no process group
    from deepspeed.runtime.keep_in_fp32 import keep_in_fp32_pattern, tensors_to_keep_in_fp32

    # DeepSpeed would widen these itself, but by then they would be rounded.
    pattern = "offload_param" not in config["zero_optimization"] and keep_in_fp32_pattern(
        model, None, DTYPES[precision]
    )
    in_fp32 = {id(tensor) for _, tensor, _ in tensors_to_keep_in_fp32(model, pattern)} if pattern else set()
    sharding = deepspeed.zero.Init(config_dict_or_path=config)
    parameter: Any
    for parameter in model.parameters():
        dtype = format_of(parameter, torch.float32 if id(parameter) in in_fp32 else DTYPES[precision])
        if not is_deferred(parameter):
            load(parameter).data = parameter.data.to(dtype)
            continue
        # Pages that nothing writes to take no memory. DeepSpeed copies this worker's range, and drops the rest.
        sparse, share = torch.empty(parameter.shape, dtype=dtype), math.ceil(parameter.numel() / group.size)
        fill(sparse.view(-1)[group.rank * share :][:share], reader(parameter), group.rank * share)
        become(parameter, sparse)
        sharding._convert_to_deepspeed_param(parameter)  # the public way broadcasts worker 0's whole tensor
        sharding._partition([parameter])
        parameter.data = parameter.data.to(group.device)
    deepspeed.zero.Init(module=model, config_dict_or_path=config)  # for those that were built whole
    for buffer in model.buffers():  # DeepSpeed leaves those of a sharded model where they are
        buffer.data = buffer.data.to(group.device)
