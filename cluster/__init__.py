"""The command line, recipes, and everything that knows Ray or W&B."""

from cluster.api import evaluate, export, generate, inspect, run, run_search, run_study, suggest
from cluster.config.loading import load_recipe

__all__ = ["evaluate", "export", "generate", "inspect", "load_recipe", "run", "run_search", "run_study", "suggest"]
