"""The random effects of a fitted model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tildefit.design.plan import Frame
from tildefit.models.mixed.objective import Precision
from tildefit.models.mixed.terms import Arrangement
from tildefit.numerics import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class TermEstimate:
    """One term, in its own columns."""

    root: Floats
    """Of the covariance, with as many columns as its rank."""
    errors: Floats
    """Independent errors of one standard deviation in the covariance, a matrix each."""
    known: Mask
    """The entries of the covariance that the data determine."""
    squares: Floats
    """The mean over the rows of each product of two columns."""

    @cached_property
    def covariance(self) -> Floats:
        return self.root @ self.root.T

    @property
    def is_singular(self) -> bool:
        return self.root.shape[1] < len(self.root)


@dataclass(frozen=True, eq=False)
class RandomEffects:
    arrangement: Arrangement
    terms: list[TermEstimate]
    root: Floats
    """Λ over the structure's effects, in the units of the linear predictor."""
    precision: Precision
    shifts: Floats
    """The modes, Λu."""
    drag: Floats
    """How far they fall for each column of the coefficients' root."""
    residual_df: float
    """The rows, less the coefficients and what the modes take up."""
    shape_errors: Floats
    """What each of the terms' errors does to the logarithm of the family's shape."""
    unexplained: float
    """The residual variance of one observation, on the scale of the linear predictor. NaN if it has no meaning."""

    def modes(self, term: int) -> tuple[Floats, Floats]:
        """The term's effects as effect × level, and their standard deviations given the parameters."""
        structure, whitening = self.arrangement.structure, self.arrangement.whitenings[term]
        span = structure.spans[term]
        modes = self.shifts[structure.starts[span.start] : structure.starts[span.stop]].reshape(len(whitening), -1)
        root, blocks = whitening @ self.root[span, span], structure.level_blocks(self.precision.covariance(), span)
        return whitening @ modes, np.sqrt(np.einsum("ea,abl,eb->el", root, blocks, root))

    def unknown_variance(self, frame: Frame) -> Floats:
        """For each row, the variance of the effects whose group is not known."""
        variance = np.zeros(frame.rows)
        for part, term in zip(frame.random, self.terms, strict=True):
            variance += np.where(part.groups < 0, part.effects.row_norms(term.root) ** 2, 0)
        return variance

    def predict(self, frame: Frame) -> Floats:
        """Z b, with zero for a group that is not known."""
        values, places = self._rows(frame)
        return (values * self.shifts[places, 0]).sum(axis=0)

    def prediction_errors(self, frame: Frame, coefficient_root: Floats, fitted: bool = False) -> Floats:
        """The standard errors of Xβ + Zb, given the covariance. `fitted` promises pairs of groups that were seen."""
        structure, (values, places) = self.arrangement.structure, self._rows(frame)
        if fitted and frame.rows == structure.values.shape[1]:
            variance = self.conditional_variance()
        else:
            variance = self.precision.factor.quadratic_forms(self.precision.inverse, places, self.root.T @ values)
        for rows, block in frame.design.times_matrix(coefficient_root):
            for line, place in zip(values[:, rows], places[:, rows], strict=True):
                block -= line[:, None] * self.drag[place]
            variance[rows] += np.vecdot(block, block)
        return np.sqrt(variance)

    def dragged(self, frame: Frame) -> Floats:
        """How far each row's Z b falls for each column of the coefficients' root."""
        values, places = self._rows(frame)
        return np.einsum("er,erc->rc", values, self.drag[places])

    def conditional_variance(self) -> Floats:
        """Of Z b in each fitted row, given all the parameters."""
        structure = self.arrangement.structure
        spread = structure.congruent(self.root.T, self.precision.covariance())
        return structure.row_forms(spread, slice(0, structure.values.shape[1]))

    def _rows(self, frame: Frame) -> tuple[Floats, Ints]:
        """Each effect's value and place in each row."""
        structure = self.arrangement.structure
        values, places = np.empty((len(self.root), frame.rows)), np.empty((len(self.root), frame.rows), np.int64)
        for part, whitening, span in zip(frame.random, self.arrangement.whitenings, structure.spans, strict=True):
            values[span] = [part.effects.times(column) * (part.groups >= 0) for column in whitening.T]
            places[span] = structure.starts[span, None] + np.maximum(part.groups, 0)
        return values, places
