"""`proofmill` in this process, for tests of what it prints and writes."""

import io
import json
import signal
from contextlib import chdir, redirect_stderr, redirect_stdout
from types import SimpleNamespace

import pytest

from cluster.cli.main import main


def proofmill(*arguments, expect=0, cwd="."):
    out, errors, on_term = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    try:
        with chdir(cwd), redirect_stdout(out), redirect_stderr(errors), pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
    finally:
        signal.signal(signal.SIGTERM, on_term)
    assert ended.value.code == expect, errors.getvalue()
    return SimpleNamespace(stdout=out.getvalue(), stderr=errors.getvalue())


def proofmill_json(*arguments, **options):
    return json.loads(proofmill(*arguments, "--json", **options).stdout)
