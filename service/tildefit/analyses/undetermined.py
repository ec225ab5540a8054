"""Rows whose prediction the data do not determine."""

from collections.abc import Iterator, Sequence

from tildefit.analyses.combinations import rows_moved
from tildefit.design.plan import Frame
from tildefit.models.fit import Fit
from tildefit.models.laws import OtherPredictor
from tildefit.numerics import Mask


def undetermined_rows(
    fit: Fit, frame: Frame, others: Sequence[OtherPredictor], is_new: bool
) -> Iterator[tuple[str, Mask]]:
    """Each status, with its rows. No extra zeros, and an infinite shape, are limits that still give a distribution."""
    yield "separated", rows_moved(frame.design, fit.separated)
    for part, component in others:
        moved = rows_moved(part.design, component.separated)
        if moved.any() and component.name in ("zero_inflation", "dispersion"):
            moved &= (part.linear(component.coefficients) > 0) == (component.name == "zero_inflation")
        yield "separated", moved
    for part, coefficients in [(frame, fit), *others] if is_new else ():
        yield "not_estimable", rows_moved(part.design, coefficients.aliased)
