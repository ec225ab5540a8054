"""The distributions that a response may have."""

from tildefit.models.families.base import Family
from tildefit.models.families.beta import Beta, BetaBinomial
from tildefit.models.families.binomial import Binomial, Quasibinomial
from tildefit.models.families.categories import Multinomial, Ordinal
from tildefit.models.families.continuous import Gamma, Gaussian, InverseGaussian
from tildefit.models.families.counts import NegativeBinomial, Poisson, Quasipoisson
from tildefit.models.families.zeros import TruncatedNegativeBinomial, TruncatedPoisson
from tildefit_schemas.model import FamilyName

__all__ = ["FAMILIES", "Binomial", "Family", "NegativeBinomial", "Poisson"]

_KINDS: list[type[Family]] = [
    *(Gaussian, Gamma, InverseGaussian, Beta),
    *(Binomial, Quasibinomial, BetaBinomial),
    *(Poisson, Quasipoisson, NegativeBinomial, TruncatedPoisson, TruncatedNegativeBinomial),
    *(Ordinal, Multinomial),
]
FAMILIES: dict[FamilyName, type[Family]] = {family.name: family for family in _KINDS}
