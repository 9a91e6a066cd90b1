"""`export`: a run's model in a folder that other programs load."""

from pathlib import Path
from typing import TypedDict

from cluster.config.recipes import family_of
from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.tools.model_card import model_card
from data_pipeline.core.errors import InputError
from data_pipeline.core.outputs import Output
from data_pipeline.core.storage import Location
from data_pipeline.prepare.manifest import layout_of
from trainers.contract.protocols import Exporting, Preflight, optional

CARD = "README.md"


class Export(TypedDict):
    folder: str
    kind: str
    """`full`, `merged` or `adapter`."""
    files: list[str]
    notes: list[str]


def export_run(address: str, folder: str, as_adapter: bool) -> Export:
    run = RunFolder.trained(address)
    family = family_of(recipe := run.recipe())
    if not isinstance(family, Exporting):
        raise InputError(
            f"{address} is a run of the family {recipe.family}, and only those of lm can be exported. "
            "Other models need their family's code, which `proofmill generate` has."
        )
    family.check_export(as_adapter)
    (output := Output(Location.of(folder), "export")).check(is_folder=True)
    manifest = (run.root / "data.json").read_json()
    with Screen() as screen, screen.bar("Exporting"), output.writing() as draft:
        optional(family, Preflight).check(recipe.eval, model := run.checked_model(family))
        (target := Path(draft.path)).mkdir()
        exported = family.export(model, target, recipe.eval, as_adapter, layout_of(manifest))
        (target / CARD).write_text(model_card(target.name, run, recipe, manifest, exported), encoding="utf-8")
        files = sorted(file.name for file in target.iterdir())
    return {"folder": str(output.place), "kind": exported.kind, "files": files, "notes": exported.notes}
