"""Predictions for new rows, or for the fitted ones."""

from typing import Any

import numpy as np
from scipy import special

from tildefit.analyses.back_transform import back_transform
from tildefit.analyses.combinations import Estimates, critical_value, degrees_of_rows, rows_moved
from tildefit.analyses.reply import require_room, spread
from tildefit.data.table import Table
from tildefit.design.new_rows import conform, extrapolated, frame_new_rows
from tildefit.design.plan import Frame
from tildefit.errors import Problem
from tildefit.models.fit import Fit
from tildefit.numerics import Floats, Ints
from tildefit_schemas.predictions import PredictionOptions, Predictions


def run(fit: Fit, options: PredictionOptions, table: Table | None = None) -> Predictions:
    _require_meaning(fit, options)
    rows, level = (table or fit.sample.table).rows, fit.spec.confidence_level
    require_room(rows * {"none": 2, "confidence": 5, "prediction": 7}[options.interval])
    frame, places, status = _rows_to_predict(fit, options, table)
    linear = frame.linear(fit.coefficients)
    for name, free in (("separated", fit.separated), ("not_estimable", fit.aliased if table else np.empty(0))):
        moved = rows_moved(frame.design, free)
        linear[moved], status[places[moved]] = np.nan, name

    columns, low, high = {"estimate": linear}, *fit.family.bounds
    if options.interval != "none":
        errors = np.where(np.isnan(linear), np.nan, frame.design.row_norms(fit.root))
        found = Estimates(linear, errors, degrees_of_rows(fit, frame.design))
        columns["std_error"] = errors
        columns["conf_low"], columns["conf_high"] = found.interval(level)
    if options.scale == "response":
        columns = to_response_scale(fit, columns)
        outside = ~np.isnan(linear) & ~((columns["estimate"] >= low) & (columns["estimate"] <= high))
        status[places[outside]] = "out_of_range"
        columns = {name: np.where(outside, np.nan, values) for name, values in columns.items()}
    if options.interval == "prediction":
        size = 1.0 if table else fit.family.size_of(fit.sample.outcome)
        columns["pred_low"], columns["pred_high"] = _prediction_limits(fit, found, columns["estimate"], size)
    if options.back_transform:
        columns = _back_transformed(fit, columns)

    result: dict[str, Any] = {name: spread(values, places, rows) for name, values in columns.items()}
    if (classes := fit.sample.outcome.classes) and options.scale == "response":
        chances = result["estimate"]
        result |= {
            "threshold": options.threshold,
            "predicted_class": [classes[p >= options.threshold] if p == p else None for p in chances],
            "probabilities": {classes[0]: spread(1 - columns["estimate"], places, rows), classes[1]: chances},
        }
    return Predictions.model_construct(
        scale=options.scale,
        back_transform=options.back_transform,
        interval=options.interval,
        confidence_level=level,
        offset=[node.text for node in fit.plan.formula.offsets],
        status=status.tolist(),
        **result,
    )


def _require_meaning(fit: Fit, options: PredictionOptions) -> None:
    family, on_link_scale = fit.family, options.scale == "link" and fit.family.link.name != "identity"
    if options.interval == "prediction" and (family.measures == "shares" or not family.has_likelihood):
        cause = "A new share depends on its trials" if family.has_likelihood else "A quasi family has no distribution"
        raise Problem("invalid_model", f"{cause}, so it has no prediction interval. Use `confidence`.")
    if on_link_scale and (options.interval == "prediction" or options.back_transform):
        raise Problem("invalid_model", "Prediction intervals and `back_transform` need the `response` scale.")


def _rows_to_predict(fit: Fit, options: PredictionOptions, table: Table | None) -> tuple[Frame, Ints, Any]:
    if table is None:
        status = np.full(fit.sample.table.rows, "dropped", object)
        status[fit.sample.positions] = "ok"
        return fit.sample.frame, fit.sample.positions, status
    new = frame_new_rows(fit.plan, conform(fit.plan, table), allow_new_levels=options.new_levels == "null")
    status = np.full(table.rows, "missing", object)
    status[new.new_level] = "new_level"
    status[new.picked] = np.where(extrapolated(fit.plan, table)[new.picked], "extrapolated", "ok")
    return new.frame, new.picked, status


def to_response_scale(fit: Fit, columns: dict[str, Floats]) -> dict[str, Floats]:
    """Errors go by the delta method, and limits through the inverse link."""
    link, linear = fit.family.link, columns["estimate"]
    mean = link.inverse(linear)
    if "std_error" not in columns:
        return {"estimate": mean.value}
    ends = [columns["conf_low"], columns["conf_high"]]
    if link.name in ("inverse", "inverse_squared", "sqrt"):  # a limit past zero is the edge of the link's range
        ends = [np.where(end * linear < 0, 0.0 * linear, end) for end in ends]
    one, other = (link.inverse(end).value.clip(*fit.family.bounds) for end in ends)
    errors = columns["std_error"] * np.abs(mean.slope)
    return {
        "estimate": mean.value,
        "std_error": errors,
        "conf_low": np.minimum(one, other),
        "conf_high": np.maximum(one, other),
    }


def _prediction_limits(fit: Fit, found: Estimates, mean: Floats, size: Floats | float) -> tuple[Floats, Floats]:
    """The response's own limits, widened by the mean's: the two distances add in squares (Zou and Donner 2008).

    For a Gaussian response with the identity link this is the exact interval.
    """
    family, level = fit.family, fit.spec.confidence_level
    critical = critical_value(level, found.df)
    if family.name == "gaussian":
        slope = family.link.inverse(found.estimate).slope
        reach = critical * np.sqrt(family.dispersion / size + np.square(slope * found.std_error))
        return mean - reach, mean + reach
    tail, half = special.ndtr(-critical), 0.5 * (family.measures == "counts")
    own, log_error = (
        family.distribution(mean, size),
        found.std_error * np.abs(family.link.inverse(found.estimate).slope) / mean,
    )
    limits = []
    for side, limit in ((-1, own.ppf(tail) - half), (1, own.isf(tail) + half)):
        distance = np.maximum(side * np.log(np.maximum(limit, 0) / mean), 0)
        limits.append(mean * np.exp(side * np.hypot(distance, critical * log_error)))
    return (np.floor(limits[0] + 0.5 + 1e-9), np.ceil(limits[1] - 0.5 - 1e-9) + 0.0) if half else (limits[0], limits[1])


def _back_transformed(fit: Fit, columns: dict[str, Floats]) -> dict[str, Floats]:
    undo = back_transform(fit)
    estimate, slope = undo(columns["estimate"])
    undone = {"estimate": estimate}
    if "std_error" in columns:
        undone["std_error"] = columns["std_error"] * np.abs(slope)
    for low, high in (("conf_low", "conf_high"), ("pred_low", "pred_high")):
        if low in columns:
            one, other = undo(columns[low])[0], undo(columns[high])[0]
            undone[low], undone[high] = np.where(slope < 0, other, one), np.where(slope < 0, one, other)
    return undone
