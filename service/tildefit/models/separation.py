"""Finds the rows that a model can fit perfectly by sending coefficients to infinity.

A direction separates if it moves some responses at the edge of their range towards that edge, and moves no
other row at all (Albert and Anderson 1984). Without those rows the other coefficients have finite, exact
estimates: the limits of the full fit's.
"""

import numpy as np
from scipy import optimize, sparse

from tildefit.design.matrix import Design
from tildefit.errors import require_within
from tildefit.models.basis import find_basis
from tildefit.models.links import Link
from tildefit.numerics import Floats, Mask
from tildefit.settings import limits


def edges(y: Floats, link: Link) -> Floats:
    """For each row, the sign of the infinite linear predictor that fits it best, or 0."""
    return np.where(y <= 0, link.toward_zero, (y >= 1) & link.is_probability).astype(float)


def separated_rows(design: Design, sides: Floats, suspects: Mask, guesses: list[Floats]) -> Mask:
    """Which suspects are separated. `guesses` are linear predictors that may show it without a search."""
    separated, rows = np.zeros(design.rows, bool), np.flatnonzero(suspects)
    if not len(rows):
        return separated
    free = find_basis(design.take(np.flatnonzero(~suspects)), None).null
    if not free.size:
        return separated
    require_within(limits(), "dense_block_bytes", 8 * len(rows) * free.shape[1], "The size of the separated rows")
    part = design.take(rows)
    moves = np.vstack([block for _, block in part.times_matrix(free)])
    moves[np.abs(moves) <= 1e-9 * np.vstack([b for _, b in part.times_matrix(np.abs(free), absolute=True)])] = 0
    moving = moves.any(axis=1)
    rows, moves = rows[moving], moves[moving] * sides[rows[moving], None]
    if not len(rows):
        return separated
    moves /= np.abs(moves).max(axis=0).clip(1e-300)
    for guess in guesses:
        push = moves @ np.linalg.lstsq(moves, guess[rows] * sides[rows])[0]
        if push.min() > 1e-10 * push.max():
            separated[rows] = True
            return separated
    distinct, places = np.unique(moves, axis=0, return_inverse=True)
    separated[rows] = _pushable(distinct)[places]
    return separated


def _pushable(moves: Floats) -> Mask:
    """The rows that some direction d makes positive, among those with moves d ≥ 0, by linear programming."""
    rows, width = moves.shape
    found = optimize.linprog(
        np.append(np.zeros(width), -np.ones(rows)),
        A_ub=sparse.hstack([sparse.csr_array(-moves), sparse.eye_array(rows)]),
        b_ub=np.zeros(rows),
        bounds=[(None, None)] * width + [(0, 1)] * rows,
    )
    return found.x[width:] > 0.5 if found.success else np.zeros(rows, bool)
