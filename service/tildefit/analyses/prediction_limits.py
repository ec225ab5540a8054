"""Limits for one new observation: the response's own, widened by the mean's (Zou and Donner 2008)."""

import numpy as np
from scipy import special

from tildefit.models.families import Family
from tildefit.models.families.zeros import is_truncated
from tildefit.models.laws import Law
from tildefit.models.links import LINKS, Link
from tildefit.numerics import Floats


def unbounded_scale(family: Family) -> Link:
    """On which limits cannot leave the range of a mean that is not Gaussian."""
    return LINKS["logit" if family.bounds[1] == 1 else "log"]


def prediction_limits(
    law: Law, linear: Floats, size: Floats | float, error: Floats, critical: Floats | float
) -> tuple[Floats, Floats]:
    """The two distances add in squares. For a Gaussian response with the identity link this is the exact interval.

    `error` is the mean's, on the scale of the response.
    """
    family, mean = law.family, law.mean(linear)
    if family.name == "gaussian":
        reach = critical * np.sqrt(family.dispersion / size + np.square(error))
        return mean - reach, mean + reach
    tail, half, scale = special.ndtr(-critical), 0.5 * (family.measures == "counts"), unbounded_scale(family)
    own, centre, limits = law.distribution(linear, size), scale.of(mean), []
    reach = critical * error / scale.inverse(centre).slope
    for side, limit in ((-1, own.ppf(tail) - half), (1, own.isf(tail) + half)):
        distance = np.maximum(side * (scale.of(np.maximum(limit, 0)) - centre), 0)
        end = centre + side * np.hypot(distance, reach)
        limits.append(np.where(end == -np.inf, 0.0, scale.inverse(end).value))
    if not half:
        return limits[0], limits[1]
    least = float(is_truncated(family) and "zero_inflation" not in law.names)
    return np.maximum(np.floor(limits[0] + 0.5 + 1e-9), least), np.ceil(limits[1] - 0.5 - 1e-9) + 0.0
