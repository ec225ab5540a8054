"""The deviance of a model with a residual structure, with sigma as a parameter, so that it can be held."""

from copy import copy
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from tildefit.models.mixed.linear import LinearObjective, LinearPoint
from tildefit.numerics import Floats


class UnscaledObjective:
    """By ML. Λ is in the response's units, and the logarithm of sigma follows the structure's parameters."""

    def __init__(self, profiled: LinearObjective) -> None:
        self.profiled, self.structure = profiled, profiled.structure

    def at(self, root: Floats, others: Floats, near: object = None, gain: float = 0.0) -> LinearPoint | None:
        relative, rows = (root / np.exp(others[-1]), others[:-1]), self.profiled.df
        if not (best := self.profiled.at(*relative)):
            return None
        excess = self.profiled.variance(best) / np.exp(2 * others[-1])
        # With this many rows the likeliest sigma would be the one given, so the slopes are those at that sigma.
        reweighted = copy(self.profiled)
        reweighted.df = rows * excess
        if not (0 < excess < np.inf and (point := reweighted.at(*relative))):
            return None
        slopes = np.append(point.others_slope, 2 * (rows * (1 - excess) - point.slope.trace()))
        value = best.value + rows * (excess - 1 - np.log(excess))
        return replace(point, root=root, others=others, value=value, others_slope=slopes)

    def information(self, point: LinearPoint) -> Floats:
        return point.precision.information()

    def others_root(self, point: LinearPoint) -> Floats:
        inner = replace(point, others=point.others[:-1], others_slope=point.others_slope[:-1])
        return block_diag(self.profiled.others_root(inner), (4 * self.profiled.df) ** -0.5)
