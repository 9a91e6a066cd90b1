"""The program that holds math-verify. It answers each line of JSON with another, and imports nothing of ours."""

import cmath
import faulthandler
import functools
import json
import logging
import random
import string
import sys
import warnings
from types import CodeType
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify
from math_verify.grader import is_relation

BOXED = [LatexExtractionConfig(boxed_match_priority=0)]
RUN_TEXT = ("sympy.parsing", "sympy.utilities.lambdify", "math_verify", "latex2sympy2")
ARITHMETIC = {"sympy", "_lambdifygenerated", "sqrt", *string.ascii_letters} | {
    name
    for name, one in vars(sympy).items()
    if issubclass(one if isinstance(one, type) else type(one), sympy.Expr)
}
"""The names of numbers, symbols and functions of them."""


def is_arithmetic(code: CodeType) -> bool:
    inner = (one for one in code.co_consts if isinstance(one, CodeType))
    return ARITHMETIC.issuperset(code.co_names) and all(map(is_arithmetic, inner))


def refuse_code(event: str, arguments: tuple[Any, ...]) -> None:
    """SymPy reads numbers with `eval`, and sums a series by code that it prints with the names of its symbols."""
    if event == "exec" and (caller := sys._getframe(1)).f_globals.get("__name__", "").startswith(RUN_TEXT):
        is_own_import = caller.f_code.co_name == "_import"
        if not (is_own_import or is_arithmetic(arguments[0])):
            raise PermissionError("An answer is never run.")


@functools.lru_cache(maxsize=4096)
def parsed(is_prose: bool, *texts: str) -> list[Any]:
    """What math-verify compares: each text's expression if it has one, and its normal spelling."""
    # Its own limit is a signal, which stops no work in C. Ours is the end of this process.
    options = {"parsing_timeout": 0} | (
        {} if is_prose else {"extraction_config": BOXED, "extraction_mode": "first_match"}
    )
    return [one for text in texts for one in parse(text if is_prose else rf"\boxed{{{text}}}", **options)]


def expressions(answer: list[Any]) -> list[Any]:
    return [one for one in parsed(*answer) if not isinstance(one, str)]


def read(answer: list[Any]) -> tuple[str, bool] | None:
    """A key that only answers which compare alike share, and whether it was understood as mathematics."""
    found, understood = parsed(*answer), expressions(answer)
    if len(understood) == 1 and isinstance(understood[0], sympy.Integer):
        return str(understood[0]), True
    return (sympy.srepr(found), bool(understood)) if understood or (found and not answer[0]) else None


def _number(one: Any) -> complex:
    """At a fixed point. NaN where math-verify may equate answers whose values differ, as it does 9% and 9."""
    if isinstance(one, sympy.Eq) and one.lhs.is_Symbol and one.rhs.is_number:
        return _number(one.rhs)
    if isinstance(one, sympy.Tuple | sympy.Interval):  # `(1, 2)` is read as either, and equals the set `1, 2`
        return sum(map(_number, one.args[:2] if isinstance(one, sympy.Interval) else one.args), 0j)
    if (
        not isinstance(one, sympy.Expr)
        or one.is_Symbol
        or one.has(sympy.UnevaluatedExpr, sympy.Sum, sympy.Integral)
    ):
        return cmath.nan
    point = {symbol: 0.5 + random.Random(symbol.name.lower()).random() for symbol in one.free_symbols}
    return complex(one.evalf(30, subs=point))


def value(answer: list[Any]) -> tuple[float, float] | None:
    """A number that equal answers share, if it has one."""
    [one] = expressions(answer)
    return (number.real, number.imag) if cmath.isfinite(number := _number(one)) else None


def is_right(reference: list[Any], answer: list[Any]) -> bool:
    return bool(verify(parsed(*reference), parsed(*answer), timeout_seconds=None))


def are_alike(one: list[Any], other: list[Any]) -> bool:
    """math-verify reads an equation by the form of the reference, and here neither is one."""
    has_relation = any(map(is_relation, (*expressions(one), *expressions(other))))
    return is_right(one, other) or (has_relation and is_right(other, one))


def serve(mark: str, longest_seconds: float) -> None:
    logging.disable()
    warnings.simplefilter("ignore")
    is_right([False, r"\frac{x}{2}"], [True, "So $0.5x$."])  # SymPy loads much on first use
    sys.addaudithook(refuse_code)
    print(f"{mark}null", flush=True)
    questions: dict[str, Any] = {one.__name__: one for one in (read, value, is_right, are_alike)}
    for line in sys.stdin.buffer:
        name, *answers = json.loads(line)
        # A thread that needs no GIL, so this ends even if its parent was killed while it worked in C.
        faulthandler.dump_traceback_later(longest_seconds, exit=True)
        try:
            reply = questions[name](*answers)
        except Exception:
            reply = None
        faulthandler.cancel_dump_traceback_later()
        print(mark + json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], float(sys.argv[2]))
