"""Hands a sample to the solver that its specification calls for."""

from tildefit.models.fit import Fit
from tildefit.models.fixed import fit_fixed
from tildefit.models.mixed.fitting import fit_mixed
from tildefit.models.sample import Sample


def fit_sample(sample: Sample) -> Fit:
    return fit_mixed(sample) if sample.frame.random else fit_fixed(sample)
