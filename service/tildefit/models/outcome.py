"""The response of the rows that are used, with their weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tildefit.numerics import Floats, Ints


@dataclass(frozen=True, eq=False)
class Outcome:
    """An absent array is all ones."""

    y: Floats
    """For a binomial response, the share of successes."""
    precision: Floats | None = None
    """R's prior weights, which include the trials: a row's variance is divided by them."""
    repeats: Floats | None = None
    """How many identical rows each row stands for."""
    trials: Floats | None = None
    classes: tuple[str, str] | None = None
    """The labels of 0 and 1 in a binary response."""
    levels: tuple[str, ...] = ()
    """Of an ordinal or multinomial response, which `y` counts from 0."""

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def weights(self) -> Floats | None:
        if self.precision is None or self.repeats is None:
            return self.repeats if self.precision is None else self.precision
        return self.precision * self.repeats

    @cached_property
    def count(self) -> float:
        """The number of observations."""
        return len(self) if self.repeats is None else float(self.repeats.sum())

    @cached_property
    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    @cached_property
    def average(self) -> float:
        return self.total(self.y) / self.total_weight

    @cached_property
    def tally(self) -> tuple[Floats, Floats]:
        """The distinct counts in the response, and the weight of each."""
        if len(self) and self.y.max() < 4 * len(self) + 1000:
            weights = np.bincount(self.y.astype(np.intp), self.weights).astype(float)
            return np.flatnonzero(weights).astype(float), weights[weights > 0]
        distinct, places = np.unique(self.y, return_inverse=True)
        return distinct, np.bincount(places, self.weights).astype(float)

    def total(self, values: Floats, rows: slice = slice(None)) -> float:
        """The weighted sum of values that belong to these rows."""
        return float(values.sum() if self.weights is None else values @ self.weights[rows])

    def weighted(self, values: Floats, rows: slice = slice(None)) -> Floats:
        return values if self.weights is None else values * self.weights[rows]

    def take(self, rows: Ints) -> "Outcome":
        arrays = {name: getattr(self, name) for name in ("y", "precision", "repeats", "trials")}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})
