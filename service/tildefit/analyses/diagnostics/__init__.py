"""Checks of a model's assumptions, and findings that say what to try next."""

from collections.abc import Callable
from typing import Any

from tildefit.analyses.diagnostics import classical, classification, layout, neighbours, simulated
from tildefit.analyses.diagnostics.evidence import Evidence, Inapplicable, examine
from tildefit.analyses.diagnostics.findings import find_faults
from tildefit.models.fit import Fit
from tildefit_schemas.diagnostics import Check, CheckName, Checks, DiagnosticOptions, Diagnostics, Skipped

CHECKS: dict[CheckName, Callable[[Evidence], Any]] = {
    "shapiro_wilk": classical.shapiro_wilk,
    "breusch_pagan": classical.breusch_pagan,
    "reset": classical.reset,
    "durbin_watson": neighbours.durbin_watson,
    "moran": neighbours.moran,
    "pearson_dispersion": classical.pearson_dispersion,
    "simulated_uniformity": simulated.simulated_uniformity,
    "simulated_dispersion": simulated.simulated_dispersion,
    "simulated_zero_inflation": simulated.simulated_zero_inflation,
    "simulated_outliers": simulated.simulated_outliers,
    "collinearity": layout.collinearity,
    "influence": layout.influence,
    "balance": layout.balance,
    "discrimination": classification.discrimination,
    "calibration": classification.calibration,
}


def run(fit: Fit, options: DiagnosticOptions) -> Diagnostics:
    for name in filter(None, [options.time, options.group, *(options.coordinates or ())]):
        fit.sample.table.require(name)
    evidence, results, skipped = examine(fit, options), {}, []
    for name, check in CHECKS.items():
        if options.checks is not None and name not in options.checks:
            continue
        try:
            results[name] = result = evidence.shared(check)
        except Inapplicable as reason:
            skipped.append(Skipped(check=name, reason=str(reason)))
            continue
        if isinstance(result, Check):
            result.sampled_rows = result.sampled_rows or evidence.sampled_rows
    return Diagnostics(
        simulations=options.simulations,
        conditional=options.conditional if fit.random else None,
        seed=options.seed,
        time=options.time,
        coordinates=options.coordinates,
        checks=Checks.model_validate(results),
        skipped=skipped,
        findings=find_faults(evidence) if options.findings else None,
    )
