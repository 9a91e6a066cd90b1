"""Ray Train as the launcher of the loop: a worker for each device."""

import os
import tempfile
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import ray
from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.config import FailureConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from cluster.runtime.capacity import wait_for_workers
from cluster.runtime.console import Screen
from cluster.runtime.placement import Placement
from cluster.runtime.pool import collective_settings, limit_threads
from cluster.runtime.session import Session
from cluster.runtime.switchboard import DRAINED, POLL_SECONDS, Watch
from data_pipeline.core import errors
from data_pipeline.core.errors import InputError, MicroBatchError, RunError, TransientError
from trainers.training.events import Event
from trainers.training.job import TrainingJob

GRACE_SECONDS = 30


@dataclass(frozen=True)
class _Joined:
    actor: Any
    host: str


@dataclass(frozen=True)
class _Failed:
    error: InputError | RunError
    trace: str


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL links the GPUs of a node directly only if each worker sees them all


class _OwnProcessGroup(BackendConfig):
    """Ray's torch backend would open the group's store on every interface, so the workers make the group."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


@dataclass(frozen=True)
class _Launch:
    """What each worker is sent. It posts the loop's events to the switchboard, and its own messages."""

    job: TrainingJob
    place: Placement
    board: Any
    timeout: timedelta
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    environment: dict[str, str] = field(default_factory=collective_settings)

    def _post(self, message: Event | _Joined | _Failed | str) -> Any:
        return self.board.put.remote(self.name, message)

    @contextmanager
    def _errors_told(self, rank: int) -> Iterator[None]:
        try:
            with errors.marking_transient():
                yield
        except MicroBatchError as error:
            ray.get(self._post(_Failed(MicroBatchError(error.tokens), traceback.format_exc())))
            raise
        except Exception as error:
            kind = next((kind for kind in (TransientError, InputError) if isinstance(error, kind)), RunError)
            is_whole = isinstance(error, InputError | RunError) and kind is not TransientError
            told = kind(f"Worker {rank} failed: " * (not is_whole) + errors.reason_of(error))
            ray.get(self._post(_Failed(told, traceback.format_exc())))
            raise

    def work(self) -> None:
        job, place, context, host = self.job, self.place, get_context(), ray.util.get_node_ip_address()
        self._post(_Joined(ray.get_runtime_context().current_actor, host))
        limit_threads(place.threads)
        os.environ.update(self.environment | os.environ)  # a node's own setting wins
        rank, size = context.get_world_rank(), context.get_world_size()
        with self._errors_told(rank):
            import torch
            from ray.train.torch import get_device

            from trainers.training.group import joined

            torch.set_num_threads(place.threads)
            if place.gpus and not torch.cuda.is_available():
                raise RunError(f"Ray counts GPUs on {host}, but torch {torch.__version__} can use none there.")
            device = get_device() if place.gpus else torch.device("cpu")
            group_joined = joined(device, rank, size, host, broadcast_from_rank_zero, self.timeout)
            # An error is told before the group closes, so that it comes ahead of the others' lost connections.
            with group_joined as group, self._errors_told(rank), Watch(self.board, self.name) as watch:
                from trainers.training.loop import train

                # The loop compares the workers with each other. These files are the driver's.
                for key, file in (("output", job.output / "run.json"), ("cluster.cache", job.train[0])):
                    if not file.exists():
                        raise InputError(f"{key} is not shared: worker {rank}, on {host}, does not see {file}.")
                train(job, group, lambda event: self._report(event, watch))
        ray.get(self.board.__ray_ready__.remote())  # until it has all that this worker posted

    def _report(self, event: Event, watch: Watch) -> bool:
        if (stops := watch.stops_after(event)) and watch.is_drained:
            self._post(DRAINED)
        self._post(event)
        return stops

    def start(self, scratch: str) -> Future[Any]:
        trainer = DataParallelTrainer(
            self.work,
            backend_config=_OwnProcessGroup(),
            scaling_config=ScalingConfig(
                num_workers=self.place.workers,
                use_gpu=bool(self.place.gpus),
                resources_per_worker=self.place.bundle,
                placement_strategy="PACK",
            ),
            # The loop keeps its own checkpoints, and `Workers.train` decides on restarts.
            run_config=RunConfig(
                name=self.name, storage_path=scratch, failure_config=FailureConfig(max_preemption_failures=0)
            ),
        )
        outcome: Future[Any] = Future()

        def fit() -> None:
            try:
                outcome.set_result(trainer.fit())
            except BaseException as error:
                outcome.set_exception(error)

        # In the main thread, `fit` would take Ctrl-C for itself and exit with 0.
        threading.Thread(target=fit, daemon=True).start()
        return outcome


def launch(job: TrainingJob, session: Session, screen: Screen, on_event: Callable[[Event], object]) -> bool:
    """Train to the end, or to a pause. Ray must be running.

    False if the workers must start again: they left a node that is drained, or need a smaller micro-batch.
    """
    settings, batch_size = session.settings, job.settings.batch_size
    place = wait_for_workers(session.placement, screen.say, settings.replace_seconds, batch_size)
    session.placement = place
    launched = _Launch(job, place, session.switchboard(), timedelta(seconds=settings.timeout_seconds))
    workers: list[_Joined] = []
    failures: list[_Failed] = []
    with tempfile.TemporaryDirectory(prefix="proofmill-", ignore_cleanup_errors=True) as scratch:
        outcome, over, drained = launched.start(scratch), False, False
        while not (over or failures):
            over = bool(wait([outcome], POLL_SECONDS).done)
            for message in ray.get(launched.board.take.remote(launched.name)):
                if isinstance(message, _Joined):
                    workers.append(message)
                    if len(workers) == place.workers and len(hosts := sorted({w.host for w in workers})) > 1:
                        screen.say(f"The workers are on {len(hosts)} nodes: {errors.some_of(hosts)}.")
                elif isinstance(message, _Failed):
                    failures.append(message)
                elif message == DRAINED:
                    drained = True
                    screen.say("There is notice of preemption. Saving a checkpoint.")
                else:
                    on_event(message)
        # After one worker's error the others may hang in a collective, and none may outlive its launch.
        for worker in workers if failures else ():
            ray.kill(worker.actor)
        wait([outcome], GRACE_SECONDS)
    cause = outcome.exception() if outcome.done() else None
    if failures:
        screen.log(failures[0].trace)
        error = failures[0].error
    elif cause:
        error = TransientError(errors.death_of("A training worker", cause, errors.LESS_IN_TRAINING))
    else:
        return True
    if isinstance(error, MicroBatchError):
        on_event({"event": "micro_batch", "tokens": error.tokens, "ran_out": True})
        return False
    if drained and isinstance(error, TransientError):
        screen.say("A node is being drained, so training starts again without it.")
        return False
    raise error from cause
