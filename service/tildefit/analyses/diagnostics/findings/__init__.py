"""Finds what is wrong with a fit, and a model that mends it. No model is offered before it has been fitted."""

from contextlib import suppress
from dataclasses import replace
from operator import itemgetter

from tildefit.analyses.diagnostics.evidence import Evidence, Inapplicable, examine
from tildefit.analyses.diagnostics.findings import counts, dependence, leverage, trend, variance
from tildefit.analyses.diagnostics.findings.fault import Detector, Fault, Remedy
from tildefit.errors import Problem
from tildefit.models.fitting import fit_sample
from tildefit.models.sample import take_sample
from tildefit.models.simulation import has_distribution
from tildefit_schemas.diagnostics import Finding

DETECTORS: dict[str, Detector] = {
    "counts_as_gaussian": counts.counts_as_gaussian,
    "nonlinearity": trend.nonlinearity,
    "clustering": dependence.clustering,
    "overdispersion": counts.overdispersion,
    "zero_inflation": counts.zero_inflation,
    "heteroscedasticity": variance.heteroscedasticity,
    "autocorrelation": dependence.autocorrelation,
    "spatial_autocorrelation": dependence.spatial_autocorrelation,
    "influential_rows": leverage.influential_rows,
    "collinearity": leverage.collinearity,
}
"""Causes come before their symptoms, so that a later fault can borrow an earlier one's remedy or its last resort."""

_TRIAL_ROWS = 10_000


def find_faults(evidence: Evidence) -> list[Finding]:
    findings: list[Finding] = []
    earlier: list[Remedy] = []
    for code, detector in DETECTORS.items():
        if not (fault := _detect(detector, evidence)):
            continue
        remedy, clears = _choose(evidence.varying, detector, fault, earlier)
        sentences = [fault.message, remedy and remedy.advice, remedy and not clears and "Some of the fault remains."]
        findings.append(
            Finding(
                code=code,
                message=" ".join(sentence for sentence in sentences if isinstance(sentence, str)),
                try_model=remedy.model if remedy else None,
                clears=clears if remedy else None,
                sampled_rows=fault.sampled_rows or evidence.sampled_rows,
            )
        )
        earlier += [one for one in (remedy, *fault.remedies[-1:]) if one and one not in earlier]
    return findings


def _detect(detector: Detector, evidence: Evidence) -> Fault | None:
    with suppress(Inapplicable):
        return detector(evidence.varying)
    return None


def _choose(evidence: Evidence, detector: Detector, fault: Fault, others: list[Remedy]) -> tuple[Remedy | None, bool]:
    """The first remedy that clears the fault; failing that, the first of its own that can be fitted."""
    source, fallback, clearing = evidence.fit.sample.source, None, list[tuple[float, Remedy]]()
    if len(evidence) > _TRIAL_ROWS and evidence.fit.sample.table.rows > _TRIAL_ROWS:
        rows = evidence.fit.sample.positions[evidence.choose(_TRIAL_ROWS, fault.together)]
        rows = rows[[True, *(rows[1:] != rows[:-1])]]  # copies of a row get their weight back
        source = replace(source, part=rows if source.part is None else source.part[rows])
    for remedy in [*fault.remedies, *others]:
        if clearing and not (fault.by_bic and remedy in fault.remedies):
            break
        if evidence.fit.plan.formula.curve and detector is trend.nonlinearity:
            break  # a curve has no terms to bend
        with suppress(Problem):
            trial = examine(fit_sample(take_sample(source, remedy.model)), evidence.options)
            if remedy not in fault.remedies and has_distribution(evidence.fit) > has_distribution(trial.fit):
                continue  # a quasi family would hide a fault of the distribution, not mend it
            if any(_detect(other, trial) for other in remedy.unless):
                continue
            if not _detect(detector, trial):
                clearing.append((trial.fit.statistics.bic or 0.0, remedy))
            fallback = fallback or (remedy if remedy in fault.remedies else None)
    return (min(clearing, key=itemgetter(0))[1], True) if clearing else (fallback, False)
