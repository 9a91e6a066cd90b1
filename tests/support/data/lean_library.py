"""Theorems of Lean's own library under their headers. It is cut by its style, not by the lexer that is tested."""

import random
import re

from evaluators.checkers.lean.toolchain import find_lean

_COMMAND = re.compile(
    r"^(?:/-.*?-/|[^\s|][^\n]*(?:\n+(?:[ |]|termination_by|decreasing_by|where)[^\n]*)*)", re.M | re.S
)
_SETTING = re.compile(
    r"(?:@\[expose\] )?(?:public |noncomputable )*(?:namespace|section|end|open|variable|universe|include|omit)\b"
)
_THEOREM = re.compile(r"(?:@\[.*?\]\s+)?(?:(?:public|private|protected|nonrec) )*theorem ")
_PREFIX = re.compile(r"/--.*|@\[[^\n]*\]|(?:open|set_option|variable|include|omit) .* in", re.S)


def _theorems(source):
    header, prefixes = [], []
    for command in _COMMAND.findall(source):
        if _PREFIX.fullmatch(command) and not _THEOREM.match(command):
            prefixes.append(command)
            continue
        if _THEOREM.match(command):
            yield "\n".join([*header, *prefixes, command])
        elif _SETTING.match(command):
            header.append(command)
        prefixes = []


def library_theorems(seed=0):
    """One of each file in turn, so that a sample has many headers."""
    rng, root = random.Random(seed), find_lean().resolve().parents[1] / "src/lean/Init"
    files = [list(_theorems(file.read_text("utf-8"))) for file in sorted(root.rglob("*.lean"))]
    for items in (files, *files):
        rng.shuffle(items)
    while files := [theorems for theorems in files if theorems]:
        yield from (theorems.pop() for theorems in files)
