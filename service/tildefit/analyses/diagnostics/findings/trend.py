"""A trend that the model's terms do not follow."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special

from tildefit.analyses.diagnostics.evidence import Evidence
from tildefit.analyses.diagnostics.findings.editing import with_link, with_terms, with_variables
from tildefit.analyses.diagnostics.findings.fault import CHANCE, SEARCHED_ROWS, Fault, Remedy
from tildefit.errors import Problem, listing
from tildefit.formula.parser import parse
from tildefit.formula.syntax import Name, Node
from tildefit.models.basis import find_basis
from tildefit.numerics import Floats
from tildefit_schemas.model import LinkName

_VARIANCE_SHARE, _LOG_DEPARTURE = 0.02, 0.15
"""A curve matters if it holds this share of the residual variance, or is this far off on a logarithmic scale."""
_MOST_PREDICTORS, _MOST_KNOTS, _MOST_TO_CROSS = 50, 12, 5


class Predictor(NamedTuple):
    """A number that the mean depends on, through the variables `nodes`, which make `width` columns."""

    base: Node
    nodes: list[Node]
    width: int
    values: Floats


class _Curve(NamedTuple):
    share: float
    p_value: float


def numeric_predictors(evidence: Evidence) -> list[Predictor]:
    codings, sharing, found = evidence.fit.plan.codings, dict[str, list[Node]](), []
    for node in evidence.fit.plan.formula.fixed.variables:
        if not codings[node.text].contrast:
            sharing.setdefault(node.names[0] if len(node.names) == 1 else node.text, []).append(node)
    for nodes in list(sharing.values())[:_MOST_PREDICTORS]:
        width = sum(len(codings[node.text].labels) for node in nodes)
        base = nodes[0] if width == 1 or len(nodes[0].names) != 1 else Name(0, nodes[0].names[0])
        with suppress(Problem):
            if np.isfinite(values := evidence.evaluator.numbers(base).values).all():
                found.append(Predictor(base, nodes, width, values))
    return found


def nonlinearity(whole: Evidence) -> Fault | None:
    evidence = whole.thinned(SEARCHED_ROWS)
    predictors = evidence.shared(numeric_predictors)
    chance = CHANCE / (len(predictors) + 1)
    tested = [(one, _curve(evidence, one.values, min(4 + one.width, _MOST_KNOTS), chance)) for one in predictors]
    curved = sorted(((one, curve) for one, curve in tested if curve), key=lambda pair: pair[1].p_value)
    overall = _curve(evidence, evidence.fixed_linear, 4, chance) if len(evidence.fit.plan.fixed.spans) > 1 else None
    if not (curves := [*(curve for _, curve in curved), *filter(None, [overall])]):
        return None
    splines, links = list(_splines(whole, [one for one, _ in curved])), list(_links(whole))
    remedies = [*splines, *links]
    along = listing(one.base.label for one, _ in curved)
    if overall and (not curved or overall.p_value < curved[0][1].p_value):
        remedies, along = [*links, *splines], "the fitted values"
    if overall:
        remedies += [*_interactions(whole), *(_splines(whole, predictors) if len(predictors) > len(curved) else ())]
    return Fault(
        f"The residuals curve along {along}, in a pattern that holds {max(curves).share:.1%} of their variance, so "
        "the model is too high in some ranges and too low in others.",
        remedies,
        sampled_rows=evidence.sampled_rows,
    )


def _curve(evidence: Evidence, values: Floats, knots: int, chance: float) -> _Curve | None:
    """A score test for adding a natural spline. Its sandwich form must agree, or unequal variances would pass."""
    projection, weights, scores = evidence.projection, evidence.weights, evidence.shared(_scores)
    if not len(columns := _spline_columns(values, knots)):
        return None
    columns = projection.decorrelated(columns)
    left = np.array([projection.remainder(column) for column in columns])
    sizes, directions = np.linalg.eigh((left * weights) @ columns.T)
    is_new = sizes > 1e-9 * np.square(columns).max(axis=0) @ weights
    whitening = (directions[:, is_new] / np.sqrt(sizes[is_new])).T
    room = evidence.fit.random.residual_df if evidence.fit.random else len(evidence) - len(evidence.fit.kept)
    if not (df := len(whitening)) or room - df < 3:
        return None
    left, total = whitening @ left, float(evidence.pearson @ evidence.pearson)
    pull = whitening @ (columns @ scores)
    gain = min(float(pull @ pull), total * (1 - 1e-12))
    dispersion = max((total - gain) / (room - df), float(not evidence.has_scale))
    p_value = special.fdtrc(df, room - df, gain / df / dispersion)
    robust = pull @ np.linalg.pinv((left * scores**2) @ left.T) @ pull
    if not p_value < chance or special.chdtrc(df, robust) > 0.1:
        return None
    if evidence.fit.random:  # the groups' effects hide most of a curve along what they have in common
        gain = max(gain, _fixed_remainder(evidence, pull @ whitening @ columns))
    on_log_scale = evidence.family.link.toward_zero < 0
    matters = gain >= _VARIANCE_SHARE * total or (on_log_scale and gain >= _LOG_DEPARTURE**2 * weights.sum())
    return _Curve(gain / max(total, gain), p_value) if matters else None


def _scores(evidence: Evidence) -> Floats:
    """Laplace's and Firth's estimates leave the scores a pull along the model's own columns, which is taken out."""
    effects = evidence.projection.decorrelated((evidence.fit.linear - evidence.fixed_linear)[None])[0]
    working = evidence.pearson / np.sqrt(evidence.weights) + effects
    return evidence.weights * evidence.projection.remainder(working)


