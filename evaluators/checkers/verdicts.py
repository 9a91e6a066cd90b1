"""What a checker can say of a row, and the columns in which predictions carry what Lean said."""

from typing import NamedTuple

UNCHECKED, ONLY_PARSED = "unchecked", "Only parsed:"
"""The verdict of a row that needs what the environment lacks, and how its message starts."""


class Names(NamedTuple):
    prediction: str
    any_of_k: str
    reference: str
    round_trip: str


COLUMNS = {
    "parse": Names("parsed", "parsed_at_k", "reference_parsed", "round_trip_parsed"),
    "typecheck": Names("passed", "passed_at_k", "reference_passed", "round_trip_passed"),
}
ENVIRONMENT_COLUMNS = {"parse": "parser", "typecheck": "checker"}
