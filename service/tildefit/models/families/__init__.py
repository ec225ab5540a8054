"""The distributions that a response may have."""

from tildefit.models.families.base import Family
from tildefit.models.families.binomial import Binomial, Quasibinomial
from tildefit.models.families.continuous import Gamma, Gaussian, InverseGaussian
from tildefit.models.families.counts import NegativeBinomial, Poisson, Quasipoisson
from tildefit_schemas.model import FamilyName

__all__ = ["FAMILIES", "Binomial", "Family", "NegativeBinomial", "Poisson"]

FAMILIES: dict[FamilyName, type[Family]] = {
    family.name: family
    for family in (Gaussian, Binomial, Quasibinomial, Poisson, Quasipoisson, Gamma, InverseGaussian, NegativeBinomial)
}
