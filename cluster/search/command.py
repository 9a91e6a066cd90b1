"""A search from end to end: prepare once, run the trials, test the winner, report."""

import dataclasses
import math
import time
from typing import Any

from cluster.folders.lease import held
from cluster.folders.revisions import Revisions
from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.session import Session
from cluster.runtime.slots import share_out
from cluster.runtime.workers import OnRay, Workers
from cluster.search.confirmation import confirm, look_at, same_recipe
from cluster.search.display import live_trials
from cluster.search.folder import FORMAT, START, SearchFolder
from cluster.search.plan import Plan
from cluster.search.records import Trial
from cluster.search.settings import MOST_TRIALS
from cluster.search.strategy import Strategy, rung_steps
from cluster.search.trial import Training
from cluster.search.tuning import run_here, run_on_tune
from cluster.stages.job import Job
from data_pipeline.core.errors import InputError, RunError
from data_pipeline.core.shards import Shards
from evaluators.reports.search.page import write_search_page
from evaluators.scoring.documents import check_resources
from evaluators.stats.importance import importance

SECONDS_BETWEEN_REPORTS = 60


def run_search(plan: Plan, workers: Workers | None = None) -> dict[str, Any]:
    """With `workers`, every run takes place in this process, one after another."""
    plan = dataclasses.replace(plan, start=RunFolder(str(plan.output / START)).followed_by(plan.start))
    cluster = dataclasses.replace(plan.start.cluster, workers=plan.start.cluster.workers or 1)
    with Screen() as screen, Session.of(dataclasses.replace(plan.start, cluster=cluster), screen) as session:
        return _Search(plan, screen, session, workers).run()


