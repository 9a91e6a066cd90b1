from evaluators.checkers.verdicts import COLUMNS, ENVIRONMENT_COLUMNS, Names
from evaluators.metrics.builtin.lean import LEAN_METRICS, PARSE_METRIC_OF, require_typecheck

__all__ = ["COLUMNS", "ENVIRONMENT_COLUMNS", "LEAN_METRICS", "PARSE_METRIC_OF", "Names", "require_typecheck"]
