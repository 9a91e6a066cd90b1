"""Many jobs side by side: how many the cluster has room for, and the process that takes one after another."""

import dataclasses
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cluster.config.settings import ClusterSettings
from cluster.runtime.console import Screen
from cluster.runtime.placement import Placement, place, room_for_workers
from cluster.runtime.pool import limit_threads
from cluster.runtime.session import Session
from cluster.runtime.workers import InProcess, OnEvent, OnRay, Workers
from trainers.training.job import TrainingJob

if TYPE_CHECKING:
    from trainers.training.group import Group


@dataclass(frozen=True)
class Slots:
    """Room for `count` jobs at once, all of whose workers fit together, so none can wait for ever on another."""

    count: int
    placement: Placement
    """Of one job."""
    settings: ClusterSettings

    @property
    def holds_worker(self) -> bool:
        """A job of one worker trains in the slot's own process. One of several starts Ray Train from there."""
        return self.placement.workers == 1

    @property
    def cpus(self) -> float:
        """What the slot's own process must reserve."""
        return self.placement.cpus * self.holds_worker

    @property
    def gpus(self) -> int:
        return self.placement.gpus * self.holds_worker


def share_out(session: Session, most: int) -> Slots:
    """At most `most` slots of `cluster.workers` each, by default one. Raises InputError if there is no room."""
    workers = session.settings.workers or 1
    settings = dataclasses.replace(session.settings, workers=workers)
    nodes = session.nodes(settings, most)
    alone = place(settings, nodes, session.private)
    least_cpus = settings.cpus_per_worker or min(1, alone.cpus)
    count = min(most, room_for_workers(nodes, alone.device, least_cpus) // workers)
    together = place(dataclasses.replace(settings, workers=count * workers), nodes, session.private)
    return Slots(
        count, place(dataclasses.replace(settings, cpus_per_worker=together.cpus), nodes, False), settings
    )


class _InSlot(InProcess):
    def train(self, job: TrainingJob, on_event: OnEvent) -> None:
        from cluster.runtime.switchboard import Watch, switchboard
        from trainers.training.loop import train

        with Watch(switchboard(), uuid.uuid4().hex) as watch:
            train(job, self.group, lambda event: on_event(event) or watch.stops_after(event))


class Slot:
    """Lives in a Ray actor. Its imports and its process group outlast each job, which is why it is quick."""

    def __init__(self, slots: Slots) -> None:
        self.slots, self._stack = slots, ExitStack()
        self._group: Group | None = None
        limit_threads(slots.placement.threads)

    def workers(self, screen: Screen) -> Workers:
        place = self.slots.placement
        if not self.slots.holds_worker:
            device: Any = place.device
            settings = dataclasses.replace(
                self.slots.settings, address=None, device=device, cpus_per_worker=place.cpus
            )
            return OnRay(Session(settings, screen), screen)
        if self._group is None:
            import torch

            from trainers.training.group import joined

            torch.set_num_threads(place.threads)
            own = torch.device("cuda:0" if place.gpus else "cpu")  # Ray shows an actor its own GPU alone
            self._group = self._stack.enter_context(joined(own))
        return _InSlot(self._group)
