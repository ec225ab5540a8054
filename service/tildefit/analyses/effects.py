"""The fitted mean over each highest-order term, with the other predictors at typical values: R's `allEffects`."""

from math import prod

import numpy as np
from scipy import special

from tildefit.analyses.combinations import Estimates, rows_moved
from tildefit.analyses.joint_margins import JointMargin
from tildefit.analyses.margins import Columns, estimate_margins, mean_columns
from tildefit.analyses.reply import require_room, spread
from tildefit.analyses.views import of_formula
from tildefit.data.columns import Column, Numbers
from tildefit.design.grid import Axis, Grid
from tildefit.design.matrix import dense_design
from tildefit.design.plan import Frame
from tildefit.design.predictors import Predictor, as_cells, find_predictors, require_predictor
from tildefit.design.variables import made_factors
from tildefit.errors import Problem, quote
from tildefit.formula.terms import term_label
from tildefit.models.fit import Fit
from tildefit.numerics import Floats
from tildefit_schemas.margins import Effect, Effects, EffectsOptions, PartialResiduals


def run(fit: Fit, options: EffectsOptions) -> Effects:
    fit = of_formula(fit, options.component)
    plan, sample = fit.plan, fit.sample
    margin = JointMargin.of(fit, options.scale) if fit.family.measures == "levels" else None
    # A working residual is from the response's own mean.
    has_residuals = options.partial_residuals and options.component == "mean" and not JointMargin.of(fit, "response")
    has_residuals = has_residuals and not plan.formula.curve  # a curve has no terms to take apart
    predictors = find_predictors(plan, sample.table.take(sample.positions), plan.formula.fixed.variables)
    made = made_factors(plan.formula.fixed.variables)
    factors = [name for name, predictor in predictors.items() if predictor.has_levels or name in made]
    terms = _terms(fit, predictors, options.terms)
    shown = {name for term in terms for name in term}
    values = {name: _shown(predictors[name], name in factors, options.points) for name in shown}
    per_row = sample.table.rows * has_residuals
    sizes = (prod(len(values[name]) for name in term) * (5 + len(term)) + per_row * (1 + len(term)) for term in terms)
    require_room(
        sum(sizes) * (len(margin.outcomes) if margin else 1),
        "Ask for fewer `terms` or `points`, or turn `partial_residuals` off.",
    )

    repeats = sample.outcome.repeats
    typical = {name: _typical(predictor, name in factors, repeats) for name, predictor in predictors.items()}
    offset = (
        0.0
        if sample.frame.offset is None or plan.formula.curve
        else float(np.average(sample.frame.offset, weights=repeats))
    )
    residuals = _working_residuals(fit) + offset if has_residuals else None
    rows = []
    for term in terms:
        others = [axis for name, axis in typical.items() if name not in term]
        grid = Grid(plan, [*(Axis.apart({name: values[name]}) for name in term), *others], offsets=False)
        (contrasts, bends), points = grid.contrasts(), {name: as_cells(grid.values(name)) for name in term}
        if margin:
            by_outcome = _of_levels(margin, contrasts, offset)
        else:
            by_outcome = {None: mean_columns(fit, *estimate_margins(fit, contrasts, bends + offset), options.scale)}
        for outcome, columns in by_outcome.items():
            effect = {name: column.tolist() for name, column in columns.items() if name != "df"}
            if residuals is not None:
                effect["partial_residuals"] = _partial_residuals(fit, [predictors[n] for n in term], others, residuals)
            rows.append(Effect.model_construct(term=":".join(term), outcome=outcome, grid=points, **effect))
    return Effects.model_validate(
        {
            "scale": options.scale,
            "component": options.component,
            "response": plan.formula.response.text,
            "confidence_level": fit.spec.confidence_level,
            "held_at": {name: as_cells(axis.columns[name])[0] for name, axis in typical.items() if name not in factors},
            "averaged_over": factors,
            "offset": offset if plan.formula.offsets else None,
            "rows": rows,
        }
    )


