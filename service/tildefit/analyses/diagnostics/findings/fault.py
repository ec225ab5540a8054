"""What a detector reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tildefit.analyses.diagnostics.evidence import Evidence
from tildefit.numerics import Ints
from tildefit_schemas.model import Regression

CHANCE = 0.01
"""The p-value that counts as evidence, shared among a detector's tests."""
SEARCHED_ROWS = 50_000
"""A search over every predictor uses no more rows. They are ample to show a departure that matters."""


@dataclass(frozen=True)
class Remedy:
    model: Regression
    advice: str
    """A sentence that says what the model changes."""
    unless: Sequence["Detector"] = ()
    """Other faults that it may bring, and that then rule it out."""


@dataclass(frozen=True)
class Fault:
    message: str
    remedies: Sequence[Remedy] = ()
    """In order of preference."""
    together: Ints | None = None
    """Groups of rows that a sample must keep whole for the fault to show."""
    sampled_rows: int | None = None
    by_bic: bool = False
    """Several remedies may clear it for the wrong reason, so the lowest BIC is preferred to the first."""


Detector = Callable[[Evidence], Fault | None]
