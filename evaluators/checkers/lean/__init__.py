"""The Lean checker: its toolchain, its process, and the worker in `Proofmill/` that the process runs."""

from evaluators.checkers.lean.checker import LeanChecker, Result, require_lean

__all__ = ["LeanChecker", "Result", "require_lean"]
