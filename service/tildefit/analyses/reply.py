"""From arrays to the values of a reply."""

from typing import Any

import numpy as np

from tildefit.errors import require_within
from tildefit.numerics import Floats, Ints
from tildefit.settings import limits


def require_room(values: float, mend: str = "Ask for fewer rows.") -> None:
    require_within(limits(), "reply_values", values, "The number of values in the result", mend)


def spread(values: Floats, places: Ints, rows: int) -> list[Any]:
    """One entry for each input row. NaN is written as null."""
    full = np.full(rows, np.nan)
    full[places] = values
    return full.tolist()
