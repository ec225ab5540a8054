"""Draws new responses from a fit."""

from collections.abc import Iterator

import numpy as np

from tildefit.design.plan import Frame
from tildefit.errors import Problem
from tildefit.models.fit import Fit
from tildefit.numerics import Floats

_BATCH_VALUES = 500_000


def draw_responses(
    fit: Fit, frame: Frame, linear: Floats, size: Floats | float, count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Batches of draws, one draw a line; for a binomial response, successes among `size` trials.

    Each draw adds new effects to `linear` for the groups of the frame's random terms. To hold the effects as they
    are, put them in `linear` and pass a frame without those terms. A mean out of the family's range gives NaN.
    """
    family = fit.family
    if not family.has_likelihood or not family.shape > 0:
        cause = "A quasi family has no distribution" if family.shape > 0 else "The fit has no residual variance"
        raise Problem("invalid_model", f"{cause} to draw responses from.")
    terms = []
    for part, term in zip(frame.random, fit.random.terms if fit.random else (), strict=False):
        if not term.known.all():
            raise Problem("invalid_model", "Some variances are not identified, so no effects can be drawn from them.")
        terms += [(part.effects.times(column), part.groups) for column in term.root.T]
    batch = max(_BATCH_VALUES // max(frame.rows, 1), 1)
    for start in range(0, count, batch):
        drawn = np.tile(linear, (min(batch, count - start), 1))
        for values, groups in terms:
            drawn += values * rng.standard_normal((len(drawn), groups.max(initial=0) + 1))[:, groups]
        mean = family.link.inverse(drawn).value
        possible = (
            (mean > family.bounds[0])
            & (mean <= family.bounds[1])
            & (mean < 1e15 if family.measures == "counts" else np.isfinite(mean))
        )
        draws = family.distribution(np.where(possible, mean, 0.5), size).rvs(mean.shape, random_state=rng)
        yield np.where(possible, draws, np.nan)
