"""What can be asked of a Fit. Each analysis in the catalogue is the function `run` of its own module."""

from collections.abc import Callable
from importlib import import_module

from tildefit.errors import Problem
from tildefit.models.fit import Fit
from tildefit_schemas.base import Schema
from tildefit_schemas.catalogue import ANALYSES

_FOR_EVERY_MODEL = {
    "anova",
    "hypothesis",
    "covariance",
    "intervals",
    "matrix",
    "random_effects",
    "predictions",
    "residuals",
    "simulations",
    "diagnostics",
}


def _runner(name: str) -> Callable[..., Schema]:
    run = import_module(f"{__name__}.{name}").run

    def checked(fit: Fit, *arguments: object) -> Schema:
        if name not in _FOR_EVERY_MODEL and (not fit.family.is_glm or fit.residual or fit.spec.method == "pql"):
            raise Problem("invalid_model", f"`{name}` is not available for this kind of model.")
        return run(fit, *arguments)

    return checked


RUNNERS = {name: _runner(name) for name in ANALYSES}
