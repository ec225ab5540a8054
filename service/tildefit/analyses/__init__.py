"""What can be asked of a Fit. Each analysis in the catalogue is the function `run` of its own module."""

from collections.abc import Callable
from importlib import import_module

from tildefit_schemas.base import Schema
from tildefit_schemas.catalogue import ANALYSES

RUNNERS: dict[str, Callable[..., Schema]] = {name: import_module(f"{__name__}.{name}").run for name in ANALYSES}