class _Search:
    def __init__(self, plan: Plan, screen: Screen, session: Session, workers: Workers | None) -> None:
        self.screen, self.session, self.workers = screen, session, workers
        # The folder keeps the plan as it was written. The trials' may have fewer steps.
        self.folder, self.plan = SearchFolder(plan), plan
        self.status, self._reported = "running", time.monotonic()

    def run(self) -> dict[str, Any]:
        self.folder.stored()
        if not self.workers:
            share_out(self.session, 1)  # refuses a trial that is larger than the cluster
        check_resources(self.plan.start.eval.metrics, self.plan.start.eval.corpus, None)
        try:
            return self._run_in_folder()
        except InputError:
            if not self.folder.root.listing():
                self.folder.root.remove()
            raise

    def _run_in_folder(self) -> dict[str, Any]:
        with held(self.folder.root, self.screen.say):
            stored = self.folder.stored() or {}
            self.tested: list[dict[str, Any]] = stored.get("tested", [])
            self.confirmation: dict[str, Any] | None = None
            self.training = self._prepare(stored)
            trials = list(map(Trial.from_json, stored.get("trials", [])))
            rungs, seconds = len(self.training.rungs), stored.get("seconds", 0.0)
            self.strategy = Strategy(self.plan.sampler(), self.plan.space.own, rungs, trials, seconds)
            self.strategy.on_change = self._save
            self._save()
            self.screen.log_to(self.folder.root / "proofmill.log")
            try:
                self._run_trials()
                self._test_winner(stored.get("confirmation"))
                self.status = "finished"
            except BaseException as error:
                self.status = "failed" if isinstance(error, Exception) else "interrupted"
                raise
            finally:
                self.strategy.stop_clock()
                document = self._save(report=True)
        return document

    def _prepare(self, stored: dict[str, Any]) -> Training:
        """The data, and any retriever, once for all trials. The folder `start` notices if their bytes change."""
        plan = self.plan
        recipe = plan.shared(plan.recipe({}, self.folder.start))
        job = Job(recipe, self.screen, self.workers or OnRay(self.session, self.screen), nested=True)
        with job.ready_to_train() as (training, _):
            pass
        self.revisions = Revisions(stored or job.folder.record())
        plan = self.plan = plan.pinned(self.revisions)
        self.rows = len(plan.objective.positions(training))
        self.synthetic = any(
            item["synthetic"] for item in (self.folder.start / "data.json").read_json()["sources"]
        )
        train = plan.start.train
        length = min(
            train.max_steps, (train.epochs or math.inf) * math.ceil(len(Shards(training.train)) / train.batch_size)
        )
        if not plan.space.touches("train.max_steps", "train.epochs"):
            # One budget of steps for all, or a trial with more phases or a replay would train for longer.
            capped = dataclasses.replace(train, max_steps=int(length))
            self.plan = dataclasses.replace(plan, start=dataclasses.replace(plan.start, train=capped))
        shares_retriever = job.retrieves and not plan.space.touches("retriever", "data")
        retriever = str(job.folder.retriever.root) if shares_retriever else None
        rungs = rung_steps(int(length), plan.settings) if job.family.phases() else [0]
        return Training(self.plan, rungs, plan.objective.fingerprint(training), retriever)

    def _run_trials(self) -> None:
        strategy, workers = self.strategy, self.workers
        if strategy.has_work():
            if ended := sum(trial.status != "running" for trial in strategy.trials):
                self.screen.say(f"Going on after {ended:,} trials.")
            with live_trials(self.screen) as show:
                if workers:
                    run_here(strategy, self.training, lambda screen: workers)
                else:
                    limits = self.plan.settings.parallel, strategy.most_trials, MOST_TRIALS
                    slots = share_out(self.session, min(filter(None, limits)))
                    self.session.switchboard()
                    # Once Tune has heard that there are no more trials, it does not ask for one that is lost.
                    while strategy.has_work():
                        run_on_tune(strategy, self.training, slots, lambda: show(self._document(live=True)))
                show(self._document())
        strategy.stop_clock()
        self.folder.prune(strategy.trials, strategy.ranking(), again=True)

    def _test_winner(self, earlier: dict[str, Any] | None) -> None:
        trials, ranking = self.strategy.trials, self.strategy.ranking()
        if not ranking:
            self.folder.best.remove()
            raise RunError(
                f"None of the {len(trials):,} trials finished, so there is no best recipe. "
                f"Trial {trials[0].id}: {trials[0].reason} With the cause put right, set search.retry_failed=true."
            )
        best = ranking[0]
        self.folder.write_best(
            self.plan, best, "It was the best on the validation rows, and has not been tested further."
        )
        if best is trials[0]:
            self.confirmation = same_recipe(self.plan)
        elif self.plan.settings.confirm_seeds and trials[0].status == "finished":
            look = look_at(self.plan, best)
            self.tested = [*(other for other in self.tested if other != look), look]
            self._save()
            self.confirmation = confirm(self.plan, best, self.session, self.screen, self.workers)
        elif self.tested and self.tested[-1]["trial"] == best.id:
            self.confirmation = earlier  # a verdict is not withdrawn by asking for none
        if self.confirmation:
            self.folder.write_best(self.plan, best, self.confirmation["message"])

    def _save(self, report: bool = False) -> dict[str, Any]:
        document = self._document()
        if report or time.monotonic() - self._reported > SECONDS_BETWEEN_REPORTS:
            lower_is_better = self.plan.objective.lower_is_better
            document["importance"] = importance(document["parameters"], document["trials"], lower_is_better)
            self.folder.write(document)
            write_search_page(self.folder.report, document)
            self._reported = time.monotonic()
        else:
            self.folder.write(document)
        self.folder.prune(self.strategy.trials, self.strategy.ranking())
        return document

    def _document(self, live: bool = False) -> dict[str, Any]:
        plan, strategy = self.plan, self.strategy
        trials = {trial.id: dataclasses.asdict(trial) for trial in strategy.trials}
        for trial in strategy.trials:
            if live and trial.status == "running":
                trials[trial.id]["steps"] = self.folder.steps_so_far(trial)
        objective = {"name": plan.objective.name, "lower_is_better": plan.objective.lower_is_better}
        return {
            "format_version": FORMAT,
            "output": str(self.folder.root),
            "status": self.status,
            "synthetic": self.synthetic,
            "objective": objective | {"rows": self.rows},
            "sampler": plan.settings.sampler,
            "rungs": list(self.training.rungs),
            "budget": {"trials": strategy.most_trials, "minutes": plan.settings.minutes},
            "seconds": round(strategy.seconds, 1),
            "parameters": plan.space.parameters,
            "trials": list(trials.values()),
            "best": next((trials[trial.id] for trial in strategy.ranking()), None),
            "importance": None,
            "confirmation": self.confirmation,
            "tested": self.tested,
            "notes": self._notes(),
            "revisions": self.revisions.commits,
            "recipe": self.folder.plan.as_document(),
        }

    def _notes(self) -> list[str]:
        strategy, notes, trials = self.strategy, [], self.strategy.trials
        ended = self.status == "finished"
        if failed := sum(trial.status == "failed" for trial in trials):
            notes.append(f"{failed:,} trials failed. search.retry_failed=true trains them again.")
        if ended and not self.confirmation:
            why = "the starting recipe failed" if trials[0].status == "failed" else "search.confirm_seeds=0"
            notes.append(f"The best trial was not tested on fresh seeds ({why}), so its lead may be luck.")
        if self.tested[1:]:
            notes.append(
                f"This search has now used the test split {len(self.tested)} times, with other winners, seeds or "
                "eval.* settings, and the p-value is not corrected for that."
            )
        if (steps := self.plan.start.train.max_steps) < self.folder.plan.start.train.max_steps:
            notes.append(
                f"Every trial, and the starting recipe in the test, has at most {steps:,} steps, which is "
                "train.epochs passes in all. With several phases, `proofmill run` of that recipe can train longer."
            )
        if strategy.exhausted and not strategy.sampler.grid:
            notes.append("The space has no more settings to try.")
        tried = [trial.params for trial in trials]
        if ended and (untried := sum(params not in tried for params in strategy.sampler.grid)):
            notes.append(f"The budget ended with {untried:,} settings of the grid untried.")
        if self.plan.space.touches("train.max_steps", "train.epochs"):
            notes.append("The length of training is searched, so finished trials have not trained equally long.")
        return notes
