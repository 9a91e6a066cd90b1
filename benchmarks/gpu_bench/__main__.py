"""`make gpu-bench`. It prints a line of JSON for each result, then a table, and exits 1 if a part has failed."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.gpu.record import Record
from benchmarks.gpu.results import Result, in_processes
from benchmarks.rounds import markdown
from cluster.runtime.session import environment

# The shares of the time by which the loop and `Trainer` must have ended. The loop's process writes the model.
MODELS = {"lora": (0.35, 0.65), "full": (0.8, 1.0)}
LOSS_TOLERANCES = {"fp32": 1e-4, "bf16": 5e-3, "fp16": 5e-3}


def compared(sides: list[Result]) -> list[Result]:
    """With the fastest of `Trainer`'s ways. A ratio counts only if every side had the same losses."""
    done = [side for side in sides if side["passed"]]
    if len(done) < 2 or (ours := done[0])["side"] != "proofmill":
        return []
    best = max(done[1:], key=lambda side: side["tokens_per_second"])
    pairs = (pair for side in done[1:] for pair in zip(ours["losses"], side["losses"], strict=True))
    gap = max(abs(mine / theirs - 1) for mine, theirs in pairs)
    passed = gap <= LOSS_TOLERANCES[ours["precision"]]
    ratio = round(ours["tokens_per_second"] / best["tokens_per_second"], 3) if passed else None
    return [
        {"model": ours["model"], "ratio": ratio, "to": best["side"], "largest_loss_gap": gap, "passed": passed}
    ]


def table(results: list[Result]) -> str:
    rows = []
    for row in (row for row in results if "tokens_per_second" in row):
        share = f"{row['utilisation']:.1%}" if row["utilisation"] else "unknown"
        rows.append([row["model"], row["side"], f"{row['tokens_per_second']:,}", share, f"{row['peak_mib']:,}"])
    return markdown(["Model", "Side", "Tokens a second", "Utilisation", "Peak, MiB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", nargs="*", help="Recipe keys, such as train.compile=true.")
    parser.add_argument("--only", choices=MODELS)
    record = Record(parser, "gpu-bench")
    only, keys = record.arguments.only, record.arguments.keys
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]  # `Trainer` would take them all
    for model, shares in ({only: (0.5, 1.0)} if only else MODELS).items():
        earlier = len(record.results)
        with (
            tempfile.TemporaryDirectory(prefix="proofmill-") as scratch,
            environment({"TMPDIR": scratch, "CUDA_VISIBLE_DEVICES": first_gpu}),
        ):
            for side, share in zip(("loop", "trainer"), shares, strict=True):
                work = f"benchmarks.gpu_bench.{side}:measure", model, Path(scratch), record.device, keys
                record.keep(in_processes([work], record.seconds_until(share)))
        record.keep(compared(record.results[earlier:]))
    print(f"\n{record.about['device']}\n{table(record.results)}")
    for row in record.results:
        if not row["passed"]:
            print(f"Failed: {row}")
        elif "ratio" in row:
            print(f"{row['model']}: proofmill has {row['ratio']:.2f} times the speed of {row['to']}.")
    sys.exit(not all(row["passed"] for row in record.results))


if __name__ == "__main__":
    main()
