"""From a minimum to each random term's covariance, in the term's own columns."""

import numpy as np

from tildefit.models.mixed.effects import TermEstimate
from tildefit.models.mixed.objective import AnyPoint, Objective
from tildefit.models.mixed.scoring import scoring_step
from tildefit.models.mixed.search import Minimum
from tildefit.models.mixed.terms import Arrangement
from tildefit.numerics import Floats, row_lengths


def term_estimates(
    arrangement: Arrangement, objective: Objective[AnyPoint], minimum: Minimum[AnyPoint], scale: float, changes: Floats
) -> list[TermEstimate]:
    structure, terms, step = arrangement.structure, [], None
    if len(minimum.live) > 1:
        step = scoring_step(structure, minimum.point, objective.information(minimum.point))
    for whitening, squares, span in zip(arrangement.whitenings, arrangement.squares, structure.spans, strict=True):
        known = np.ones(whitening.shape, bool)
        if step and step.redundant.size:
            frame, free = whitening @ step.frame[span, span], structure.blocks.matrices(step.redundant)
            moves = frame @ (free / np.abs(free).max(axis=(1, 2), keepdims=True))[:, span, span] @ frame.T
            known = (np.abs(moves) < 1e-3 * row_lengths(frame) * row_lengths(frame)[:, None]).all(axis=0)
        root = scale * whitening @ minimum.point.root[span, span]
        terms.append(TermEstimate(root[:, minimum.live[span]], root @ changes[:, span, span] @ root.T, known, squares))
    return terms
