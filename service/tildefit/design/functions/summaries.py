"""`mean()` and its kin. Each is learnt once, and skips missing values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tildefit.data.columns import Numbers
from tildefit.design.functions.values import Argument, Site, Value, flag
from tildefit.numerics import Floats


def _variance(values: Floats) -> float:
    return float(np.var(values, ddof=1)) if len(values) > 1 else np.nan


_SUMMARIES: dict[str, Callable[[Floats], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sum": np.sum,
    "min": np.min,
    "max": np.max,
    "range": lambda values: [values.min(), values.max()],
    "var": _variance,
    "sd": lambda values: np.sqrt(_variance(values)),
    "IQR": lambda values: np.diff(np.quantile(values, [0.25, 0.75])),
    "mad": lambda values: 1.4826 * np.median(np.abs(values - np.median(values))),
}


def _summarise(summary: Callable[[Floats], Any], site: Site, x: Argument, *, na_rm: Any = None) -> Numbers:
    def learn() -> list[float]:
        values = x.rows() if x.column().per_row else x.constants()
        if not np.isfinite(result := np.atleast_1d(summary(site.present(values)))).all():
            raise site.unfit("is not defined for these values")
        return result.tolist()

    return Numbers(np.array(site.learn(learn)), per_row=False)


def quantile(
    site: Site, x: Argument, probs: Argument | None = None, *, na_rm: Any = None, names: Any = None
) -> Numbers:
    shares = probs.constants() if probs else np.linspace(0, 1, 5)
    if ((shares < 0) | (shares > 1)).any():
        raise site.node.refusal("The probabilities of quantile() lie from 0 to 1.")
    return _summarise(lambda values: np.quantile(values, shares), site, x)


def scale(site: Site, x: Argument, center: Argument | None = None, scale: Argument | None = None) -> Numbers:
    """`center` and `scale` are each TRUE, FALSE or a number."""

    def choose(option: Argument | None, learnt: float, neutral: float) -> float:
        if option and option.numbers().type != "boolean":
            return option.constant()
        return learnt if flag(option, True) else neutral

    def learn() -> list[float]:
        values = site.present(x.rows())
        middle = choose(center, float(values.mean()), 0.0)
        spread = choose(scale, float(np.sqrt(np.sum((values - middle) ** 2) / max(len(values) - 1, 1))), 1.0)
        if not 0 < abs(spread) < np.inf or (scale is None and center is None and np.ptp(values) == 0):
            raise site.unfit("cannot be scaled, since it does not vary")
        return [middle, spread]

    middle, spread = site.learn(learn)
    return Numbers((x.rows() - middle) / spread)


CONSTANT_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: partial(_summarise, summary) for name, summary in _SUMMARIES.items()},
    "quantile": quantile,
}
"""Once learnt, these need none of their columns in new data."""

FUNCTIONS = {**CONSTANT_FUNCTIONS, "scale": scale}
