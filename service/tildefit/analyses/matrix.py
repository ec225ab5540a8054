"""The model matrix."""

from tildefit.analyses.reply import require_room
from tildefit.models.fit import Fit
from tildefit_schemas.matrices import ModelMatrix, NoOptions


def run(fit: Fit, options: NoOptions) -> ModelMatrix:
    design = fit.sample.frame.design
    require_room(design.rows * design.width, "Fit a `subset` to see its matrix.")
    return ModelMatrix.model_construct(
        columns=fit.plan.fixed.names, values=design.dense().tolist(), rows=fit.sample.positions.tolist()
    )