def _fixed_remainder(evidence: Evidence, curve: Floats) -> float:
    """The weighted squares of what the fixed terms leave of a curve."""
    basis = find_basis(evidence.projection.frame.design, evidence.weights)
    explained = basis.design.transposed_times(evidence.weights * curve) @ basis.root
    return float(evidence.weights @ np.square(curve) - explained @ explained)


def _spline_columns(values: Floats, count: int) -> Floats:
    """The truncated power basis of a natural cubic spline with knots at quantiles, but for its constant."""
    if not (span := np.ptp(values)) > 1e-9 * np.abs(values).max():
        return np.empty((0, len(values)))
    scaled = (values - values.min()) / span
    knots = np.unique(np.quantile(scaled, np.linspace(0.05, 0.95, count), method="nearest").round(9))
    if len(knots) < 3 and len(knots := np.unique([0, *knots, 1])) < 3:
        knots = np.array([0, 0.5, 1])
    beyond = np.maximum(scaled - knots[:, None], 0)
    cubes = beyond * beyond * beyond
    steps = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    columns = np.vstack([scaled, steps[:-1] - steps[-1]])
    return columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)


def _splines(evidence: Evidence, predictors: list[Predictor]) -> Iterator[Remedy]:
    most = [len(np.unique(one.values)) - 1 for one in predictors]
    bending = [(one, df) for one, df in zip(predictors, most, strict=True) if df > one.width]
    for extra in (2, 4, 8, 16) if bending else ():
        swaps: dict[str, Node] = {}
        for one, df in bending:
            text = (
                f"poly({one.base.text}, {df})" if df <= 3 else f"ns({one.base.text}, df = {min(one.width + extra, df)})"
            )
            swaps |= {node.text: parse(text) for node in one.nodes}
        names = listing(one.base.label for one, _ in bending)
        yield Remedy(with_variables(evidence.fit, swaps), f"A spline lets the effect of {names} bend.")


def _links(evidence: Evidence) -> Iterator[Remedy]:
    fit, family = evidence.fit, evidence.family
    links: tuple[LinkName, ...] = ("log", "identity", "sqrt", "inverse")
    if family.bounds == (0, 1):
        links = ("logit", "cloglog", "probit", "cauchit")
    elif (
        np.mean(evidence.outcome.y < 0) > 0.25 or fit.plan.formula.offsets
    ):  # an offset means something else under another link
        links = ()
    for link in links:
        if link != family.link.name:
            yield Remedy(with_link(fit, link), f"The {link} link bends the mean as the data do.")


def _interactions(evidence: Evidence) -> Iterator[Remedy]:
    terms = evidence.fit.plan.formula.fixed.terms
    present, singles = {frozenset(node.text for node in term) for term in terms}, [t[0] for t in terms if len(t) == 1]
    pairs = [
        (one, other)
        for one, other in combinations(singles[:_MOST_TO_CROSS], 2)
        if {one.text, other.text} not in present and one.names != other.names
    ]
    if pairs:
        yield Remedy(with_terms(evidence.fit, [*terms, *pairs]), "Interactions let one effect depend on another.")
