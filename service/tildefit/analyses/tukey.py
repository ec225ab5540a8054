"""The upper tail of the studentized range, for many values at once.

SciPy's takes a double integral for each value, and as one less the lower tail it has no digits past 1e-12.
Here the normal range's tail is tabulated once, and averaged over the error's scale around the integrand's peak.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from tildefit.analyses.combinations import critical_value
from tildefit.models.families.stirling import stirling_error
from tildefit.numerics import Floats, blocks

_WIDEST = 52.0
"""Past this range the tail underflows."""
_NODES, _STEP = np.linspace(-6, 3.5, 120, retstep=True)


def tukey_p_value(t: Floats, means: float, df: Floats) -> Floats:
    """The chance that the largest t statistic among all pairs of equal means is past each |t|."""
    ranges, df = np.sqrt(2) * np.abs(t), np.minimum(df, 1e12)
    out = np.empty(len(t))
    for rows in blocks(len(t), 500):
        out[rows] = _studentized_tail(ranges[rows, None], means, df[rows, None])
    return np.minimum(out, 1)


def tukey_critical_value(level: float, means: float, df: Floats) -> Floats:
    """It lies between a single test's and Bonferroni's."""
    from scipy.optimize.elementwise import find_root

    distinct, places = np.unique(df, return_inverse=True)
    bounds = 0.99 * critical_value(level, distinct), critical_value(1 - (1 - level) / means**2, distinct)
    found = find_root(
        lambda t, df: np.log(tukey_p_value(t, means, df) / (1 - level)),
        bounds,
        args=(distinct,),
        tolerances={"xrtol": 1e-10},
    )
    return found.x[places]


def _studentized_tail(ranges: Floats, means: float, df: Floats) -> Floats:
    """Integrates over u, the logarithm of the estimated standard deviation over the true one."""
    excess = _normal_excess(means)

    def log_integrand(u: Floats) -> Floats:
        width = ranges * np.exp(u)
        return df * (u - np.expm1(2 * u) / 2) + excess(np.minimum(width, _WIDEST)) - width**2 / 4

    def slope(u: Floats) -> Floats:
        width = ranges * np.exp(u)
        return -df * np.expm1(2 * u) + width * excess(np.minimum(width, _WIDEST), 1) - width**2 / 2

    peak = np.zeros_like(ranges)
    for halving in 32 * 0.5 ** np.arange(32):
        peak = np.where(slope(peak - halving) < 0, peak - halving, peak)
    spread = np.sqrt(2e-3 / (slope(peak - 1e-3) - slope(peak + 1e-3)))
    constant = np.log(df / np.pi) / 2 - stirling_error(df / 2)
    values = np.exp(constant + log_integrand(peak + spread * np.sinh(_NODES))) * spread
    return values @ np.cosh(_NODES) * _STEP


@lru_cache(maxsize=16)
def _normal_excess(means: float) -> Any:
    """A spline of w² / 4 plus the logarithm of the chance that standard normals have a range past w."""
    from scipy.interpolate import CubicSpline

    widths = np.append(np.arange(0, 12, 0.01), np.linspace(12, _WIDEST, 200))[:, None]
    largest = widths / 2 + np.arange(-9, 9, 0.1)
    below = special.ndtr(largest)
    with np.errstate(divide="ignore"):
        some_far_below = -np.expm1((means - 1) * np.log1p(-np.minimum(special.ndtr(largest - widths) / below, 1)))
    density = means * np.exp(widths**2 / 4 - largest**2 / 2) * below ** (means - 1) / np.sqrt(2 * np.pi)
    return CubicSpline(widths[:, 0], np.log(0.1 * np.vecdot(density, some_far_below)))
