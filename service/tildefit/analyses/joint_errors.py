"""The delta method for what depends on several of a fit's linear predictors."""

from collections.abc import Callable

import numpy as np

from tildefit.design.matrix import Design
from tildefit.design.plan import Frame
from tildefit.models.fit import Fit
from tildefit.models.laws import Law, other_predictors
from tildefit.numerics import Floats, blocks

Quantity = Callable[[Law, Floats, Floats | None], Floats]
"""From the law, the mean's predictor and any variance to average over, to one or several numbers a row."""

_STEP, _BLOCK_VALUES = 1e-5, 2_000_000


def joint_errors(
    fit: Fit, frame: Frame, quantity: Quantity, linear: Floats, errors: Floats, variance: Floats | None
) -> Floats:
    """A line for each of the quantity's numbers. `errors` are those of `linear`, with any random effects in it."""
    count, found = len(fit.sample.outcome.levels) + 3, []
    for run in blocks(max(frame.rows, 1), max(_BLOCK_VALUES // (count * (count + fit.root.shape[1])), 1)):
        part = frame if run.stop - run.start >= frame.rows else frame.take(np.arange(run.start, run.stop))
        slopes = predictor_slopes(Law.of(fit, part), quantity, linear[run], None if variance is None else variance[run])
        own = _moves(part.design, fit.root)
        if fit.random and part.random:
            own -= fit.random.dragged(part)
        others = [_moves(side.design, component.root) for side, component in other_predictors(fit, part)]
        moves = slopes.T @ np.stack([own, *others], axis=1)
        given_parameters = np.maximum(errors[run] ** 2 - np.vecdot(own, own), 0) if part.random else 0.0
        found.append(np.sqrt(np.vecdot(moves, moves).T + slopes[0] ** 2 * given_parameters))
    return np.hstack(found)


def predictor_slopes(law: Law, quantity: Quantity, linear: Floats, variance: Floats | None) -> Floats:
    """As predictor × number × row."""
    step = law.step(linear)
    slopes = [(quantity(law, linear + step, variance) - quantity(law, linear - step, variance)) / (2 * step)]
    for place in range(len(law.values)):
        above, below = (quantity(law.shifted(place, shift), linear, variance) for shift in (_STEP, -_STEP))
        slopes.append((above - below) / (2 * _STEP))
    return np.array([np.atleast_2d(slope) for slope in slopes])


def _moves(design: Design, root: Floats) -> Floats:
    moves = np.empty((design.rows, root.shape[1]))
    for rows, block in design.times_matrix(root):
        moves[rows] = block
    return moves
