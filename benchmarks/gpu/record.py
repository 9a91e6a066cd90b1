"""What the two commands share: their options, their time limit, and their file of results."""

import argparse
import json
import os
import time
from collections.abc import Iterable
from pathlib import Path

import torch

from benchmarks.gpu.results import Result
from data_pipeline.core.storage import Location

GPU_SECONDS = 540
"""With the installation and the imports, that is under 10 minutes."""


class Record:
    """The results of a command: printed, and written to its file, one by one."""

    def __init__(self, parser: argparse.ArgumentParser, command: str) -> None:
        parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
        parser.add_argument("--output", type=Path, default=Path(f"build/{command}.json"))
        parser.add_argument(
            "--seconds", type=float, help=f"The time limit. On a GPU the default is {GPU_SECONDS}."
        )
        self.arguments, self._began = parser.parse_args(), time.monotonic()
        self.on_gpu = self.arguments.device == "cuda"
        if self.on_gpu and not torch.cuda.is_available():
            parser.error(f"there is no GPU here. The CPU form is `make {command} DEVICE=cpu`.")
        self.device = torch.device("cuda", 0) if self.on_gpu else torch.device("cpu")
        os.environ["DS_ACCELERATOR"] = self.device.type  # for the processes that it starts
        self.about = {
            "device": torch.cuda.get_device_name(0) if self.on_gpu else "CPU",
            "torch": torch.__version__,
        }
        self.results: list[Result] = []
        print("Device: {device}, torch {torch}".format(**self.about), flush=True)

    def seconds_until(self, share: float) -> float | None:
        """Until this share of the time limit has passed. So a part has the time that earlier ones left over."""
        limit = self.arguments.seconds or (GPU_SECONDS if self.on_gpu else None)
        return limit and max(self._began + share * limit - time.monotonic(), 0)

    def keep(self, results: Iterable[Result]) -> None:
        for result in results:
            print(json.dumps(result), flush=True)
            self.results.append(result)
            Location.of(self.arguments.output).write_json({**self.about, "results": self.results})
