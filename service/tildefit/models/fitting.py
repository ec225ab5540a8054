"""Hands a sample to the solver that its specification calls for."""

from tildefit.errors import Problem
from tildefit.models.fit import Fit
from tildefit.models.fixed import fit_fixed
from tildefit.models.sample import Sample


def fit_sample(sample: Sample) -> Fit:
    if sample.frame.random or sample.spec.method == "firth":
        raise Problem("invalid_model", "Random effects and Firth's method are not available.")
    return fit_fixed(sample)
