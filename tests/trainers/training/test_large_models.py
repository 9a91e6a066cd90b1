"""No worker holds a whole pretrained model under ZeRO 3, as it loads, checkpoints, resumes or saves."""

import ctypes
import functools
import gc
import json
import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM

from benchmarks.jobs import cut_to, on_workers, run, with_layout
from benchmarks.memory import resident
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from tests.support.architectures import tiny_config, tiny_folder
from tests.support.jobs import make_job
from trainers.contract.settings import TrainSettings
from trainers.modeling import tensor_files
from trainers.modeling.deferred import deferred, reader
from trainers.modeling.weight_files import fetch_trained
from trainers.training import engine
from trainers.training.checkpoints import reader as checkpoint_reader
from trainers.training.checkpoints.engine_state import EngineState
from trainers.training.checkpoints.reader import Checkpoint
from trainers.training.checkpoints.store import Checkpoints
from trainers.training.loading.models import Models
from trainers.training.zero import gathered_elements, reduce_bucket

M_MMAP_THRESHOLD = -3
RUN = ["data.synthetic_rows=40", "model.lora_rank=0", "train.batch_size=4", "train.max_steps=2"]
RUN += ["train.learning_rate=0.001", "train.warmup_steps=0", "train.activation_checkpointing=true"]
RUN += ["train.zero_stage=3", "train.validate_rows=1", "train.keep_checkpoints=1"]


