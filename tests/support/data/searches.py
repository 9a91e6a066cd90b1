"""Documents of made-up searches, on functions whose shape is known."""

import math

import numpy as np

WEIGHTS = ["model.weights.translation", "model.weights.round_trip", "model.weights.checker"]
PARAMETERS = {
    "train.learning_rate": {"kind": "log", "low": 1e-5, "high": 1e-2},
    "model.curriculum.patience": {"kind": "range", "low": 1, "high": 9},
    "model.curriculum.levels": {"kind": "choice", "choices": [[1, 2, 3, 4], [1, 4], None]},
    **{key: {"kind": "simplex", "group": "model.weights", "low": 0.0, "high": 1.0} for key in WEIGHTS},
}
RUNGS = [10, 30, 90]


def ranges(count):
    return {f"x{index}": {"kind": "range", "low": 0.0, "high": 1.0} for index in range(count)}


def draw(parameters, rng):
    parts = [key for key, parameter in parameters.items() if parameter["kind"] == "simplex"]
    params = dict(zip(parts, rng.dirichlet([1] * len(parts)).tolist(), strict=True)) if parts else {}
    for key, parameter in parameters.items():
        low, high = parameter.get("low"), parameter.get("high")
        if parameter["kind"] == "choice":
            params[key] = parameter["choices"][rng.integers(len(parameter["choices"]))]
        elif parameter["kind"] == "log":
            params[key] = low * (high / low) ** rng.random()
        elif parameter["kind"] == "range":
            params[key] = int(rng.integers(low, high + 1)) if isinstance(low, int) else rng.uniform(low, high)
    return params


def trial(number, params, objectives, status=None, reason=None):
    """`objectives` has a value for each rung reached."""
    curve = [{"rung": rung, "steps": RUNGS[rung], "objective": value} for rung, value in enumerate(objectives)]
    status = status or ("failed" if reason else "finished" if len(curve) == len(RUNGS) else "stopped")
    return {
        "id": f"{number:03}",
        "status": status,
        "params": params,
        "objective": objectives[-1] if objectives and status != "failed" else None,
        "steps": curve[-1]["steps"] if curve else 0,
        "seconds": 4.0 * len(curve),
        "reason": reason,
        "curve": curve,
    }


def document(trials, parameters=PARAMETERS, lower_is_better=True, **changes):
    finished = [found for found in trials if found["status"] == "finished"]
    return {
        "output": "runs/search",
        "status": "finished",
        "synthetic": True,
        "objective": {
            "name": "valid_loss" if lower_is_better else "bleu",
            "lower_is_better": lower_is_better,
            "rows": 64,
        },
        "sampler": "random",
        "rungs": RUNGS,
        "budget": {"trials": len(trials), "minutes": None},
        "seconds": sum(found["seconds"] for found in trials),
        "parameters": parameters,
        "trials": trials,
        "best": (min if lower_is_better else max)(finished, key=lambda found: found["objective"], default=None),
        "importance": None,
        "confirmation": None,
        "notes": [],
    } | changes


def pruned_trials(count, parameters=PARAMETERS):
    """A loss that is least at a rate of 1e-3 and much translation. The worse half stops at each rung."""
    rng, trials = np.random.default_rng(0), []
    for number in range(count):
        params = draw(parameters, rng)
        excess = 0.2 * (math.log10(params["train.learning_rate"]) + 3) ** 2 - 0.6 * params[WEIGHTS[0]]
        values = []
        for rung in range(len(RUNGS)):
            values.append(4 - 0.8 * rung + excess + rng.normal(0, 0.04))
            rivals = [found["curve"][rung]["objective"] for found in trials if len(found["curve"]) > rung]
            if rivals and values[-1] > np.median(rivals):
                break
        trials.append(trial(number, params, values))
    return trials
