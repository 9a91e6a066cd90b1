"""How quickly the report page of a large comparison is written, opened and searched, in headless Chromium."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from benchmarks.scoring import PROOFMILL, timed, write_systems

PATIENCE_MS = 300_000


@contextmanager
def stopwatch(what: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{what}: {time.perf_counter() - started:.1f} s", flush=True)


def main(rows: int, folder: Path) -> None:
    file = folder / "page.html"
    written = timed(PROOFMILL, "compare", *write_systems(folder, rows, 3), "--json", "--output", str(file))
    size = file.stat().st_size / 2**20
    print(
        f"compare with the page: {written.seconds:.1f} s, {written.memory >> 20} MiB; the page has {size:.0f} MiB"
    )
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        status, first = page.locator("#status"), page.locator("article h3").first
        with stopwatch("open, to the first examples"):
            page.goto(file.as_uri(), timeout=PATIENCE_MS)
            expect(status).to_have_text(f"1 to 20 of {rows:,}.")
        worst = first.text_content() or ""
        with stopwatch("sort"):
            page.select_option("#order", "different")
            expect(first).not_to_have_text(worst)
        with stopwatch("search, to the first hits"):
            page.fill("#search", "homomorphism")
            expect(status).to_contain_text("1 to")
            expect(page.locator("article").first).to_contain_text("homomorphism", ignore_case=True)
        with stopwatch("search, the rest of the rows"):
            expect(status).not_to_contain_text("searching")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().rows, Path(scratch))
