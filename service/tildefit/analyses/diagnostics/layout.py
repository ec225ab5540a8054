"""Checks of how the rows and the columns are laid out: collinearity, influence and balance."""

from collections.abc import Sequence
from math import prod
from typing import Literal

import numpy as np
from scipy import linalg, special

from tildefit.analyses.diagnostics.evidence import Evidence, need
from tildefit.design.groups import find_groups
from tildefit.formula.terms import term_label
from tildefit.models.fit import Fit
from tildefit.numerics import Floats, Ints, row_lengths
from tildefit_schemas.diagnostics import Balance, Cells, Inflation, Influence, InfluentialRow

_ROWS_SHOWN = 10


def collinearity(evidence: Evidence) -> list[Inflation]:
    need(evidence.family.name != "multinomial", "Each level has coefficients of its own, with other inflations.")
    terms = {label: columns for label, columns in estimated_terms(evidence.fit).items() if len(columns)}
    need(len(terms) > 1, "It needs two terms with estimates.")
    logs = log_inflations(model_based_root(evidence.fit), list(terms.values()))
    return [
        Inflation(term=label, gvif=np.exp(log), df=len(columns), std_error_factor=np.exp(log / (2 * len(columns))))
        for (label, columns), log in zip(terms.items(), logs, strict=True)
    ]


def model_based_root(fit: Fit) -> Floats:
    """Up to a factor. Only a GLM can have robust errors."""
    return fit.information_root if fit.family.is_glm else fit.root


def estimated_terms(fit: Fit) -> dict[str, list[int]]:
    layout = fit.plan.fixed
    return {
        term_label(term): [column for column in span if fit.statuses[column] == "estimated"]
        for term, span in zip(layout.terms.terms, layout.spans, strict=True)
    }


def log_inflations(root: Floats, sets: Sequence[Sequence[int]], without: Sequence[int] = ()) -> list[float]:
    """Fox and Monette's (1992) factor for each set of coefficients, were the columns `without` not in the model.

    It is the determinant of the set's block of the covariance, times that of its block of the inverse.
    """
    rows = root[[*without, *(column for columns in sets for column in columns)]]
    factor = np.linalg.qr((rows / row_lengths(rows)[:, None]).T, mode="r")[len(without) :, len(without) :]  # type: ignore[call-overload]
    inverse, ends = linalg.solve_triangular(factor, np.eye(len(factor))), np.cumsum([len(part) for part in sets])[:-1]
    blocks = zip(np.split(factor, ends, axis=1), np.split(inverse.T, ends, axis=1), strict=True)
    return [_log_volume(one) + _log_volume(other) for one, other in blocks]


def _log_volume(columns: Floats) -> float:
    return 2 * float(np.log(np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))).sum())


def influence(evidence: Evidence) -> Influence:
    need(evidence.has_influence, "Cook's distance is for uncorrelated rows, in an exponential family with one formula.")
    evidence = evidence.varying
    need(len(evidence.fit.kept), "The model has no coefficient for a row to move.")
    distances, threshold = np.nan_to_num(evidence.cooks_distance, nan=-1), cooks_threshold(evidence)
    return Influence(
        max_leverage=evidence.leverage.max(),
        threshold=threshold,
        count=int(np.sum(distances > threshold)),
        rows=[
            InfluentialRow(
                row=evidence.fit.sample.row_number(row),
                cooks_distance=distances[row],
                leverage=evidence.leverage[row],
                studentized=evidence.studentized[row],
            )
            for row in largest(evidence, distances, _ROWS_SHOWN)
            if distances[row] >= 0
        ],
    )


def cooks_threshold(evidence: Evidence) -> float:
    return special.fdtri(len(evidence.fit.kept), len(evidence) - len(evidence.fit.kept), 0.5)


def largest(evidence: Evidence, values: Floats, count: int) -> list[int]:
    """The rows with the largest values, in order. Of a row's copies, only the first can be among them."""
    rows = np.flatnonzero(np.diff(evidence.fit.sample.positions, prepend=-1))
    if len(rows) > count:
        rows = np.sort(rows[np.argpartition(-values[rows], count)[:count]])
    return rows[np.argsort(-values[rows], kind="stable")].tolist()


def balance(evidence: Evidence) -> Balance:
    plan, outcome, rows = evidence.fit.plan, evidence.outcome, []
    factors = [node for node in plan.formula.fixed.variables if plan.codings[node.text].contrast]
    levels = {node.text: evidence.levels(node) for node in factors}
    crossings = [tuple(node.text for node in term if node.text in levels) for term in plan.formula.fixed.terms]
    for texts in dict.fromkeys(filter(None, [*crossings, tuple(levels)])):
        cells = prod(len(plan.codings[text].labels) for text in texts)
        rows.append(_cells(":".join(texts), "predictor", find_groups([levels[text] for text in texts])[1], cells))
    rows += [_cells(name, "grouping", codes) for name, codes in evidence.groupings.items()]
    balanced = all(row.smallest == row.largest and not row.empty for row in rows)
    if (outcome.classes or outcome.levels) and outcome.trials is None:
        rows.append(_cells(plan.formula.response.text, "response", outcome.y.astype(np.intp), 2))
    need(rows, "The model has no factor and no grouping.")
    return Balance(balanced=balanced, rows=rows)


def _cells(term: str, role: Literal["response", "predictor", "grouping"], codes: Ints, possible: int = 0) -> Cells:
    counts = np.bincount(codes)
    counts = counts[counts > 0]
    empty = min(max(possible - len(counts), 0), 2**53)
    return Cells(term=term, role=role, cells=len(counts), empty=empty, smallest=counts.min(), largest=counts.max())
