"""Each fitted row's residuals and influence, as R defines them. Each is worked out when it is first needed."""

from functools import cached_property

import numpy as np

from tildefit.analyses.projection import Projection
from tildefit.models.fit import Fit
from tildefit.models.links import Mean
from tildefit.numerics import Floats

_ALL_LEVERAGE = 1 - 1e-9


class RowMeasures:
    """A row with a frequency weight has the measures of one of its copies."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.family, self.outcome = fit, fit.family, fit.sample.outcome
        self.precision = 1.0 if self.outcome.precision is None else self.outcome.precision
        self.separated = np.isinf(fit.linear)

    def __len__(self) -> int:
        return len(self.outcome)

    @cached_property
    def mean(self) -> Mean:
        return self.family.link.inverse(self.fit.linear)

    @cached_property
    def fitted(self) -> Floats:
        return np.where(self.separated, np.rint(self.mean.value), self.mean.value)

    @cached_property
    def response(self) -> Floats:
        return np.where(self.separated, self.outcome.y - self.fitted, self.family.residuals(self.outcome.y, self.mean))

    @cached_property
    def pearson(self) -> Floats:
        scaled = self.response * np.sqrt(self.precision / self.family.variance(self.mean))
        return np.where(self.response == 0, 0.0, scaled)

    @cached_property
    def deviance(self) -> Floats:
        squares = np.maximum(self.family.deviances(self.outcome.y, self.mean), 0) * self.precision
        return np.sign(self.response) * np.sqrt(squares)

    @cached_property
    def weights(self) -> Floats:
        """The working weights."""
        return self.precision * self.family.information(self.mean)

    @cached_property
    def projection(self) -> Projection:
        repeats = self.outcome.repeats
        return Projection(self.fit, self.weights if repeats is None else self.weights * repeats)

    @cached_property
    def leverage(self) -> Floats:
        leverage = np.full(len(self), np.nan)
        leverage[~self.separated] = self.projection.variances()
        leverage *= self.weights
        leverage[leverage > _ALL_LEVERAGE] = 1
        return leverage

    @cached_property
    def room(self) -> Floats:
        """One minus the leverage; NaN where the row has a coefficient to itself."""
        return np.where(self.leverage < 1, 1 - self.leverage, np.nan)

    @property
    def dispersion(self) -> float:
        """NaN for a perfect fit, whose residuals are rounding errors."""
        return self.family.dispersion or np.nan

    @property
    def normalized(self) -> Floats:
        return self.pearson / np.sqrt(self.dispersion)

    @property
    def standardized(self) -> Floats:
        return self.deviance / np.sqrt(self.dispersion * self.room)

    @cached_property
    def studentized(self) -> Floats:
        """Williams's (1987) likelihood residuals, which for a linear model are exactly the deletion residuals."""
        squares = np.square(self.deviance)
        residuals = np.sign(self.deviance) * np.sqrt(squares + self.leverage * np.square(self.pearson) / self.room)
        if self.fit.random or not self.family.shape_kind or np.isnan(self.dispersion):
            return residuals / np.sqrt(self.dispersion)
        total = float(squares.sum() if self.outcome.repeats is None else squares @ self.outcome.repeats)
        others, df = total - squares / self.room, self.outcome.count - len(self.fit.kept) - 1
        return residuals * np.sqrt(df / np.where((others > 1e-13 * total) & (df > 0), others, np.nan))

    @cached_property
    def cooks_distance(self) -> Floats:
        return np.square(self.pearson / self.room) * self.leverage / (self.dispersion * (len(self.fit.kept) or np.nan))
