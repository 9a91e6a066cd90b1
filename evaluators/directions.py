"""The two ways of translating, as the column `direction` names them."""

DIRECTIONS = FORMALIZE, INFORMALIZE = ("formalize", "informalize")
ROUND_TRIP = "there_and_back"
"""A column that is true where a sentence with no translation is scored on its way to another language and back."""
