"""Ray Train as the launcher of the loop: a worker for each device, started again when one is lost."""

import dataclasses
import os
import re
import sys
import tempfile
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import ray
from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.config import FailureConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from cluster.runtime.capacity import wait_for_room
from cluster.runtime.console import Screen
from cluster.runtime.placement import Placement
from cluster.runtime.pool import collective_settings, limit_threads
from cluster.runtime.session import Session
from cluster.runtime.switchboard import POLL_SECONDS, Event, Watch
from data_pipeline.core.errors import LESS_IN_TRAINING, InputError, RunError, death_of, is_passing, reason_of
from trainers.training.job import TrainingJob

if TYPE_CHECKING:
    from trainers.training.group import Group

GRACE_SECONDS = 30
GLOO_SOURCE = re.compile(r"\[\S+\.cc:\d+\] ")


class _Lost(Exception):
    """A launch has ended for a reason that another may not meet."""


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL links the GPUs of a node directly only if each worker sees them all


class _OwnProcessGroup(BackendConfig):
    """Ray's torch backend would open the group's store on every interface, so the workers make the group."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


@contextmanager
def _errors_told(board: Any, loop: str, rank: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        known = isinstance(error, InputError | RunError)
        event = {
            "event": "error",
            "kind": _Lost if is_passing(error) else InputError if isinstance(error, InputError) else RunError,
            "message": f"Worker {rank} failed: " * (not known) + GLOO_SOURCE.sub("", reason_of(error)),
            "trace": traceback.format_exc(),
        }
        ray.get(board.put.remote(loop, event))
        raise


def _train(job: TrainingJob, group: "Group", host: str, board: Any, loop: str) -> None:
    from trainers.training.loop import train

    # The loop compares the workers with each other. These files are the driver's.
    for key, file in (("output", job.output / "run.json"), ("cluster.cache", job.train[0])):
        if not file.exists():
            raise InputError(f"{key} is not shared: worker {group.rank}, on {host}, does not see {file}.")
    with Watch(board, loop) as watch:

        def report(event: Event) -> bool:
            if (stops := watch.stops_after(event)) and watch.is_drained:
                board.put.remote(loop, {"event": "preempted"})
            board.put.remote(loop, event)
            return stops

        train(job, group, report)


def _work(config: dict[str, Any]) -> None:
    job, place, board, loop = (config[key] for key in ("job", "placement", "board", "loop"))
    context, host = get_context(), ray.util.get_node_ip_address()
    board.put.remote(loop, {"event": "worker", "actor": ray.get_runtime_context().current_actor, "host": host})
    limit_threads(place.threads)
    os.environ.update(config["environment"] | os.environ)  # a node's own setting wins
    rank, size = context.get_world_rank(), context.get_world_size()
    with _errors_told(board, loop, rank):
        import torch

        from trainers.training.group import joined

        torch.set_num_threads(place.threads)
        if place.gpus:
            from ray.train.torch import get_device

            if not torch.cuda.is_available():
                raise RunError(f"Ray counts GPUs on {host}, but torch {torch.__version__} can use none there.")
        device = get_device() if place.gpus else torch.device("cpu")
        group_joined = joined(device, rank, size, host, broadcast_from_rank_zero, config["timeout"])
        # An error is told before the group closes, so that it comes ahead of the others' lost connections.
        with group_joined as group, _errors_told(board, loop, rank):
            _train(job, group, host, board, loop)
    ray.get(board.put.remote(loop, {"event": "end"}))


def _launch_once(job: TrainingJob, place: Placement, session: Session, on_event: Callable[[Event], None]) -> None:
    board, loop = session.switchboard(), uuid.uuid4().hex
    config = {"job": job, "placement": place, "board": board, "loop": loop, "environment": collective_settings()}
    outcome: Future[Any] = Future()
    errors: list[Event] = []
    workers: list[Event] = []
    with tempfile.TemporaryDirectory(prefix="proofmill-", ignore_cleanup_errors=True) as scratch:
        trainer = DataParallelTrainer(
            _work,
            train_loop_config=config | {"timeout": timedelta(seconds=session.settings.timeout_seconds)},
            backend_config=_OwnProcessGroup(),
            scaling_config=ScalingConfig(
                num_workers=place.workers,
                use_gpu=bool(place.gpus),
                resources_per_worker=place.bundle,
                placement_strategy="PACK",
            ),
            # The loop keeps its own checkpoints, and `launch` decides on restarts.
            run_config=RunConfig(
                name=loop, storage_path=scratch, failure_config=FailureConfig(max_preemption_failures=0)
            ),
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
            for event in ray.get(board.take.remote(loop)):
                {"error": errors.append, "worker": workers.append}.get(event["event"], on_event)(event)
                if event["event"] == "worker" and len(workers) == place.workers:
                    on_event({"event": "placed", "hosts": sorted({worker["host"] for worker in workers})})
        # After one worker's error the others may hang in a collective, and none may outlive its launch.
        for worker in workers if errors else ():
            ray.kill(worker["actor"])
        wait([outcome], GRACE_SECONDS)
    failure = outcome.exception() if outcome.done() else None
    if errors:
        print(errors[0]["trace"], file=sys.stderr)
        raise errors[0]["kind"](errors[0]["message"]) from failure
    if failure:
        raise _Lost(death_of("A training worker", failure, LESS_IN_TRAINING)) from failure


def launch(job: TrainingJob, session: Session, screen: Screen, on_event: Callable[[Event], object]) -> None:
    """Train to the end, or to a pause. Ray must be running."""
    settings, failures, preempted = session.settings, 0, False

    def hear(event: Event) -> None:
        nonlocal failures, preempted
        failures = 0 if event["event"] == "saved" else failures
        preempted = preempted or event["event"] == "preempted"
        on_event(event)

    while True:
        preempted, batch_size = False, job.settings.batch_size
        place = session.placement = wait_for_room(
            session.placement, screen.say, settings.replace_seconds, batch_size
        )
        if place.cut_from:
            # The share of each worker grows, and its memory must not.
            micro = job.settings.micro_batch_size or max(1, batch_size // place.cut_from)
            job = dataclasses.replace(job, settings=dataclasses.replace(job.settings, micro_batch_size=micro))
        try:
            return _launch_once(job, place, session, hear)
        except _Lost as error:
            traceback.print_exc()
            if preempted:
                screen.say("A node is being drained, so training starts again without it.")
            elif (failures := failures + 1) <= settings.max_restarts:
                screen.warn(f"{error} Training starts again ({failures} of {settings.max_restarts}).")
            else:
                raise RunError(f"{error} There are no restarts left (cluster.max_restarts).") from error
