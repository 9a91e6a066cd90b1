"""A line of JSON for each check, as soon as it ends."""

import json
import time
import traceback
from collections.abc import Callable
from typing import Any

from data_pipeline.core.errors import first_line

Result = dict[str, Any]


def checked(label: Result, check: Callable[..., Result], *inputs: Any) -> Result:
    """A check that crashes has failed, and the others go on: time on a GPU is dear."""
    started = time.perf_counter()
    try:
        found = check(*inputs)
    except Exception as error:
        traceback.print_exc()
        found = {"error": first_line(error), "passed": False}
    result = label | found | {"seconds": round(time.perf_counter() - started, 1)}
    print(json.dumps(result), flush=True)
    return result
