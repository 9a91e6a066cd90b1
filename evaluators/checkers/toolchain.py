from evaluators.checkers.lean.toolchain import Toolchain, find_lean

__all__ = ["Toolchain", "find_lean"]
