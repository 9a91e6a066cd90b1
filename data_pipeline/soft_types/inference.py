"""The soft types of terms under assumptions, worked out only as far as they are asked for."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from data_pipeline.languages.tptp.formulas import MAX_DEPTH, Apply, Term, Variable, is_numeral
from data_pipeline.soft_types.clauses import Literal
from data_pipeline.soft_types.theory import SELF, Head, Rule, Theory

MAX_STEPS = 2_000_000
MAX_TYPES_OF_A_KIND = 64
"""For one term and one predicate. A theory can make ever larger ones, as with `p(X,Y) => p(X,f(Y))`."""
MAX_TERM_SIZE = 200_000
MAX_NESTED_PREMISES = 10 * MAX_DEPTH
ZERO = "0"


class OutOfSteps(Exception):
    """The message says which limit was reached."""


class Node:
    """A ground term. Within one `Inference`, equal terms are one object."""

    __slots__ = ("arguments", "depth", "normal", "original", "size", "symbol", "term", "variables")

    def __init__(self, term: Term, arguments: tuple["Node", ...] = (), variables: int = 0) -> None:
        self.term, self.arguments, self.symbol = term, arguments, term[0]
        self.variables = variables
        """A bit for each variable in it, and the lowest for any constant."""
        self.size = self.depth = 1
        for argument in arguments:
            self.variables |= argument.variables
            self.size += argument.size
            self.depth = max(self.depth, argument.depth + 1)
        self.original: Node | None = None
        """What it redefines."""
        self.normal = self
        """The same for all terms that redefinitions make equal."""


Bindings = dict[str, Node]
Fact = tuple[str, tuple[Node, ...]]
"""A type's key, and its arguments after the subject."""


class Assumption(NamedTuple):
    node: Node
    fact: Fact
    nearest: bool


class _Types:
    __slots__ = ("found", "function_types", "gained", "heads", "held", "queued", "seen", "shortcuts")

    def __init__(self, theory: Theory, heads: list[Head]) -> None:
        for symbol, _ in heads:
            theory.need(symbol)
        self.heads, self.held = heads, sum([theory.bits.get(head, 0) for head in heads])
        self.function_types = itertools.chain(*[theory.function_types.get(head, ()) for head in (*heads, None)])
        self.shortcuts: dict[str, Iterator[Rule]] = {}
        self.found: dict[str, list[tuple[Node, ...]]] = {}
        self.seen: set[Fact] = set()
        self.gained: list[str] = []
        self.queued: set[int] = set()
        """Widenings to try, by number. Those that `gained` triggers are not yet among them."""


def match(pattern: Term, node: Node, bindings: Bindings) -> bool:
    """Up to redefinitions. It adds to `bindings`, even if it fails."""
    if isinstance(pattern, Variable):
        return bindings.setdefault(pattern.name, node).normal is node.normal
    symbol, arguments = pattern
    while node.symbol != symbol or len(node.arguments) != len(arguments):
        if node.original is None:
            return False
        node = node.original
    return match_all(arguments, node.arguments, bindings)


def match_all(patterns: Sequence[Term], nodes: Sequence[Node], bindings: Bindings) -> bool:
    for pattern, node in zip(patterns, nodes):  # noqa: B905, SIM110 - the innermost loop; lengths agree
        if not match(pattern, node, bindings):
            return False
    return True


def bound(pattern: Apply, arguments: Sequence[Node]) -> Bindings | None:
    bindings: Bindings = {}
    return bindings if match_all(pattern.arguments, arguments, bindings) else None


