from typing import Any

from evaluators.scoring.measure import check_resources, check_theory, measure, several_systems
from evaluators.scoring.summary import Measurements

Document = dict[str, Any]
__all__ = ["Document", "Measurements", "check_resources", "check_theory", "measure", "several_systems"]
