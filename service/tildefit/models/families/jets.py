"""Values with some of their derivatives in a row's linear predictors, so that a density is written only once.

A derivative's key lists the predictors that it is taken in, in order: (0, 0, 1) is twice in the mean's and once
in the next. The chain rule is Faà di Bruno's formula, a sum over the partitions of a key.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations, combinations_with_replacement
from operator import add, mul
from typing import Any

import numpy as np

Key = tuple[int, ...]
Keys = tuple[Key, ...]

IN_THE_MEAN: Keys = ((), (0,), (0, 0), (0, 0, 0))


@cache
def up_to(order: int, predictors: int) -> Keys:
    return tuple(key for size in range(order + 1) for key in combinations_with_replacement(range(predictors), size))


@cache
def beside_the_mean(predictors: int) -> Keys:
    """Up to twice in the mean's predictor, and once in another."""
    return (*IN_THE_MEAN[:3], *((*key, other) for other in range(1, predictors) for key in IN_THE_MEAN[:3]))


@dataclass(slots=True)
class Jet:
    keys: Keys
    terms: dict[Key, Any]
    """Those that are not zero."""

    @classmethod
    def predictor(cls, keys: Keys, index: int, values: Any) -> "Jet":
        return cls(keys, {(): values, (index,): 1.0})

    def __getitem__(self, key: Key) -> Any:
        return self.terms.get(key, 0.0)

    def __add__(self, other: Any) -> "Jet":
        terms = dict(self.terms)
        for key, term in other.terms.items() if isinstance(other, Jet) else [((), other)]:
            terms[key] = terms[key] + term if key in terms else term
        return Jet(self.keys, terms)

    def __sub__(self, other: Any) -> "Jet":
        return self + other * -1.0

    def __mul__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.keys, {key: term * other for key, term in self.terms.items()})
        one, two = self.terms, other.terms
        return self._summed(lambda key: [one[a] * two[b] for a, b in _splits(key) if a in one and b in two])

    def through(self, derivatives: Sequence[Any]) -> "Jet":
        """f of this, from f's value and its derivatives there."""
        terms = self.terms
        return self._summed(
            lambda key: [
                reduce(mul, (terms[part] for part in parts), derivatives[len(parts)])
                for parts in _partitions(key)
                if all(part in terms for part in parts)
            ]
        )

    @property
    def order(self) -> int:
        return max(map(len, self.keys))

    def exp(self) -> "Jet":
        return self.through([np.exp(self[()])] * 4)

    def log(self) -> "Jet":
        reciprocal = 1 / self[()]
        square = reciprocal * reciprocal
        return self.through([np.log(self[()]), reciprocal, -square, 2 * square * reciprocal])

    def _summed(self, summands: Callable[[Key], list[Any]]) -> "Jet":
        return Jet(self.keys, {key: reduce(add, parts) for key in self.keys if (parts := summands(key))})


def softplus(x: Any) -> list[Any]:
    """log(1 + exp x) and its derivatives."""
    small = np.exp(-np.abs(x))
    larger = 1 / (1 + small)
    smaller, is_positive = small * larger, x > 0
    bend = smaller * larger
    third = bend * np.copysign(larger - smaller, -x)
    return [np.maximum(x, 0) + np.log1p(small), np.where(is_positive, larger, smaller), bend, third]


@cache
def _splits(key: Key) -> list[tuple[Key, Key]]:
    places = range(len(key))
    chosen = (picked for size in range(len(key) + 1) for picked in combinations(places, size))
    return [(tuple(key[i] for i in picked), tuple(key[i] for i in places if i not in picked)) for picked in chosen]


@cache
def _partitions(key: Key) -> list[Keys]:
    if not key:
        return [()]
    return [((key[0], *mates), *parts) for mates, rest in _splits(key[1:]) for parts in _partitions(rest)]