class Inference:
    """For one formula, so that no row's verdict depends on another's."""

    def __init__(self, theory: Theory) -> None:
        self.theory = theory
        self.cut_short = False
        """Whether a limit kept some type from being found."""
        self._nodes: dict[tuple[str, tuple[Node, ...]], Node] = {}
        self._types: dict[Node, _Types] = {}
        self._assumed: dict[Node, list[Fact]] = {}
        self._trail: list[Assumption] = []
        self._variables = self._steps = self._nesting = 0

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise OutOfSteps(f"it takes more than {MAX_STEPS:,} steps of inference")

    def variable(self, name: str) -> Node:
        """A new one, with no types."""
        self._variables += 1
        self.spend(self._variables // 64)
        return Node(Variable(name), variables=1 << self._variables)

    def apply(self, symbol: str, arguments: tuple[Node, ...]) -> Node:
        if (node := self._nodes.get((symbol, arguments))) is None:
            term = Apply(symbol, tuple([argument.term for argument in arguments]))
            node = self._nodes[symbol, arguments] = Node(term, arguments, 0 if arguments else 1)
            if step := self.theory.redefined_functions.get((symbol, len(arguments))):
                node.original = self.apply(step.original, tuple([arguments[place] for place in step.places]))
                node.normal = node.original.normal
            elif (plain := tuple([argument.normal for argument in arguments])) != arguments:
                node.normal = self.apply(symbol, plain)
        return node

    def node(self, term: Term, bindings: Bindings) -> Node:
        if isinstance(term, Variable):
            return bindings[term.name]
        return self.apply(term.symbol, tuple([self.node(argument, bindings) for argument in term.arguments]))

    def assume(self, node: Node, fact: Fact, nearest: bool = False) -> None:
        """Until the end of the `scope`. What no rule or guard asks for is not a type, and is passed over.

        A `nearest` type gives hidden arguments before those that the term has already.
        """
        if fact[0] in self.theory.types:
            self._forget_types_that_rest_on(node.variables, kept=None if nearest else node)
            facts = self._assumed.setdefault(node, [])
            facts.insert(0 if nearest else len(facts), fact)
            self._trail.append(Assumption(node, fact, nearest))
            if types := self._types.get(node):
                self._add(types, [fact])

    def has_assumptions(self, node: Node) -> bool:
        return node in self._assumed

    @contextmanager
    def scope(self) -> Iterator[list[Assumption]]:
        """What is assumed inside is taken back at the end, and then stands in the list."""
        start, made = len(self._trail), list[Assumption]()
        try:
            yield made
        finally:
            made += self._trail[start:]
            del self._trail[start:]
            changed = 0
            for node, _, nearest in reversed(made):
                changed |= node.variables
                self._assumed[node].pop(0 if nearest else -1)
                if not self._assumed[node]:
                    del self._assumed[node]
            if changed:
                self._forget_types_that_rest_on(changed)

    def _forget_types_that_rest_on(self, changed: int, kept: Node | None = None) -> None:
        before = 0
        while before != changed:
            before = changed
            self.spend(len(self._trail) // 8)
            for node, (_, arguments), _ in self._trail:
                for argument in arguments:
                    if argument.variables & changed:
                        changed |= node.variables
        self.spend(len(self._types) // 8)
        for node in [node for node in self._types if node.variables & changed and node is not kept]:
            del self._types[node]

    def _types_of(self, node: Node) -> _Types:
        is_variable = isinstance(node.term, Variable)
        heads = [] if is_variable else self.theory.unfolded_heads((node.symbol, len(node.arguments)))
        types = self._types[node] = _Types(self.theory, heads)
        facts = self._assumed.get(node, [])
        if heads and is_numeral(node.symbol) and node.symbol.lstrip("+-").isdigit():
            positive = node.symbol[0] != "-" and node.symbol.strip("+0") != ""
            facts = [*facts, ("$is_int/1", ()), *[("$greater/2", (self.apply(ZERO, ()),))] * positive]
        self._add(types, facts)
        return types

    def _add(self, types: _Types, facts: Sequence[Fact]) -> None:
        theory = self.theory
        for key, arguments in facts:
            while True:
                identity = key, tuple([argument.normal for argument in arguments])
                if identity not in types.seen:
                    found = types.found.setdefault(key, [])
                    if len(found) == MAX_TYPES_OF_A_KIND or (arguments and _too_large(arguments)):
                        self.cut_short = True
                        break
                    types.seen.add(identity)
                    found.append(arguments)
                    types.held |= theory.bits.get(key, 0)
                    types.gained.append(key)
                if (step := theory.redefined_types.get(key)) is None:
                    break
                key, arguments = step.original, tuple([arguments[place - 1] for place in step.places[1:]])

    def _next_rule(self, types: _Types, wanted: str) -> Rule | None:
        """Widenings before further function types, each in the theory's order, so that near types come first.

        Rules that give the wanted type at once go ahead, if they have no arguments whose order could change.
        """
        theory, queued = self.theory, types.queued
        if types.gained:
            queued |= theory.triggered(tuple(types.gained), types.held)
            types.gained.clear()
        ready = queued
        if wanted.endswith("/1"):
            if wanted not in types.shortcuts:
                of_heads = [theory.shortcuts.get((head, wanted), ()) for head in types.heads]
                types.shortcuts[wanted] = itertools.chain(*of_heads)
            ready = queued & theory.shortcut_widenings[wanted]
            if not ready and (rule := next(types.shortcuts[wanted], None)):
                return rule
        if not queued:
            return next(types.function_types, None)
        queued.remove(number := min(ready or queued))
        return theory.widenings[number]

    def _apply_rule(self, rule: Rule, node: Node, types: _Types) -> None:
        if match(rule.subject, node, bindings := {SELF.name: node}):
            for solution in self.solutions(rule.premises, bindings, node):
                facts = [
                    (key, tuple([self.node(argument, solution) for argument in arguments]))
                    for key, _, arguments in rule.conclusions
                ]
                self._add(types, facts)
                if rule.gives > 0:
                    return

    def _find_more(self, node: Node, types: _Types, key: str, known: int, frames: int) -> bool:
        """Try rules on a term until it has more than `known` types of this key. False if none is left."""
        if self._nesting + frames > MAX_NESTED_PREMISES:
            self.cut_short = True
            return False
        self._nesting += frames
        try:
            while rule := self._next_rule(types, key):
                self.spend()
                if rule.gives & types.held != rule.gives:
                    self._apply_rule(rule, node, types)
                    if len(types.found.get(key, ())) > known:
                        return True
            return False
        finally:
            self._nesting -= frames

    def solutions(
        self, premises: Sequence[Literal], bindings: Bindings, subject: Node | None = None, start: int = 0
    ) -> Iterator[Bindings]:
        """Each way to meet the premises, nearest types first.

        Of a rule's own `subject` only the types so far count: the rule is tried again when it gains more.
        """
        for index in range(start, len(premises)):
            key, term, patterns = premises[index]
            node = self.node(term, bindings)
            types, tried = self._types.get(node) or self._types_of(node), 0
            while True:
                if tried == len(types.found.get(key, ())) and (
                    node is subject or not self._find_more(node, types, key, tried, index + 4)
                ):
                    return
                if not patterns:
                    break
                self.spend()
                tried += 1
                if match_all(patterns, types.found[key][tried - 1], extended := dict(bindings)):
                    if len(extended) == len(bindings):
                        break  # it settled nothing new, so another way to meet it would change nothing
                    yield from self.solutions(premises, extended, subject, index + 1)
        yield bindings

    def first_unmet(self, premises: Sequence[Literal], bindings: Bindings) -> tuple[int, Bindings]:
        """For premises with no solution: how many can be met together, and what those settle."""
        settled = bindings
        for count in range(len(premises)):
            if (solution := next(self.solutions(premises[: count + 1], bindings), None)) is None:
                return count, settled
            settled = solution
        return len(premises) - 1, settled


def _too_large(nodes: Sequence[Node]) -> bool:
    return any(node.size > MAX_TERM_SIZE or node.depth > MAX_DEPTH for node in nodes)
