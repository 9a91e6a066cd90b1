"""`model.prompt`: a template over a table's columns, in Jinja's sandbox or with plain `{column}`."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import jinja2
from jinja2 import meta, sandbox

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.readers.tables.text import MAX_ROW_CHARACTERS

MOST_REPEATS = 1000
_GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}"
# Braces after a command, `^` or `_` are LaTeX's.
_PLAIN = re.compile(rf"(?:\\[a-zA-Z]++\*?(?:\[[^\]]*+\])?|[\^_])(?:{_GROUP})++|\\.|\{{([^\W\d]\w*+)\}}")


class _Missing(jinja2.StrictUndefined):
    """A row may lack a column that the template only asks about."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


def _short_range(*bounds: int) -> range:
    if len(numbers := range(*bounds)) > MOST_REPEATS:
        raise OverflowError(f"a range has {MOST_REPEATS:,} numbers at most")
    return numbers


class _Sandbox(sandbox.ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def __init__(self) -> None:
        # `{#1}` is LaTeX, and no comment.
        super().__init__(undefined=_Missing, keep_trailing_newline=True, comment_start_string="\0")
        self.globals = {"range": _short_range}

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [abs(side) if isinstance(side, int | float) else len(side) for side in (left, right)]
        if operator == "**" or sizes[0] * sizes[1] > MAX_ROW_CHARACTERS:
            raise OverflowError(f"the result of {operator} could be too large")
        return super().call_binop(context, operator, left, right)


class Prompt:
    def __init__(self, text: str) -> None:
        self._text, self._jinja = text, None
        if "{{" in text or "{%" in text:
            try:
                environment = _Sandbox()
                names = meta.find_undeclared_variables(environment.parse(text))
                self._jinja = environment.from_string(text)
            except (jinja2.TemplateSyntaxError, RecursionError) as error:
                raise InputError(f"model.prompt is not a valid Jinja template: {first_line(error)}") from error
        else:
            names = set(_PLAIN.findall(text)) - {""}
        self.names: list[str] = sorted(names)
        """The columns that it reads."""
        if not names:
            raise InputError(
                "model.prompt names no column, so every row would get the same prompt. Write {{ source }} "
                "or {{ COLUMN }} where a row's text goes. Braces straight after a \\command are left as LaTeX."
            )

    def as_format(self) -> str | None:
        """A template with plain `{column}`, as `str.format` takes it."""
        if self._jinja:
            return None
        return re.sub(
            f"{_PLAIN.pattern}|[{{}}]",
            lambda found: found[0] if found[1] else found[0].replace("{", "{{").replace("}", "}}"),
            self._text,
        )

    def fill(self, values: Mapping[str, Any], place: str) -> str:
        pieces, length = [], 0
        try:
            for piece in self._pieces(values):
                pieces.append(piece)
                if (length := length + len(piece)) > MAX_ROW_CHARACTERS:
                    raise OverflowError(f"it writes more than {MAX_ROW_CHARACTERS:,} characters")
        except KeyError as error:
            raise InputError(f"{place} has no {error}, which model.prompt names.") from error
        except Exception as error:  # a template can raise any
            raise InputError(f"{place}: model.prompt fails on this row: {first_line(error)}") from error
        return "".join(pieces)

    def _pieces(self, values: Mapping[str, Any]) -> Iterator[str]:
        if self._jinja:
            yield from self._jinja.generate(values)
        else:
            yield _PLAIN.sub(lambda found: str(values[found[1]]) if found[1] else found[0], self._text)


prompt_of = functools.lru_cache(maxsize=4)(Prompt)
