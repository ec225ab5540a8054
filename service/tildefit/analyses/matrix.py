"""The model matrix."""

from tildefit.analyses.reply import require_room
from tildefit.analyses.views import of_formula
from tildefit.models.fit import Fit
from tildefit_schemas.matrices import MatrixOptions, ModelMatrix


def run(fit: Fit, options: MatrixOptions) -> ModelMatrix:
    fit = of_formula(fit, options.component)
    design = fit.sample.frame.design
    require_room(design.rows * design.width, "Fit a `subset` to see its matrix.")
    return ModelMatrix.model_construct(
        component=options.component,
        columns=fit.plan.fixed.names,
        values=design.dense().tolist(),
        rows=fit.sample.positions.tolist(),
    )
