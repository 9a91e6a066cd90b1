import pytest

from cluster.config.settings import ClusterSettings
from cluster.runtime.placement import usable_cores
from cluster.runtime.scheduling.slots import allocate
from cluster.runtime.session import Session


@pytest.mark.parametrize(("workers", "most", "count"), [(1, 9, 4), (1, 3, 3), (2, 9, 2), (3, 9, 1)])
def test_as_many_jobs_run_at_once_as_fit_with_all_their_workers(workers, most, count):
    settings = ClusterSettings(workers=workers, device="cpu", cpus_per_worker=usable_cores() / 4)
    slots = allocate(Session(settings), most)
    assert (slots.count, slots.placement.workers, slots.holds_worker) == (count, workers, workers == 1)
