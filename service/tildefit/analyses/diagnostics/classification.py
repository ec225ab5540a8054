"""How well fitted probabilities rank the rows, and how true they are. A row counts once for each of its trials."""

from typing import NamedTuple

import numpy as np
from scipy import special

from tildefit.analyses.diagnostics.evidence import Evidence, need
from tildefit.numerics import Floats
from tildefit_schemas.diagnostics import Calibration, CalibrationBin, Discrimination

_BINS = 10


class _Ranked(NamedTuple):
    """In rising order of the fitted probability."""

    chances: Floats
    events: Floats
    trials: Floats


def _rank(evidence: Evidence) -> _Ranked:
    outcome = evidence.outcome
    need(outcome.classes or outcome.trials is not None, "It is for a binary response, or successes among trials.")
    order = np.argsort(evidence.fitted)
    trials = np.ones(len(order)) if outcome.precision is None else outcome.precision[order]
    return _Ranked(evidence.fitted[order], outcome.y[order] * trials, trials)


def discrimination(evidence: Evidence) -> Discrimination:
    chances, events, trials = evidence.shared(_rank)
    starts = np.flatnonzero(np.diff(chances, prepend=-1))
    hits, misses = np.add.reduceat(events, starts), np.add.reduceat(trials - events, starts)
    need(hits.any() and misses.any(), "The response has only one class.")
    return Discrimination(auc=hits @ (misses.cumsum() - misses / 2) / (hits.sum() * misses.sum()))


def calibration(evidence: Evidence) -> Calibration:
    chances, events, trials = evidence.shared(_rank)
    edges = chances[np.arange(1, _BINS) * (len(chances) - 1) // _BINS]
    starts = np.unique(np.append(0, np.searchsorted(chances, edges, side="right")))
    starts = starts[starts < len(chances)]
    sizes, seen, expected = (np.add.reduceat(values, starts) for values in (trials, events, chances * trials))
    variances = expected * (1 - expected / sizes)
    statistic, df = np.sum((np.square(seen - expected) / variances)[variances > 0]), int(np.sum(variances > 0)) - 2
    is_chi_squared = df > 0 and evidence.family.is_glm and not (evidence.has_scale or evidence.fit.random)
    is_chi_squared &= evidence.fit.spec.weights_kind != "sampling"
    return Calibration(
        statistic=statistic,
        df=df if is_chi_squared else None,
        p_value=special.chdtrc(df, statistic) if is_chi_squared else None,
        brier=(events @ np.square(1 - chances) + (trials - events) @ np.square(chances)) / sizes.sum(),
        bins=[
            CalibrationBin(trials=size, predicted=predicted, observed=observed)
            for size, predicted, observed in zip(sizes, expected / sizes, seen / sizes, strict=True)
        ],
    )
