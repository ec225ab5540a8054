"""The summary that every fit replies with."""

from typing import Any

import numpy as np

from tildefit.analyses.combinations import of_coefficients
from tildefit.analyses.components import is_singular, variance_tables
from tildefit.analyses.notices import notices
from tildefit.models.fit import Fit


def summarise(fit: Fit) -> dict[str, Any]:
    """The fields of a Summary."""
    return {
        "model": fit.spec,
        "variables": fit.plan.variables,
        "observations": fit.sample.observations,
        "coefficients": _coefficients(fit),
        "statistics": fit.statistics,
        **variance_tables(fit),
        "convergence": {"converged": True, "iterations": fit.iterations, "singular": is_singular(fit)},
        "warnings": notices(fit),
    }


def ratio_name(fit: Fit) -> str | None:
    """What the exponential of a difference on the link scale is."""
    on_log_scale = "rate_ratio" if fit.family.measures == "counts" else "mean_ratio"
    return {"logit": "odds_ratio", "log": on_log_scale}.get(fit.family.link.name)


def _coefficients(fit: Fit) -> list[dict[str, Any]]:
    found, layout = of_coefficients(fit), fit.plan.fixed
    low, high = found.interval(fit.spec.confidence_level)
    keys = ("estimate", "std_error", "statistic", "df", "p_value", "conf_low", "conf_high")
    numbers = np.array([found.estimate, found.std_error, found.statistic, found.df, found.p_value, low, high])
    rows = [
        {
            "term": name,
            "parts": [{"variable": variable, "level": label or None} for variable, label in parts],
            "status": status,
            **dict(zip(keys, values, strict=True)),
        }
        for name, parts, status, values in zip(
            layout.names, layout.parts, fit.statuses, numbers.T.tolist(), strict=True
        )
    ]
    if ratio := ratio_name(fit):
        for row, values in zip(rows, np.exp([found.estimate, low, high]).T.tolist(), strict=True):
            row[ratio] = dict(zip(("estimate", "conf_low", "conf_high"), values, strict=True))
    return rows
