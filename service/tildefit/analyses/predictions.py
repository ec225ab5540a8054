"""Predictions for new rows, or for the fitted ones."""

from dataclasses import replace
from functools import partial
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
    own_groups = bool(fit.random) and options.random == "include"
    linear = frame.linear(fit.coefficients)
    if fit.random and own_groups:
        linear += fit.random.predict(frame)
    for name, free in (("separated", fit.separated), ("not_estimable", fit.aliased if table else np.empty(0))):
        moved = rows_moved(frame.design, free)
        linear[moved], status[places[moved]] = np.nan, name
    unknown = fit.random.unknown_variance(frame) if fit.random and frame.random else 0.0

    columns, low, high = {"estimate": linear}, *fit.family.bounds
    if options.interval != "none":
        errors, df = _uncertainty(fit, frame, own_groups, fitted=table is None)
        found = Estimates(linear, np.where(np.isnan(linear), np.nan, errors), df)
        columns["std_error"] = found.std_error
        columns["conf_low"], columns["conf_high"] = found.interval(level)
    if options.scale == "response":
        columns = to_response_scale(fit, columns, unknown if options.random == "marginal" else None)
        outside = ~np.isnan(linear) & ~((columns["estimate"] >= low) & (columns["estimate"] <= high))
        status[places[outside]] = "out_of_range"
        columns = {name: np.where(outside, np.nan, values) for name, values in columns.items()}
    if options.interval == "prediction":
        weights_repeat_rows = fit.random and fit.family.name != "gaussian"  # so the dispersion is already a row's
        size = 1.0 if table or weights_repeat_rows else fit.family.size_of(fit.sample.outcome)
        found = replace(found, std_error=np.sqrt(found.std_error**2 + unknown))
        limits = _prediction_limits(fit, found, size)
        columns["pred_low"], columns["pred_high"] = np.where(np.isnan(columns["estimate"]), np.nan, limits)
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
        random=options.random if fit.random else None,
        offset=[node.text for node in fit.plan.formula.offsets],
        status=status.tolist(),
        **result,
    )


def _require_meaning(fit: Fit, options: PredictionOptions) -> None:
    family, on_link_scale = fit.family, options.scale == "link" and fit.family.link.name != "identity"
    if options.interval == "prediction" and (family.measures == "shares" or not family.has_likelihood):
        cause = "A new share depends on its trials" if family.has_likelihood else "A quasi family has no distribution"
        raise Problem("invalid_model", f"{cause}, so it has no prediction interval. Use `confidence`.")
    if fit.random and options.random == "marginal" and options.scale == "response" and family.link.toward_zero > 0:
        detail = f"Under the {family.link.name} link the mean over all groups is infinite. Use `exclude`."
        raise Problem("invalid_model", detail)
    if on_link_scale and (options.interval == "prediction" or options.back_transform):
        raise Problem("invalid_model", "Prediction intervals and `back_transform` need the `response` scale.")


def _rows_to_predict(fit: Fit, options: PredictionOptions, table: Table | None) -> tuple[Frame, Ints, Any]:
    own_groups = options.random == "include"
    if table is None:
        status, frame = np.full(fit.sample.table.rows, "dropped", object), fit.sample.frame
        status[fit.sample.positions] = "ok"
        return frame if own_groups else frame.without_groups(), fit.sample.positions, status
    new = frame_new_rows(
        fit.plan,
        conform(fit.plan, table),
        effects=options.random != "exclude" or options.interval == "prediction",
        groups=own_groups,
        allow_new_levels=options.new_levels == "null",
        allow_new_groups=options.new_groups == "population",
    )
    status = np.full(table.rows, "missing", object)
    status[new.new_level] = "new_level"
    status[new.picked] = np.where(extrapolated(fit.plan, table)[new.picked], "extrapolated", "ok")
    for part in new.frame.random if own_groups else ():
        status[new.picked[part.groups < 0]] = "new_group"
    return new.frame, new.picked, status


def _uncertainty(fit: Fit, frame: Frame, own_groups: bool, fitted: bool) -> tuple[Floats, Floats | float]:
    """Standard errors on the link scale, and their degrees of freedom."""
    df = degrees_of_rows(fit, frame.design)
    if not (fit.random and own_groups):
        return frame.design.row_norms(fit.root), df
    seen = np.all([part.groups >= 0 for part in frame.random], axis=0)
    seen &= fit.spec.df_method not in (None, "asymptotic")
    return fit.random.prediction_errors(frame, fit.root, fitted), np.where(seen, fit.random.residual_df, df)


def to_response_scale(
    fit: Fit, columns: dict[str, Floats], variance: Floats | float | None = None
) -> dict[str, Floats]:
    """Errors go by the delta method, and limits through the inverse link, averaged over any normal `variance`."""
    link, linear = fit.family.link, columns["estimate"]
    inverse = partial(link.averaged, variance=variance) if fit.random and variance is not None else link.inverse
    mean = inverse(linear)
    if "std_error" not in columns:
        return {"estimate": mean.value}
    ends = [columns["conf_low"], columns["conf_high"]]
    if link.name in ("inverse", "inverse_squared", "sqrt"):  # a limit past zero is the edge of the link's range
        ends = [np.where(end * linear < 0, 0.0 * linear, end) for end in ends]
    one, other = (inverse(end).value.clip(*fit.family.bounds) for end in ends)
    errors = columns["std_error"] * np.abs(mean.slope)
    return {
        "estimate": mean.value,
        "std_error": errors,
        "conf_low": np.minimum(one, other),
        "conf_high": np.maximum(one, other),
    }


def _prediction_limits(fit: Fit, found: Estimates, size: Floats | float) -> tuple[Floats, Floats]:
    """The response's own limits, widened by the mean's: the two distances add in squares (Zou and Donner 2008).

    For a Gaussian response with the identity link this is the exact interval.
    """
    family, level = fit.family, fit.spec.confidence_level
    critical, (_, mean, slope, _) = critical_value(level, found.df), family.link.inverse(found.estimate)
    if family.name == "gaussian":
        reach = critical * np.sqrt(family.dispersion / size + np.square(slope * found.std_error))
        return mean - reach, mean + reach
    tail, half = special.ndtr(-critical), 0.5 * (family.measures == "counts")
    own, log_error = family.distribution(mean, size), found.std_error * np.abs(slope) / mean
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
