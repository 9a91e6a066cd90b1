"""Capacity for workers on a cluster that may be busy, scaling up, or short of a node."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import ray
from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.util.placement_group import placement_group, remove_placement_group

from cluster.config.settings import ClusterSettings
from cluster.runtime.placement import WAITING, Node, Placement, workers_that_fit

QUIET_SECONDS = 10
# The autoscaler decides every 5 seconds.
VERDICT_SECONDS = 15


def alive_nodes() -> list[Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def capacity(place: Placement) -> int:
    """How many such workers the nodes hold, busy or not."""
    return workers_that_fit(alive_nodes(), place.device, place.cpus)


@contextmanager
def _demand(place: Placement) -> Iterator[Any]:
    """What an autoscaler sees, and answers."""
    group = placement_group([place.bundle] * place.workers, "PACK")
    try:
        yield group
    finally:
        remove_placement_group(group)


def _scale_up(place: Placement, say: Callable[[str], None]) -> bool:
    """Whether the cluster's autoscaler adds nodes for these workers. It is waited for as long as it tries."""
    client, told = GcsClient(ray.get_runtime_context().gcs_address), False
    with _demand(place) as group:
        last_hope = time.monotonic()
        while capacity(place) < place.workers:
            state = GetClusterStatusReply.FromString(client.get_cluster_status()).autoscaling_state
            if any(group.id.hex() in request.details for request in state.infeasible_gang_resource_requests):
                return False
            if state.pending_instance_requests or state.pending_instances:
                last_hope = time.monotonic()
                if not told:
                    say(f"{WAITING}: it is scaling up for {place}.")
                    told = True
            elif time.monotonic() - last_hope > VERDICT_SECONDS:
                return False
            time.sleep(0.5)
    return True


def grown_nodes(settings: ClusterSettings, jobs: int, say: Callable[[str], None]) -> list[Node]:
    """The nodes, enough for `jobs` jobs if an autoscaler can add them, or else for half as many, and so on."""
    if not is_autoscaler_v2():
        return alive_nodes()
    # With `auto`, GPUs that can be had count as much as those that are there.
    for device in ("cuda", "cpu") if settings.device == "auto" else (settings.device,):
        for halvings in range(jobs.bit_length()):
            workers = (settings.workers or 1) * (jobs >> halvings)
            place = Placement(workers, device, settings.cpus_per_worker or 1, 1)
            if capacity(place) >= workers or _scale_up(place, say):
                return alive_nodes()
        if any(node.get("GPU") for node in alive_nodes()):
            break
    return alive_nodes()


def wait_for_workers(place: Placement, say: Callable[[str], None], patience: float, batch_size: int) -> Placement:
    """`place`, once it is free; or fewer workers, if the nodes have been too few for `patience` seconds."""
    said = ""
    while True:
        with _demand(place) as group:
            whole_at = time.monotonic()
            while not group.wait(min(QUIET_SECONDS, patience + 1)):
                if (fitting := capacity(place)) >= place.workers:
                    whole_at, reason = time.monotonic(), f"it is busy, and cannot yet start {place}"
                elif fitting and time.monotonic() - whole_at > patience:
                    break
                else:
                    reason = f"its nodes hold {fitting} of {place}. A new node is used as soon as it joins"
                if reason != said:
                    say(f"{WAITING}: {(said := reason)}.")
            else:
                return place
        place = replace(place, workers=max(count for count in range(1, fitting + 1) if batch_size % count == 0))
        say(f"No node has come in {patience:g} seconds, so training goes on with {place}.")
