"""Robust and clustered covariances, as R's `vcovHC` and `vcovCL` make them."""

import numpy as np

from tildefit.errors import Problem, quote, require_within
from tildefit.models.basis import find_basis
from tildefit.models.glm import Solution
from tildefit.models.sample import Sample
from tildefit.numerics import Floats
from tildefit.settings import limits


def sandwich_root(sample: Sample, solution: Solution) -> Floats:
    outcome, family, design, bread = sample.outcome, solution.family, sample.frame.design, solution.root
    assert sample.spec.standard_errors
    kind, count, rank = sample.spec.standard_errors.kind, outcome.count, len(solution.kept)
    mean, precision = (family.link.inverse(solution.linear), 1.0 if outcome.precision is None else outcome.precision)
    repeats = 1.0 if outcome.repeats is None else outcome.repeats
    scores = precision * family.derivatives(outcome.y, mean).score
    scores[np.isinf(solution.linear)] = 0
    if count <= rank:
        return np.full_like(bread, np.nan)
    if sample.clusters is not None:
        clusters = int(sample.clusters.max()) + 1
        if clusters < 2:
            detail = f"Clustered errors need several clusters, and {quote(sample.spec.standard_errors.by)} has one."
            raise Problem("invalid_model", detail, pointer="/model/standard_errors/by")
        require_within(limits(), "dense_block_bytes", 8 * clusters * design.width, "Clusters times columns, in bytes,")
        sums = np.zeros((clusters, design.width))
        design.add_by_group(sample.clusters, scores * repeats, sums)
        factor = clusters / (clusters - 1) * ((count - 1) / (count - rank) if family.is_linear else 1)
        return np.sqrt(factor) * bread @ np.transpose(np.linalg.qr(sums @ bread, mode="r"))
    squares = repeats * scores**2 * (count / (count - rank) if kind == "HC1" else 1)
    if kind in ("HC2", "HC3"):
        room = 1 - precision * family.information(mean) * design.row_norms(bread) ** 2
        if room.min() < 1e-9:
            raise Problem(
                "invalid_model",
                f"Row {sample.row_number(int(room.argmin()))} has a coefficient to itself (leverage 1), so "
                f"{kind} errors are not defined. Use HC1, or merge its level with another.",
                pointer="/model/standard_errors/kind",
            )
        squares /= room if kind == "HC2" else room**2
    # The meat is made on a well-conditioned basis, since cross-products of the raw columns may lose digits.
    basis = find_basis(design, outcome.weights)
    in_basis = bread[basis.kept] if basis.mix is None else np.linalg.solve(basis.mix[basis.kept], bread[basis.kept])
    values, vectors = np.linalg.eigh(in_basis.T @ basis.design.gram(squares) @ in_basis)
    return bread @ (vectors * np.sqrt(np.where(values > 1e-14 * values.max(initial=0), values, 0)))
