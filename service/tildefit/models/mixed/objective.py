"""What the search minimises: minus twice a log-likelihood, over the effects' covariance and other parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

from tildefit.models.mixed.cholesky import Factor, factorise
from tildefit.models.mixed.structure import Structure
from tildefit.numerics import Floats


@dataclass(eq=False)
class Precision:
    """M = I + Λ'Z'WZΛ, factorised."""

    structure: Structure
    entries: Floats
    """Of M - I."""
    factor: Factor

    @cached_property
    def inverse(self) -> Floats:
        return self.factor.inverse()

    @cached_property
    def _complement(self) -> tuple[Floats, Floats]:
        return self.structure.complement(self.inverse)

    @property
    def explained(self) -> Floats:
        """Each term's block of I - M⁻¹, summed over its levels: the slope of log |M|."""
        return self._complement[1]

    def information(self) -> Floats:
        return self.structure.information(self._complement[0])

    def covariance(self) -> Floats:
        """M⁻¹, on the pattern of Z'Z."""
        return self.inverse.take(self.structure.elimination.places)


def precision_at(structure: Structure, root: Floats, gram: Floats) -> Precision | None:
    return precision_of(structure, structure.congruent(root, gram))


def precision_of(structure: Structure, entries: Floats) -> Precision | None:
    factor = factorise(structure.elimination, entries)
    return None if factor is None else Precision(structure, entries, factor)


@dataclass(eq=False)
class Point:
    root: Floats
    """Λ."""
    others: Floats
    value: float
    slope: Floats
    """When Λ becomes Λ(I + δ), the value grows by twice the sum of this times δ."""
    others_slope: Floats
    noise: float
    """The likely error of the slopes, in standard errors."""
    precision: Precision


AnyPoint = TypeVar("AnyPoint", bound=Point)


class Objective(Protocol[AnyPoint]):
    structure: Structure

    def at(self, root: Floats, others: Floats, near: AnyPoint | None, gain: float) -> AnyPoint | None:
        """None where there is no likelihood. The larger the expected `gain`, the rougher the answer may be."""

    def information(self, point: AnyPoint) -> Floats:
        """Roughly the Hessian in the covariance's parameters."""

    def others_root(self, point: AnyPoint) -> Floats:
        """Roughly a root of the inverse Hessian in the other parameters."""
