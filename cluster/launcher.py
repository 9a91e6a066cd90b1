"""Ray Train as the launcher of the loop: a worker for each device, and their events back in the driver."""

import tempfile
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import ray
from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from cluster.placement import Placement
from cluster.pool import limit_threads
from data_pipeline.errors import InputError, RunError, first_line
from trainers.job import TrainingJob

POLL_SECONDS = 0.5
GRACE_SECONDS = 30

Event = dict[str, Any]


class _Mailbox:
    def __init__(self) -> None:
        self._events: list[Event] = []

    def put(self, event: Event) -> None:
        self._events.append(event)

    def take(self) -> list[Event]:
        events, self._events = self._events, []
        return events


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL links the GPUs of a node directly only if each worker sees them all


class _OwnProcessGroup(BackendConfig):
    """Ray's torch backend would open the group's store on every interface, so the workers make the group."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


def _work(config: dict[str, Any]) -> None:
    place, mailbox, context = config["placement"], config["mailbox"], get_context()
    limit_threads(place.threads)
    import torch

    from trainers.group import joined

    def report(event: Event) -> None:
        mailbox.put.remote(event)

    torch.set_num_threads(place.threads)
    if place.gpus:
        from ray.train.torch import get_device

    device = get_device() if place.gpus else torch.device("cpu")
    rank, host = context.get_world_rank(), ray.util.get_node_ip_address()
    with joined(device, rank, context.get_world_size(), host, broadcast_from_rank_zero) as group:
        try:
            from trainers.loop import train

            job = config["job"]
            # The loop compares the workers with each other. These files are the driver's.
            for key, file in (("output", job.output / "run.json"), ("cluster.cache", job.train[0])):
                if not file.exists():
                    raise InputError(f"{key} is not shared: worker {rank}, on {host}, does not see {file}.")
            train(job, group, report)
        except Exception as error:
            # Told before the group closes, so that it comes ahead of the others' lost connections.
            known = isinstance(error, InputError | RunError)
            message = str(error) if known else f"Worker {rank} failed: {type(error).__name__}: {first_line(error)}"
            ray.get(
                mailbox.put.remote({"event": "error", "message": message, "input": isinstance(error, InputError)})
            )
            raise
    ray.get(mailbox.put.remote({"event": "end"}))


def launch(job: TrainingJob, place: Placement, on_event: Callable[[Event], None]) -> None:
    """Train to the end. Ray must be running."""
    mailbox: Any = ray.remote(num_cpus=0)(_Mailbox).remote()
    outcome: Future[Any] = Future()
    errors: list[Event] = []
    with tempfile.TemporaryDirectory(prefix="proofmill-", ignore_cleanup_errors=True) as scratch:
        trainer = DataParallelTrainer(
            _work,
            train_loop_config={"job": job, "placement": place, "mailbox": mailbox},
            backend_config=_OwnProcessGroup(),
            scaling_config=ScalingConfig(
                num_workers=place.workers,
                use_gpu=bool(place.gpus),
                resources_per_worker={"CPU": place.cpus} | ({"GPU": 1} if place.gpus else {}),
            ),
            # The loop keeps its own checkpoints; Ray's folder holds nothing that a later job reads.
            run_config=RunConfig(name=uuid.uuid4().hex, storage_path=scratch),
        )

        def fit() -> None:
            try:
                outcome.set_result(trainer.fit())
            except BaseException as error:
                outcome.set_exception(error)

        # In the main thread, `fit` would take Ctrl-C for itself and exit with 0.
        threading.Thread(target=fit, daemon=True).start()
        over = False
        while not (over or errors):
            over = bool(wait([outcome], POLL_SECONDS).done)
            for event in ray.get(mailbox.take.remote()):
                (errors.append if event["event"] == "error" else on_event)(event)
        # After one worker's error the others may hang in a collective, so the wait for them is bounded.
        wait([outcome], GRACE_SECONDS)
    ray.kill(mailbox)
    failure = outcome.exception() if outcome.done() else None
    if errors:
        raise (InputError if errors[0]["input"] else RunError)(errors[0]["message"]) from failure
    if failure:
        raise RunError("A training worker died. Lack of memory is the usual cause.") from failure
