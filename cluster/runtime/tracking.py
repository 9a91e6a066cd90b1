"""W&B: one run for each run folder, kept by the driver alone. Its failures never reach training."""

import dataclasses
import re
import shlex
import tempfile
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Self

from cluster.config.settings import Recipe
from cluster.config.trees import flatten
from cluster.runtime.console import Screen
from cluster.runtime.session import environment
from data_pipeline.core.errors import first_line
from data_pipeline.core.storage import Location
from evaluators.results import Scores
from trainers.training.history import HistoryLine, read_history

TABLE_ROWS = 1000
TABLE_COLUMNS = ["id", "source", "prediction", "reference"]
PATIENCE_SECONDS = 30


def sync_command(run: Location) -> str | None:
    folders = [child for child in (run / "wandb").children() if child.name.startswith("offline-run-")]
    if not folders:
        return None
    if run.is_local:
        return f"wandb sync {shlex.quote(str(folders[-1]))}"
    copy = shlex.join(["proofmill", "jobs", "fetch", str(run), run.name])
    return f"{copy} && wandb sync {shlex.quote(f'{run.name}/wandb/{folders[-1].name}')}"


def summary_figures(folder: str, scores: Scores) -> dict[str, float | None]:
    found: dict[str, float | None] = {f"{folder}/n": scores["n"]}
    for metric, entry in scores["metrics"].items():
        # In a folder that 0.1.0 scored, a plain name may hold the best of a row's predictions.
        best_of = "@" not in metric and re.search(r"best-of:(?:\d+-)?(\d+)", entry["signature"])
        found[f"{folder}/{metric}@{best_of[1]}" if best_of else f"{folder}/{metric}"] = entry["value"]
    if rest := scores.get("without_near_copies"):
        found |= summary_figures(f"{folder}/without_near_copies", rest)
    return found


class Tracker:
    """The run folder is the truth. Each launch gives W&B whatever it lacks of it, and then follows along."""

    def __init__(self, recipe: Recipe, run: Location, run_id: str, screen: Screen) -> None:
        self.recipe, self.screen, self._root, self._id = recipe, screen, run, run_id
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
            self.screen.log(traceback.format_exc())
            self.screen.warn(f"W&B failed, and the job goes on without it: {first_line(error)}")

    def _open(self) -> Any:
        scratch = self._stack.enter_context(tempfile.TemporaryDirectory(None, "proofmill-", None, True))
        self._home = Path(self._root.path if self._root.is_local else scratch)
        # A table waits in the data folder until it is synced, so that folder must travel with the run.
        folders = {"WANDB_CACHE_DIR": scratch, "WANDB_DATA_DIR": str(self._home / "wandb" / "data")}
        self._stack.enter_context(environment({**folders, "WANDB_ERROR_REPORTING": "false"}))
        import wandb

        # It would also end a run of the caller's own.
        teardown = wandb.teardown if wandb.run is None else lambda: None
        self._stack.callback(teardown)
        if self.recipe.wandb.mode == "online":
            try:
                run = self._init("online")
                self.screen.say(f"W&B: {run.url}")
                return run
            except Exception as error:
                self.screen.warn(f"W&B cannot track online, so it records offline: {first_line(error)}")
                teardown()
        # A killed launch leaves a torn record, with steps that are now taken again. The new one has them all.
        for child in (self._root / "wandb").children():
            if child.name.startswith("offline-run-") or child.name == "data":
                child.remove()
        return self._init("offline")

    def _init(self, mode: Any) -> Any:
        import wandb

        return wandb.init(
            id=self._id,
            resume="allow" if mode == "online" else None,
            mode=mode,
            name=self.recipe.wandb.name or self._root.name,
            project=self.recipe.wandb.project,
            entity=self.recipe.wandb.entity,
            group=self.recipe.wandb.group,
            dir=self._home,
            config=dataclasses.asdict(self.recipe),
            reinit="create_new",
            settings=wandb.Settings(
                console="off",
                silent=True,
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

    def catch_up(self, steps: int | None = None) -> bool:
        """Whether W&B is active. It starts at its first use, so that step 1 does not wait for it."""
        if self._active and self._run is None:
            with self._guarded():
                self._run = self._open()
                self._last_step = self._run.step - 1
            for line in read_history(self._root)[:steps]:
                self.log_step(line)
        return self._active

    def log_step(self, line: HistoryLine) -> None:
        if not self.catch_up(line["step"] - 1) or line["step"] <= self._last_step:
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

    def summarise(self, values: Mapping[str, float | None]) -> None:
        if self.catch_up():
            with self._guarded():
                self._run.summary.update(dict(values))

    def log_evaluation(self, folder: Location) -> None:
        if not self.catch_up():
            return
        import wandb

        with self._guarded():
            lines = islice((folder / "predictions.jsonl").json_lines(), TABLE_ROWS)
            table = wandb.Table([*TABLE_COLUMNS], [[line[key] for key in TABLE_COLUMNS] for line in lines])
            scores = (folder / "scores.json").read_json()
            # In the summary, since the history ends with the last training step.
            self._run.summary.update({**summary_figures(folder.name, scores), f"{folder.name}/predictions": table})

    def _finish(self, exit_code: int) -> None:
        self._run.finish(exit_code=exit_code)
        # W&B links to a log in its cache, which is about to go, and a dead link breaks copying the folder.
        for link in (self._home / "wandb").glob("*/logs/debug-core.log"):
            link.unlink()
        if not self._root.is_local:
            (self._root / "wandb").upload(self._home / "wandb")
