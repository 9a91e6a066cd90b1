"""How many jobs the cluster has room for at once."""

import dataclasses
from dataclasses import dataclass

from cluster.config.settings import ClusterSettings
from cluster.runtime.placement import Placement, place, workers_that_fit
from cluster.runtime.session import Session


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


def allocate(session: Session, most: int) -> Slots:
    """At most `most` slots of `cluster.workers` each, by default one. Raises InputError if there is no room."""
    workers = session.settings.workers or 1
    settings = dataclasses.replace(session.settings, workers=workers)
    nodes = session.nodes(settings, most)
    alone = place(settings, nodes, session.private)
    least_cpus = settings.cpus_per_worker or min(1, alone.cpus)
    count = min(most, workers_that_fit(nodes, alone.device, least_cpus) // workers)
    together = place(dataclasses.replace(settings, workers=count * workers), nodes, session.private)
    return Slots(
        count, place(dataclasses.replace(settings, cpus_per_worker=together.cpus), nodes, False), settings
    )
