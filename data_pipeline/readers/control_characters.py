"""Repairs LaTeX that was once read as a string literal, which turns the `\\f` of `\\frac` into a form feed."""

import re

ESCAPES = dict(zip("\a\b\f\v\t\r\n", "abfvtrn", strict=True))

# Tabs and line ends also have their own use, so they count only before the rest of a known command.
_DAMAGED_COMMAND = re.compile(
    r"[\a\b\f\v](?=[a-z])"
    r"|\t(?=(?:imes|ext(?:bf|it|rm|style)?|heta|frac|ilde|riangle|herefore)(?![a-z]))"
    r"|\t(?=(?:o|op|anh?|au)(?! ?[a-z]{2}))"
    r"|\r(?=(?:ight(?:arrow)?|ho|angle|floor|ceil|m)(?![a-z]))"
    r"|\n(?=(?:abla|otin|eq)(?![a-z.]))"
)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def repair_controls(text: str) -> tuple[str, bool]:
    """The text with no control character but the line feed, and whether any was more than layout."""
    text, commands = _DAMAGED_COMMAND.subn(lambda match: "\\" + ESCAPES[match[0]], text)
    text, strays = _CONTROL.subn(" ", text)
    return re.sub(r"\r\n?", "\n", text).replace("\t", " "), bool(commands or strays)
