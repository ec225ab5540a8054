"""A step of Fisher scoring that keeps every covariance positive semidefinite.

It is taken in coordinates where the current covariance's eigenvalues are reliabilities: the share of an
effect's variance that a typical level's rows reveal. There the information is near a multiple of the
identity, so a few rounds of clipping eigenvalues solve the constrained step, and no threshold has units.
"""

from typing import NamedTuple

import numpy as np

from tildefit.models.mixed.objective import Point
from tildefit.models.mixed.structure import Structure
from tildefit.numerics import Floats, Ints, Mask, kernel

FLOOR = 1e-10
"""The reliability that stands in for zero, so that the slope there can still be worked out."""
_ZERO = 1e-8
_MOST_ROUNDS = 200


class Step(NamedTuple):
    bounds: Ints
    frame: Floats
    """The covariance is frame × `now` × frame'."""
    now: Floats
    target: Floats
    gain: float
    redundant: Floats
    """Columns of parameters, in the frame, along which the information vanishes."""

    def root_at(self, share: float) -> tuple[Floats, Mask]:
        """Λ after a share of the step, with each term's columns largest first, and which are not zero."""
        return _root_at(self.bounds, self.frame, self.now, self.target, share)


def scoring_step(structure: Structure, point: Point, information: Floats) -> Step:
    bounds, rows, columns, lengths = structure.blocks
    if not structure.size:
        return Step(bounds, point.root, point.root, point.root, 0.0, point.root)
    reliability = point.precision.explained / structure.levels
    return Step(bounds, *_step(bounds, rows, columns, lengths, point.root, point.slope, reliability, information))


@kernel
def _eigen(bounds: Ints, matrix: Floats) -> tuple[Floats, Floats]:
    """Of a block-diagonal matrix, each block's largest first."""
    values, vectors = np.empty(len(matrix)), np.eye(len(matrix))
    for term in range(len(bounds) - 1):
        start, end = bounds[term], bounds[term + 1]
        values[start] = matrix[start, start]
        if end - start > 1:
            own_values, own_vectors = np.linalg.eigh(matrix[start:end, start:end].copy())
            for j in range(end - start):
                values[end - 1 - j] = own_values[j]
                for i in range(end - start):
                    vectors[start + i, end - 1 - j] = own_vectors[i, j]
    return values, vectors


@kernel
def _product(left: Floats, weights: Floats, right: Floats) -> Floats:
    """left × diag(weights) × right'."""
    out = np.zeros((len(left), len(right)))
    for i in range(len(left)):
        for j in range(len(right)):
            for k in range(len(weights)):
                out[i, j] += left[i, k] * weights[k] * right[j, k]
    return out


@kernel
def _root_at(bounds: Ints, frame: Floats, now: Floats, target: Floats, share: float) -> tuple[Floats, Mask]:
    values, vectors = _eigen(bounds, (1 - share) * now + share * target)
    root, live = _product(frame, np.ones(len(frame)), vectors.T.copy()), values > _ZERO
    for j in range(len(root)):
        for i in range(len(root)):
            root[i, j] *= np.sqrt(values[j] if live[j] else FLOOR)
    return root, live


@kernel
def _frame(bounds: Ints, reliability: Floats) -> tuple[Floats, Floats]:
    """P with P' × reliability × P = I, and the identity as P sees it. Tiny columns keep their digits."""
    size = len(reliability)
    scale, scaled = np.empty(size), np.empty((size, size))
    for i in range(size):
        scale[i] = np.sqrt(max(abs(reliability[i, i]), 1e-16))
        for j in range(i + 1):
            scaled[i, j] = scaled[j, i] = reliability[i, j] / (scale[i] * scale[j])
    values, forward = _eigen(bounds, scaled)
    backward = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            length = scale[i] * np.sqrt(max(abs(values[j]), 1e-14))
            forward[i, j], backward[j, i] = forward[i, j] / length, forward[i, j] * length
    return forward, _product(backward, np.ones(size), backward)


@kernel
def _step(
    bounds: Ints,
    rows: Ints,
    columns: Ints,
    lengths: Floats,
    root: Floats,
    slope: Floats,
    reliability: Floats,
    information: Floats,
) -> tuple[Floats, Floats, Floats, float, Floats]:
    count, (p, now) = len(rows), _frame(bounds, reliability)
    change, gradient, ones = np.empty((count, count)), np.zeros(count), np.ones(count)
    for a in range(count):
        for b in range(count):
            i, j, k, m = rows[a], columns[a], rows[b], columns[b]
            change[b, a] = (p[i, k] * p[j, m] + p[i, m] * p[j, k]) * lengths[a] * lengths[b] / 2
            gradient[b] += change[b, a] * lengths[a] * (slope[i, j] + slope[j, i]) / 2
    hessian = _product(_product(change, ones, information), ones, change)

    # One scale for each term keeps the clipping of eigenvalues a projection.
    scale = np.full(count, 1e-150)
    for term in range(len(bounds) - 1):
        for a in range(count):
            for b in range(count):
                if bounds[term] <= rows[a] < bounds[term + 1] and bounds[term] <= rows[b] < bounds[term + 1]:
                    scale[a] = max(scale[a], np.sqrt(abs(hessian[b, b])))
    for a in range(count):
        gradient[a] /= scale[a]
        for b in range(count):
            hessian[a, b] /= scale[a] * scale[b]
    values, vectors = _eigen(np.array([0, count]), hessian)
    flat = np.flatnonzero(np.abs(values) < 1e-5 * abs(values[0]))
    redundant = np.empty((count, len(flat)))
    for a in range(count):
        for b in range(len(flat)):
            redundant[a, b] = vectors[a, flat[b]] / scale[a]
    values = np.maximum(np.abs(values), 1e-4)

    # The free step, and if that leaves the cone, projected gradient descent from where we stand.
    hessian, target, step = _product(vectors, values, vectors), np.zeros_like(now), np.zeros(count)
    metric, gain = _product(vectors, 1 / values, vectors), 0.0
    for attempt in range(_MOST_ROUNDS):
        pull = gradient + _product(hessian, ones, step.reshape(1, count)).ravel()
        moved = step - (_product(metric, ones, pull.reshape(1, count)).ravel() if attempt == 0 else pull / values.max())
        for a in range(count):
            i, j = rows[a], columns[a]
            target[i, j] = target[j, i] = now[i, j] + moved[a] / (scale[a] * lengths[a])
        sizes, axes = _eigen(bounds, target)
        if attempt == 0 and sizes.min() < 0:
            continue
        target, shift, length, gain = _product(axes, np.maximum(sizes, 0.0), axes), 0.0, 0.0, 0.0
        for a in range(count):
            new = (target[rows[a], columns[a]] - now[rows[a], columns[a]]) * scale[a] * lengths[a]
            shift, length, gain = shift + (new - step[a]) ** 2, length + new**2, gain - new * gradient[a]
            step[a] = new
        if attempt == 0 or shift <= 1e-6 * length:
            break
    return _product(root, np.ones(len(p)), p.T.copy()), now, target, gain, redundant
