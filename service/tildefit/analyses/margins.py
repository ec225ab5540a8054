"""What means, slopes and effects share: from estimates to the columns of a result."""

from dataclasses import replace
from typing import Any

import numpy as np

from tildefit.analyses.combinations import Estimates, of_contrasts, statuses_of
from tildefit.analyses.predictions import to_response_scale
from tildefit.models.fit import Fit
from tildefit.numerics import Floats
from tildefit_schemas.margins import Scale

Columns = dict[str, Any]


def records(**columns: Any) -> list[dict[str, Any]]:
    cells = (column.tolist() if isinstance(column, np.ndarray) else column for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def estimate_margins(fit: Fit, contrasts: Floats, offset: Floats | float) -> tuple[Estimates, Any]:
    """On the link scale, with their statuses."""
    found = of_contrasts(fit, contrasts)
    return replace(found, estimate=found.estimate + offset), statuses_of(fit, contrasts)


def interval_columns(found: Estimates, level: float) -> Columns:
    low, high = found.interval(level)
    df = np.where(np.isnan(found.estimate), np.nan, found.df)
    return {"estimate": found.estimate, "std_error": found.std_error, "df": df, "conf_low": low, "conf_high": high}


def tested_columns(found: Estimates, level: float) -> Columns:
    return interval_columns(found, level) | {"statistic": found.statistic, "p_value": found.p_value}


def mean_columns(fit: Fit, found: Estimates, status: Any, scale: Scale) -> Columns:
    """Limits are made on the link scale. A mean that the family cannot have is null."""
    columns = interval_columns(found, fit.spec.confidence_level)
    if scale == "link":
        return columns | {"status": status}
    columns |= to_response_scale(fit, columns)
    low, high = fit.family.bounds
    possible = (columns["estimate"] >= low) & (columns["estimate"] <= high)
    columns = {name: np.where(possible, values, np.nan) for name, values in columns.items()}
    return columns | {"status": np.where(~possible & (status == "ok"), "out_of_range", status)}
