"""A submitted job's first steps, on the cluster, in the folder where its bundle is unpacked."""

import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from omegaconf import OmegaConf

from cluster.cli import main as cli
from cluster.config.installation import versions
from cluster.config.paths import cache_of
from cluster.config.recipes import build_section
from cluster.config.settings import ClusterSettings, Recipe
from cluster.config.trees import escaped, map_text
from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.hardware import hardware_of
from cluster.runtime.scheduling.slots import allocate
from cluster.runtime.session import Session
from cluster.submission.bundle import ACCEPTED, ORDER, SENT, JobOrder
from cluster.submission.sending import check_models
from cluster.tools.resolving import resolve
from data_pipeline.core.documents import Tree
from data_pipeline.core.errors import InputError
from data_pipeline.core.hashing import digest, file_digest
from data_pipeline.core.mirror import marker
from data_pipeline.core.storage import Location
from evaluators.metrics.specs import file_of, with_file


def _check_versions(theirs: dict[str, str], screen: Screen) -> None:
    ours = versions()
    if theirs["proofmill"] != ours["proofmill"]:
        raise InputError(
            f"The job was submitted with proofmill {theirs['proofmill']}, and the cluster has "
            f"{ours['proofmill']}. Install the same on both."
        )
    if theirs["code"] != ours["code"]:
        screen.warn("proofmill's own code differs on the submitting machine. The cluster's is what runs.")


def _stored(local: Path, cache: Location) -> Location:
    """At an address that follows from its content, so that every node reads it, and every later launch."""
    files = sorted(filter(Path.is_file, [local, *local.rglob("*")]))
    content = digest({str(file.relative_to(local.parent)): file_digest(Location.of(file)) for file in files})
    if not marker(copy := cache / "inputs" / content / local.name).exists():
        copy.upload(local)
        marker(copy).write_text("")
    return copy


def _placed(order: JobOrder, shared: Recipe) -> Tree:
    for address, key in order["needed"].items():
        if not Location.of(address).exists():
            raise InputError(f"{key}={address}: the cluster has no such file, and it was not sent with the job.")
    stored: dict[str, str] = {}

    def place(text: str) -> str:
        if text.startswith(SENT) and text not in stored:
            stored[text] = escaped(str(_stored(Path(text.removeprefix(SENT)), cache_of(shared))))
        return stored.get(text, text)

    def change(_: str, text: str) -> str:
        return with_file(text, place) if file_of(text) else place(text)

    return dict(map_text(order["recipe"], change))


def carry_out() -> None:
    order: JobOrder = json.loads(Path(ORDER).read_bytes())
    with Screen() as screen:
        _check_versions(order["versions"], screen)
    if not (recipe := order["recipe"]):
        return cli.main(order["arguments"])
    layers = [("", recipe)]
    shared = Recipe(cluster=build_section("cluster", ClusterSettings(), layers, ()))
    shared.output = OmegaConf.create({"output": recipe["output"]}).output
    # The command finds Ray connected, and so does not check the nodes again.
    with (
        ExitStack() as end,
        Session.of(shared, screen := Screen()) as session,
        tempfile.TemporaryDirectory() as scratch,
    ):
        with screen:
            Location.of(shared.output).exists()  # a missing bucket shows before Ray is asked anything
            (file := Path(scratch, "recipe.yaml")).write_text(OmegaConf.to_yaml(_placed(order, shared)), "utf-8")
            session.placement  # noqa: B018 - refuses what the cluster can never hold
            if not RunFolder(shared.output).is_trained():
                resolved = resolve(str(file), ())
                place = session.placement if resolved.command == "run" else allocate(session, 1).placement
                check_models(order["arguments"][0], resolved, lambda: hardware_of(session, place))
        print(ACCEPTED, file=sys.stderr)
        try:
            cli.main([*order["arguments"], str(file)])
        finally:
            end.enter_context(Screen())  # takes the workers' last lines, which Ray prints as it disconnects


if __name__ == "__main__":
    with cli.as_a_command():
        carry_out()