def _of_levels(margin: JointMargin, contrasts: Floats, offset: float) -> dict[str | None, Columns]:
    """A probability's limits are made on the logit scale, as in the effects package."""
    count, found = len(contrasts), {}
    frame = Frame(dense_design(np.nan_to_num(contrasts)), np.full(count, offset))
    statuses = np.where(np.isnan(contrasts).any(axis=1), "undefined", margin.statuses(frame))
    sums = margin.sums(frame, frame.linear(margin.fit.coefficients), np.ones(count), np.arange(count), count)
    for outcome, own in zip(margin.outcomes, sums, strict=True):
        estimates = estimate_margins(margin.joint, *margin.as_contrasts(own, statuses))[0]
        found[outcome] = columns = mean_columns(margin.fit, estimates, statuses, "link")
        if margin.scale == "response":
            columns["estimate"] = chance = np.where(statuses == "ok", own[:, -1], np.nan)
            odds = Estimates(special.logit(chance), estimates.std_error / (chance * (1 - chance)), np.inf)
            columns["conf_low"], columns["conf_high"] = special.expit(odds.interval(margin.fit.spec.confidence_level))
    return found


def _terms(fit: Fit, predictors: dict[str, Predictor], asked: list[str] | None) -> list[tuple[str, ...]]:
    """Each as the columns that it reads, so `x + I(x^2)` is one."""
    known = {
        term_label(term): tuple(dict.fromkeys(name for node in term for name in node.names if name in predictors))
        for term in fit.plan.formula.fixed.terms
    }
    if asked is None:
        distinct = {frozenset(names): names for names in known.values() if names}
        return [names for key, names in distinct.items() if not any(key < other for other in distinct)]
    terms = []
    for text in dict.fromkeys(asked):
        parts = [text] if text in predictors else text.split(":")
        term = known.get(text) or tuple(require_predictor(part.strip(), predictors).name for part in parts)
        if len(set(term)) < len(term):
            raise Problem("invalid_model", f"The term {quote(text)} names a column twice.")
        terms.append(term)
    return terms


def _shown(predictor: Predictor, is_factor: bool, points: int) -> Column:
    if is_factor or predictor.has_two_values:
        return predictor.distinct[0]
    assert isinstance(predictor.column, Numbers)
    low, high, _ = predictor.column.extent
    steps = np.linspace(low, high, points)
    return Numbers(np.unique(steps.round()) if predictor.column.type == "date" else steps, predictor.column.type)


def _typical(predictor: Predictor, is_factor: bool, repeats: Floats | None) -> Axis:
    if not is_factor:
        return Axis.averaged(predictor.name, predictor.mean(repeats))
    levels, places = predictor.distinct
    return Axis.averaged(predictor.name, levels, np.bincount(places + 1, repeats)[1:].astype(float))


def _working_residuals(fit: Fit) -> Floats:
    mean = fit.family.link.inverse(fit.linear)
    residuals = fit.family.residuals(fit.sample.outcome.y, mean) / mean.slope
    return np.where(rows_moved(fit.sample.frame.design, fit.separated), np.nan, residuals)


def _partial_residuals(fit: Fit, term: list[Predictor], others: list[Axis], residuals: Floats) -> PartialResiduals:
    sample, own = fit.sample, {predictor.name: predictor.column for predictor in term}
    grid = Grid(fit.plan, [Axis.apart(own), *others], offsets=False)
    values = grid.times(fit.coefficients) + residuals
    if (free := np.hstack([fit.aliased, fit.separated])).size:
        # One mixture of the free directions shows the rows that any of them moves.
        sizes = np.sqrt(sample.frame.design.gram().diagonal() / sample.frame.rows)
        sizes = np.where(sizes > 0, sizes, 1)
        mixture = free @ (np.random.default_rng(0).uniform(1, 2, free.shape[1]) / (sizes @ np.abs(free)))
        values[np.abs(grid.times(mixture)) > 1e-9] = np.nan
    at = {}
    for name, column in own.items():
        cells = np.full(sample.table.rows, None, object)
        cells[sample.positions] = as_cells(column)
        at[name] = cells.tolist()
    return PartialResiduals.model_construct(at=at, value=spread(values, sample.positions, sample.table.rows))
