"""Specifications to try next. Each can be posted as it is."""

from typing import Any

from tildefit.models.fit import Fit
from tildefit_schemas.model import Regression


def changed(fit: Fit, **changes: Any) -> Regression:
    return fit.spec.model_copy(update=changes)


def for_overdispersion(fit: Fit) -> Regression | None:
    return changed(fit, family="negative_binomial" if fit.family.measures == "counts" else "quasibinomial")