def random_llama(folder, parameters, layers):
    """In fp32, made a shard at a time. Returns its size in bytes."""
    width = max(1, round((parameters / layers / 12) ** 0.5 / 64)) * 64
    shape = {"hidden_size": width, "intermediate_size": width * 8 // 3, "head_dim": 64, "initializer_range": 0.02}
    shape |= dict.fromkeys(("num_attention_heads", "num_key_value_heads"), width // 64)
    config = tiny_config("llama", **shape, num_hidden_layers=round(parameters / (12 * width**2)))
    (tiny_folder(folder, "llama") / tensor_files.SINGLE).unlink()
    config.save_pretrained(folder)
    with torch.device("meta"):
        shapes = AutoModelForCausalLM.from_config(config).state_dict()

    def values(like):
        return lambda start, stop: torch.randn(stop - start) * 0.02 + (like.ndim == 1)

    tensor_files.save_shards({n: deferred(t.shape, t.dtype, values(t)) for n, t in shapes.items()}, folder)
    return sum(tensor.nbytes for tensor in shapes.values())


def job_of(folder):
    job = make_job(folder / "run", f"model.name={folder / 'base'}", recipe="demo/lm", base=RUN)
    return cut_to(job, Shards(job.train).lengths().argsort()[:4])


class Peaks:
    """For each stretch of a run, what is resident as it begins and at its peak, over an idle worker."""

    def __init__(self, patch):
        gc.collect()
        self.idle, self.found, self.highest, self._patch = resident("VmRSS"), {}, 0, patch

    def watch(self, name, first, last):
        """From a call of the function `first` to the return of `last`. Each is an owner and an attribute."""
        begin, begun = getattr(*first), []

        def beginning(*args, **kwargs):
            if not begun and name not in self.found:
                self.highest = max(self.highest, resident() - self.idle)
                Path("/proc/self/clear_refs").write_text("5")
                begun.append(resident("VmRSS") - self.idle)
            return begin(*args, **kwargs)

        self._patch.setattr(*first, beginning)
        end = getattr(*last)

        def ending(*args, **kwargs):
            result = end(*args, **kwargs)
            if begun:
                self.found[name] = begun.pop(), resident() - self.idle
            return result

        self._patch.setattr(*last, ending)


def measured(job, stop_at, size, group):
    with pytest.MonkeyPatch.context() as patch:
        # A model that is small enough for a quick test would fit in one shard, or in the requests under way.
        patch.setattr(tensor_files, "SHARD_BYTES", min(size // 4, tensor_files.SHARD_BYTES))
        patch.setattr(checkpoint_reader, "REQUEST_BYTES", min(size // 128, checkpoint_reader.REQUEST_BYTES))
        at_once = min(1 + size // 200_000_000, checkpoint_reader.PARALLEL_REQUESTS)
        patch.setattr(checkpoint_reader, "PARALLEL_REQUESTS", at_once)
        peaks = Peaks(patch)
        peaks.watch("loading", (Models, "at"), (engine, "place_weights"))
        peaks.watch("restoring", (EngineState, "restore"), (EngineState, "restore"))
        peaks.watch("checkpoint", (Checkpoints, "begin"), (Checkpoints, "finish"))
        peaks.watch("final model", (Models, "export"), (Models, "export"))
        run(job, group, stop_at)
    peaks.found["whole run"] = 0, max(peaks.highest, resident() - peaks.idle)
    (job.output.parent / f"peaks-{stop_at}-{group.rank}.json").write_json(peaks.found | {"idle": (0, peaks.idle)})


def give_freed_memory_back(group):
    """Or what the allocator keeps from one stretch would hide the next one's peak."""
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 16)


def show(found, share):
    print(f"{len(found)} workers. A share of the weights is {share / 1e6:,.0f}, and of the state 4 times that.")
    for name in found[0]:
        peaks = (f"{worker[name][1] / 1e6:7,.0f} (from {worker[name][0] / 1e6:5,.0f})" for worker in found)
        print(f"  {name:12}", *peaks)


def check_memory(folder, parameters, layers, launches):
    """A step, and then the last. `launches` has the step to stop at, or None, for each count of workers."""
    size, job = random_llama(folder / "base", parameters, layers), job_of(folder)
    zeros_buffers = 4 * (3 * reduce_bucket(3, size // 4) + gathered_elements(size // 4))
    tiny_folder(folder / "idle/base", "llama")
    print(f"\n{size // 4:,} parameters take {size / 1e6:,.0f} MB. Peaks, in MB over an idle worker:")
    for workers, stops in launches.items():
        (place := folder / f"{workers}").mkdir()
        # A worker is idle once it has trained a tiny model, which loads the libraries.
        tiny = replace(job_of(folder / "idle"), output=Location.of(place / "run"))
        tasks = [give_freed_memory_back, functools.partial(run, with_layout(tiny, max_steps=1))]
        on_workers(workers, place, [*tasks, *(functools.partial(measured, job, stop, size) for stop in stops)])
        for stop in stops:
            found = [json.loads((folder / f"peaks-{stop}-{rank}.json").read_text()) for rank in range(workers)]
            show(found, share := size // workers)
            for worker in found:
                assert share / 2 < worker["loading"][1] < share + size / 4
                for name in ["checkpoint"] if stop else ["restoring", "checkpoint"]:
                    before, peak = worker[name]
                    assert peak - before < size / 4, name
                    # The state is the weights, their gradient and two moments.
                    assert peak < 4 * share + zeros_buffers + size / 4, name
                assert stop or worker["final model"][1] < size / 2
    return job


@pytest.mark.slow
def test_no_worker_holds_the_whole_model(tmp_path):
    job = check_memory(tmp_path, 16_000_000, 3, {2: [1, None]})
    model = fetch_trained(job.output / "model")  # it checks each shard's hash
    shards = sorted(file.name for file in model.glob("*.safetensors"))
    assert len(shards) > 2
    assert sorted((job.output / "model/training.json").read_json()["weights"]) == shards
    trained, base = (AutoModelForCausalLM.from_pretrained(f).state_dict() for f in (model, tmp_path / "base"))
    best = (job.output / "model/training.json").read_json()["best_step"]
    with Checkpoint(job.output / f"checkpoints/step-{best:08d}") as checkpoint:
        for name, weight in trained.items():
            assert torch.equal(weight.flatten(), checkpoint.read("weight", name, 0, weight.numel()))
            assert 0 < (weight - base[name]).abs().max() < 0.005  # so each share was read from its own range


@pytest.mark.parametrize("stage", [2, 3])
def test_weights_reach_the_engine_in_the_format_that_it_would_give_them(group, stage):
    values, settings = torch.linspace(0, 1, 15), TrainSettings(precision="bf16", zero_stage=stage)
    model = torch.nn.ModuleDict({name: torch.nn.Linear(3, 5, bias=False) for name in ("router", "layer")})
    model._keep_in_fp32_modules_strict = ["router"]
    for layer in model.values():
        layer.weight = torch.nn.Parameter(deferred((5, 3), torch.float32, reader(values)))
    running = engine.Engine(model, SimpleNamespace(losses=None), settings, group)
    held = {name: getattr(layer.weight, "ds_tensor", layer.weight).flatten() for name, layer in model.items()}
    torch.testing.assert_close(held["layer"], values.bfloat16(), rtol=0, atol=0)
    # Only ZeRO 3 can train weights of two formats.
    torch.testing.assert_close(held["router"], values if stage == 3 else values.bfloat16(), rtol=0, atol=0)
    running.close()


@pytest.mark.acceptance
def test_nor_at_a_billion_parameters(tmp_path):
    parameters = int(float(os.environ.get("PROOFMILL_TEST_PARAMETERS", "1e9")))
    check_memory(tmp_path, parameters, 20, {4: [1], 2: [None]})
