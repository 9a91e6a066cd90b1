"""Lean takes seconds to start, so the tests of its verdicts share one process for each level."""

import pytest

from evaluators.checkers.lean import LeanChecker
from evaluators.checkers.settings import LeanSettings


@pytest.fixture(scope="package")
def parser():
    with LeanChecker(LeanSettings()) as checker:
        yield checker


@pytest.fixture(scope="package")
def typer():
    with LeanChecker(LeanSettings(level="typecheck")) as checker:
        yield checker
