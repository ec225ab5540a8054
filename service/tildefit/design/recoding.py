"""How the columns of one coding of the factors combine into those of another. It needs no data."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import linalg

from tildefit.design.contrasts import contrast_matrix
from tildefit.design.layout import Coding, Layout
from tildefit.design.plan import Plan
from tildefit.errors import require_within
from tildefit.formula.terms import Term
from tildefit.numerics import Floats
from tildefit.settings import limits
from tildefit_schemas.model import ContrastName


def recoded(plan: Plan, contrast: ContrastName) -> Plan:
    codings = {text: c._replace(contrast=contrast) if c.contrast else c for text, c in plan.codings.items()}
    return replace(plan, codings=codings)


def translation(source: Plan, target: Plan, every_level: bool = False) -> tuple[Floats, bool]:
    """M, such that the source's design is the target's times M, and whether that holds exactly.

    With `every_level`, each factor of the source has an indicator for each of its levels.
    """
    if source.codings == target.codings and not every_level:
        return np.eye(source.fixed.width), True
    terms = source.fixed.terms.terms
    size = 1 + sum(prod(len(source.codings[node.text].labels) for node in term) for term in terms)
    require_within(limits(), "dense_block_bytes", 8 * size**2, "The size of the recoded terms", "Use type 2.")
    places: dict[frozenset[tuple[str, int]], int] = {frozenset(): 0}
    given, wanted = _expanded(source, places, size, every_level), _expanded(target, places, size, False)
    given, wanted = given[: len(places)], wanted[: len(places)]
    mix = linalg.lstsq(wanted, given, cond=1e-11, lapack_driver="gelsy")[0]
    mix[np.abs(mix) < 1e-11] = 0
    return mix, np.allclose(wanted @ mix, given, atol=1e-7)


def _expanded(plan: Plan, places: dict[frozenset[tuple[str, int]], int], size: int, every_level: bool) -> Floats:
    """The design's columns as sums of products of plain columns: numbers, and indicators of all levels but one."""
    layout, blocks = plan.fixed, [np.eye(size, int(plan.fixed.intercept))]
    for number, term in enumerate(layout.terms.terms):
        codings = [plan.codings[node.text] for node in term]
        weights: Any = np.ones((1, 1))
        for coding, whole in zip(codings, _takes_every_level(layout, number, term, plan.codings), strict=True):
            weights = np.kron(_in_plain_columns(coding, whole or every_level), weights)
        choices = [[(c.text, k) if k or not c.contrast else None for k in range(len(c.labels))] for c in codings]
        rows = [places.setdefault(frozenset(filter(None, choice)), len(places)) for choice in product(*choices[::-1])]
        blocks.append(np.zeros((size, weights.shape[1])))
        blocks[-1][rows] = weights
    return np.hstack(blocks)


def _takes_every_level(layout: Layout, number: int, term: Term, codings: Mapping[str, Coding]) -> list[bool]:
    parts = [layout.parts[column] for column in layout.spans[number]]
    return [len({part[i] for part in parts}) == len(codings[node.text].labels) for i, node in enumerate(term)]


def _in_plain_columns(coding: Coding, every_level: bool) -> Floats:
    """A factor's first plain column is the constant."""
    count = len(coding.labels)
    if not coding.contrast:
        return np.eye(count)
    by_level = np.eye(count) if every_level else contrast_matrix(coding.contrast, count).T
    return np.vstack([by_level[0], by_level[1:] - by_level[0]])
