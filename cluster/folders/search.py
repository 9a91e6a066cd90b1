"""A search's folder: its trials' runs, the data that they share, and the winning recipe."""

from cluster.config.recipes import RETRIEVER
from cluster.folders.folder import Folder
from cluster.folders.run import RunFolder
from evaluators.reports.search.document import SearchDocument
from trainers.training.job import MODEL, PAUSED

WEIGHTS = ("checkpoints", MODEL, PAUSED, RETRIEVER, "index")


class SearchFolder(Folder[SearchDocument]):
    KIND, FORMAT = "search", 1

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self.best, self.report = self.root / "best.yaml", self.root / "report.html"
        self.start = RunFolder(str(self.root / "start"))
        """The starting recipe, prepared and never trained."""

    def trial(self, name: str) -> RunFolder:
        return RunFolder(str(self.root / "trials" / name))

    def remove_weights(self, trial: str) -> None:
        """Its history stays."""
        for name in WEIGHTS:
            (self.trial(trial).root / name).remove()
