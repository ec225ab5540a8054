"""Draws new responses from a fit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tildefit.design.plan import Frame
from tildefit.errors import Problem
from tildefit.models.fit import Fit
from tildefit.numerics import Floats

_BATCH_VALUES = 500_000


def require_distribution(fit: Fit, size: Floats | float) -> None:
    family = fit.family
    if not family.has_likelihood or not family.shape > 0:
        cause = "A quasi family has no distribution" if family.shape > 0 else "The fit has no residual variance"
        raise Problem("invalid_model", f"{cause} to draw responses from.")
    if family.measures == "shares" and not are_whole(size):
        raise Problem("invalid_model", "Some numbers of trials are not whole, so no successes can be drawn.")


def are_whole(values: Floats | float) -> bool:
    return bool(np.all(np.abs(values - np.rint(values)) < 1e-3))


def weights_set_spread(fit: Fit) -> bool:
    """Whether a weight divides its row's variance, and does not just make the row count for more."""
    if fit.spec.weights_kind != "precision" or fit.family.measures == "counts":
        return False
    return not fit.random or fit.family.name in ("gaussian", "binomial")


def fitted_sizes(fit: Fit) -> Floats:
    """The `size` of each fitted row's distribution: its trials, or its precision."""
    outcome, has_size = fit.sample.outcome, fit.family.measures == "shares" or weights_set_spread(fit)
    return np.broadcast_to(fit.family.size_of(outcome) if has_size else 1.0, len(outcome))


def fitted_rows(fit: Fit, conditional: bool) -> tuple[Frame, Floats]:
    """The frame and the linear predictor from which to draw the fitted rows, with their effects held or drawn anew."""
    frame = fit.sample.frame
    if conditional or not fit.random:
        return replace(frame, random=()), fit.linear
    return frame, np.where(np.isinf(fit.linear), fit.linear, frame.linear(fit.coefficients))


def draw_responses(
    fit: Fit, frame: Frame, linear: Floats, size: Floats | float, count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Batches of draws, one draw a line; for a binomial response, successes among `size` trials.

    Each draw adds new effects to `linear` for the groups of the frame's random terms. To hold the effects as they
    are, put them in `linear` and pass a frame without those terms. A mean out of the family's range gives NaN.
    """
    require_distribution(fit, size)
    family, terms = fit.family, []
    for part, term in zip(frame.random, fit.random.terms if fit.random else (), strict=False):
        if not term.known.all():
            raise Problem("invalid_model", "Some variances are not identified, so no effects can be drawn from them.")
        groups = part.groups
        if groups.max(initial=0) >= frame.rows:  # a few rows of many groups need only their own effects
            groups = np.unique(groups, return_inverse=True)[1]
        terms += [(part.effects.times(column), groups) for column in term.root.T]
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
