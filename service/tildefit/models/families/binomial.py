"""Families for successes among trials."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special, stats

from tildefit.models.families.base import Family, Measures
from tildefit.models.links import Mean
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, Mask
from tildefit_schemas.model import FamilyName, LinkName


def _complement(mean: Mean) -> Floats:
    return 1 - mean.value if mean.complement is None else mean.complement


@dataclass(frozen=True)
class Binomial(Family):
    binary: bool = False
    """Every response is 0 or 1, which saves a logarithm a row."""

    name: ClassVar[FamilyName] = "binomial"
    default_link = "logit"
    canonical: ClassVar[dict[LinkName, float]] = {"logit": 1.0}
    measures: ClassVar[Measures] = "shares"
    support = "0 and 1 (or give `event`), two levels, cbind(successes, failures), or proportions with weights"
    bounds = (0.0, 1.0)

    def rejects(self, y: Floats) -> Mask:
        return (y < 0) | (y > 1)

    def variance(self, mean: Mean) -> Floats:
        return mean.value * _complement(mean)

    def variance_slopes(self, mean: Mean) -> tuple[Floats, float]:
        return 1 - 2 * mean.value, -2.0

    def residuals(self, y: Floats, mean: Mean) -> Floats:
        return y * _complement(mean) - (1 - y) * mean.value

    def deviances(self, y: Floats, mean: Mean) -> Floats:
        failures = 1 - y
        if self.binary and mean.complement is not None:
            return -2 * np.log(y * mean.value + failures * mean.complement)
        hits, misses = np.maximum(y, 1e-300) / mean.value, np.maximum(failures, 1e-300) / _complement(mean)
        return 2 * (y * np.log(hits) + failures * np.log(misses))

    def size_in_density(self, outcome: Outcome) -> Floats | None:
        return outcome.trials

    def normaliser(self, y: Floats, size: Any) -> Floats | float:
        return self.log_ways(y, size) - size * (special.entr(y) + special.entr(1 - y)) if np.ndim(size) else 0.0

    def log_ways(self, y: Floats, trials: Any) -> Floats:
        return -np.log1p(trials) - special.betaln(y * trials + 1, (1 - y) * trials + 1)

    def size_of(self, outcome: Outcome) -> Floats | float:
        return 1.0 if outcome.trials is None else outcome.trials

    def distribution(self, mean: Floats, size: Floats | float = 1.0) -> Any:
        return stats.binom(np.rint(size).astype(np.int64), mean)


class Quasibinomial(Binomial):
    name = "quasibinomial"
    shape_kind = "dispersion"
    has_likelihood = False
