from evaluators.directions import ROUND_TRIP

__all__ = ["ROUND_TRIP"]
