"""W&B: one run for each run folder, kept by the driver alone. Its failures never reach training."""

import dataclasses
import logging
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Self

from cluster.config.recipes import flatten
from cluster.config.settings import Recipe
from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.session import environment
from data_pipeline.core.errors import first_line

TABLE_ROWS = 1000
TABLE_COLUMNS = ["id", "source", "prediction", "reference"]
PATIENCE_SECONDS = 30


def sync_command(run: RunFolder) -> str | None:
    folders = [child for child in (run.root / "wandb").children() if child.name.startswith("offline-run-")]
    if not folders:
        return None
    if run.root.is_local:
        return f"wandb sync {shlex.quote(str(folders[-1]))}"
    copy = shlex.join(["proofmill", "jobs", "fetch", str(run.root), run.root.name])
    return f"{copy} && wandb sync {shlex.quote(f'{run.root.name}/wandb/{folders[-1].name}')}"


def summary_figures(folder: str, scores: Mapping[str, Any]) -> dict[str, Any]:
    found = {f"{folder}/n": scores["n"]}
    for metric, entry in scores["metrics"].items():
        # In a folder that 0.1.0 scored, a plain name may hold the best of a row's predictions.
        best_of = "@" not in metric and re.search(r"best-of:(?:\d+-)?(\d+)", entry["signature"])
        found[f"{folder}/{metric}@{best_of[1]}" if best_of else f"{folder}/{metric}"] = entry["value"]
    if rest := scores.get("without_near_copies"):
        found |= summary_figures(f"{folder}/without_near_copies", rest)
    return found


class Tracker:
    """The run folder is the truth. Each launch gives W&B whatever it lacks of it, and then follows along."""

    def __init__(self, recipe: Recipe, run: RunFolder, screen: Screen) -> None:
        self.recipe, self.folder, self.screen = recipe, run, screen
        self._active = recipe.wandb.mode != "disabled"
        self._run: Any = None
        self._last_step = -1
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._guarded(), self._stack:
            if self._run is not None:
                # A trial that its search stops early has not failed.
                self._finish(exit_code=int(kind not in (None, GeneratorExit)))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._active = False
            logging.getLogger(__name__).exception("W&B failed.")
            self.screen.warn(f"W&B failed, and the job goes on without it: {first_line(error)}")

    def _open(self) -> Any:
        scratch = self._stack.enter_context(tempfile.TemporaryDirectory(None, "proofmill-", None, True))
        self._home = Path(self.folder.root.path if self.folder.root.is_local else scratch)
        # A table waits in the data folder until it is synced, so that folder must travel with the run.
        folders = {"WANDB_CACHE_DIR": scratch, "WANDB_DATA_DIR": str(self._home / "wandb" / "data")}
        self._stack.enter_context(environment({**folders, "WANDB_ERROR_REPORTING": "false"}))
        import wandb

        self._stack.callback(wandb.teardown)
        if self.recipe.wandb.mode == "online":
            try:
                run = self._init("online")
                self.screen.say(f"W&B: {run.url}")
                return run
            except Exception as error:
                self.screen.warn(f"W&B cannot track online, so it records offline: {first_line(error)}")
                wandb.teardown()
        # A killed launch leaves a torn record, with steps that are now taken again. The new one has them all.
        for child in (self.folder.root / "wandb").children():
            if child.name.startswith("offline-run-") or child.name == "data":
                child.remove()
        return self._init("offline")

    def _init(self, mode: Any) -> Any:
        import wandb

        return wandb.init(
            id=self.folder.record()["wandb_id"],
            resume="allow" if mode == "online" else None,
            mode=mode,
            name=self.recipe.wandb.name or self.folder.root.name,
            project=self.recipe.wandb.project,
            entity=self.recipe.wandb.entity,
            group=self.recipe.wandb.group,
            dir=self._home,
            config=dataclasses.asdict(self.recipe),
            reinit="create_new",
            settings=wandb.Settings(
                console="off",
                symlink=False,
                disable_git=True,
                init_timeout=PATIENCE_SECONDS,
                login_timeout=1,
                finish_timeout=4 * PATIENCE_SECONDS,
                # The system monitor would watch the driver, not the workers, and asks a cloud metadata address.
                x_disable_stats=True,
                x_disable_meta=True,
                x_disable_machine_info=True,
            ),
        )

    def catch_up(self, history: Iterable[Mapping[str, Any]]) -> None:
        if self._active and self._run is None:
            with self._guarded():
                self._run = self._open()
                self._last_step = self._run.step - 1
        for line in history:
            self.log_step(line)

    def log_step(self, line: Mapping[str, Any]) -> None:
        if not self._active or line["step"] <= self._last_step:
            return
        values = {key.replace(".", "/"): value for key, value in flatten(line) if value is not None}
        before = {
            key.removeprefix("initial_"): values.pop(key) for key in list(values) if key.startswith("initial_")
        }
        with self._guarded():
            if before:
                self._run.log(before, step=0)
            self._run.log(values, step=line["step"], commit=True)
            self._last_step = line["step"]

    def summarise(self, values: Mapping[str, Any]) -> None:
        if self._active:
            with self._guarded():
                self._run.summary.update(dict(values))

    def log_evaluations(self) -> None:
        if not self._active:
            return
        import wandb

        with self._guarded():
            for name, scores in self.folder.evaluations().items():
                lines = islice((self.folder.root / "eval" / name / "predictions.jsonl").json_lines(), TABLE_ROWS)
                table = wandb.Table(
                    columns=[*TABLE_COLUMNS], data=[[line[key] for key in TABLE_COLUMNS] for line in lines]
                )
                values = summary_figures(name, scores)
                # In the summary, since the history ends with the last training step.
                self._run.summary.update({**values, f"{name}/predictions": table})

    def _finish(self, exit_code: int) -> None:
        self._run.finish(exit_code=exit_code)
        # W&B links to a log in its cache, which is about to go, and a dead link breaks copying the folder.
        for link in (self._home / "wandb").glob("*/logs/debug-core.log"):
            link.unlink()
        if not self.folder.root.is_local:
            (self.folder.root / "wandb").upload(self._home / "wandb")
