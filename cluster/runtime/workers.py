"""Where a job's stages run: on Ray, or one after another in this process."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from cluster.runtime.console import Screen
from cluster.runtime.interruption import Deferral
from cluster.runtime.placement import Placement
from cluster.runtime.pool import Pool
from cluster.runtime.scoring import scoring_mapper
from cluster.runtime.session import Session
from data_pipeline.core.shards import Mapper, map_in_process
from trainers.training.job import TrainingJob

if TYPE_CHECKING:
    from trainers.training.group import Group

OnEvent = Callable[[dict[str, Any]], bool | None]


class Workers(Protocol):
    def placement(self) -> Placement:
        """Raises InputError if the recipe asks for more than there is."""

    def pool(self, title: str, for_model: bool = False) -> Mapper: ...

    def scorer(self) -> Mapper: ...

    def train(self, job: TrainingJob, on_event: OnEvent) -> None: ...


@dataclass(frozen=True)
class OnRay:
    session: Session
    screen: Screen

    def placement(self) -> Placement:
        return self.session.placement

    def pool(self, title: str, for_model: bool = False) -> Mapper:
        return Pool(self.session, self.screen, title, for_model)

    def scorer(self) -> Mapper:
        return scoring_mapper(self.session, self.screen, always_pool=bool(self.session.settings.address))

    def train(self, job: TrainingJob, on_event: OnEvent) -> None:
        self.session.start()
        from cluster.runtime.launcher import launch

        launch(job, self.session, self.screen, on_event)


@dataclass(frozen=True)
class InProcess:
    group: "Group"
    """Of this process alone."""

    def placement(self) -> Placement:
        return Placement(workers=1, device=self.group.device.type, cpus=1, cpu_actors=1)

    def pool(self, title: str, for_model: bool = False) -> Mapper:
        return map_in_process

    def scorer(self) -> Mapper:
        return map_in_process

    def train(self, job: TrainingJob, on_event: OnEvent) -> None:
        from trainers.training.loop import train

        def hear(event: dict[str, Any]) -> bool:
            if event["event"] == "step" and not deferrals:  # until then there is nothing to save
                deferrals.append(stack.enter_context(Deferral(lambda: None)))
            return on_event(event) or any(deferral.held for deferral in deferrals)

        deferrals: list[Deferral] = []
        with ExitStack() as stack:
            train(job, self.group, hear)
