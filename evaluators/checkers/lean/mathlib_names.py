"""Telling a name of Mathlib's from a mistake, where there is no Mathlib to ask."""

import re
from collections.abc import Container

_SYMBOLS = frozenset("ℕℤℚℝℂπ𝓝𝓟𝓤ℵ𝔠")
_SHORT_NAMES = {"Complex": ("I",), "Polynomial": ("X", "C"), "Nat": ("φ",)}
# Mathlib builds its names from these words, as in `IsCompact`, `Nat.factorial` and `NormedAddCommGroup`.
_WORDS = frozenset(
    """
    abs absolute action additive adjoin adjoint aesop aeval affine algebra algebraic alternating analytic angle
    antidiagonal antitone arccos archimedean arcsin arctan arg arithmetic associated asymptotics atbot attop aut
    automorphism ball basis bdd big bij bijective bilin binomial boolean bornology bounded cancel card cardinal
    catalan category cauchy ceil center centralizer cexp chain char choose clopen closed closure cluster
    cofinite collinear comap comm commutator commute compact compl complete complex concave conj connected cont
    continuous convex coprime cos coset cosh cot countable cyclic degree dense denumerable deriv derivative det
    diagonal diff differentiable digits dihedral discrete disjoint dist div divisor divisors domain dual
    eigenvalue embedding enat encard end ennreal equiv ereal euclidean even exp fact factorial factorization
    factors fderiv fib field filter finite finrank finset finsupp fintype floor fract frontier galois gamma
    gaussian gcd generate glb graph greatest group hausdorff hom homeomorph icc ici ico ideal idempotent iic iio
    image inf infinite inj injective inner integrable integral interior interval inverse invertible ioc ioi ioo
    irrational irreducible isometry iterate iterated ker lattice lcm least legendre lim liminf limsup linear
    lipschitz log logb lower lub maps matrix maximal measurable measure metric minimal minpoly mod modeq module
    monic mono monoid monotone mul multiplicity multiset ncard nhds nilpotent nnreal noetherian nontrivial norm
    normal normalizer normed odd ofint open operators order ordered ordinal orthogonal orthonormal padic
    pairwise partition periodic perm pi pmf pnat pointwise polynomial powerset preimage preorder prime primes
    probability prod quiver quotient range rank real rexp ring root roots semigroup semiring separable seq
    sequence set sign simple sin sinh solvable space span sphere sqrt square squarefree strict subfield subgroup
    submodule submonoid subring subspace sum summable sup support surj surjective sylow sym symmetric tan tanh
    tendsto tensor topological topology totient trace transcendental tsum uniform unique unit units univ upper
    valuation vector volume zmod zpowers zsqrtd
    """.split()  # noqa: SIM905  a list literal would take a line for each word
)


def is_mathlib_name(name: str, opened: Container[str] = ()) -> bool:
    parts = re.split(r"[._'\d]+", name)
    words = [*parts, *re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    return (
        parts[0] in _SYMBOLS
        or any(parts[0] in names for namespace, names in _SHORT_NAMES.items() if namespace in opened)
        or bool(re.match("Is[A-Z][a-z]", parts[0]))
        or any(word.lower() in _WORDS for word in words)
    )
