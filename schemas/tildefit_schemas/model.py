"""The specification of a model."""

from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from tildefit_schemas.base import Expression, Level, Probability, Schema

FamilyName = Literal[
    "gaussian",
    "binomial",
    "poisson",
    "quasibinomial",
    "quasipoisson",
    "gamma",
    "inverse_gaussian",
    "negative_binomial",
    "truncated_poisson",
    "truncated_negative_binomial",
    "beta",
    "beta_binomial",
    "ordinal",
    "multinomial",
]
LinkName = Literal["identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "sqrt", "inverse_squared"]
ContrastName = Literal["treatment", "sum", "helmert", "poly"]
WeightsKind = Literal["precision", "frequency", "sampling"]
Method = Literal["ml", "reml", "agq", "pql", "firth"]
DfMethod = Literal["satterthwaite", "kenward_roger", "between_within", "asymptotic"]


class StandardErrors(Schema):
    """Model-based or sandwich errors, as in R's sandwich package."""

    kind: Literal["model", "HC0", "HC1", "HC2", "HC3", "cluster"] = "model"
    by: str | None = None
    """The column that holds each row's cluster."""

    @model_validator(mode="after")
    def _clusters_are_named(self) -> Self:
        if (self.kind == "cluster") != (self.by is not None):
            raise ValueError("`by` names the clusters: give it with the kind `cluster`, and only then")
        return self


class Correlation(Schema):
    """How the residuals of a group are correlated, as in nlme."""

    kind: Literal["compound_symmetry", "ar1", "car1", "exponential", "gaussian"]
    group: Expression | None = None
    """A column, or several joined by `:` or `/`. By default the innermost grouping, or else all rows."""
    position: Annotated[list[Expression], Field(max_length=10)] = []
    """The time, or the coordinates. By default, a row's place among those of its group."""


class Variance(Schema):
    """How the residual standard deviation varies: by level, as |by| to a power, or as exp(power × by)."""

    kind: Literal["by_level", "power", "exponential"]
    by: Expression


class Regression(Schema):
    """A linear, generalized, mixed or nonlinear model."""

    kind: Literal["regression", "nonlinear"] = "regression"
    formula: Expression
    """In R's and lme4's language, such as `y ~ x * f + (1 | g)`."""
    family: FamilyName = "gaussian"
    link: LinkName | None = None
    """By default, R's default for the family."""
    event: Level | None = None
    """The level of a binary response that is modelled. By default true, 1 or the second level."""
    weights: Expression | None = None
    """A column or an expression. A zero weight drops the row."""
    weights_kind: WeightsKind | None = None
    """`precision` is R's meaning (trials, for a binomial proportion); `frequency` counts repeats of a
    row; `sampling` is for surveys, and brings robust errors. By default `precision`, or `frequency` for an ordinal
    or multinomial response."""
    subset: Expression | None = None
    """A condition that picks the rows to use."""
    contrasts: dict[str, ContrastName] = {}
    """The coding of a factor, by column. By default `treatment`."""
    method: Method | None = None
    """By default `reml` for a Gaussian model with random effects or a residual structure, else `ml`
    (Laplace where there are random effects)."""
    quadrature_points: Annotated[int, Field(ge=1, le=51)] | None = None
    """With `agq`: the points for each random effect."""
    df_method: DfMethod | None = None
    """For a linear mixed model, a residual structure or `pql`. By default `satterthwaite`."""
    standard_errors: StandardErrors | None = None
    """By default `model`, or `HC1` with sampling weights."""
    confidence_level: Probability = 0.95
    zero_inflation_formula: Expression | None = None
    """One-sided, such as `~ x`: the log odds of an extra zero. With a family that has no zeros, a hurdle."""
    dispersion_formula: Expression | None = None
    """One-sided: the logarithm of theta, a beta precision, a Gaussian standard deviation or a gamma shape."""
    correlation: Correlation | None = None
    variance: Variance | None = None
    start: Annotated[dict[str, FiniteFloat], Field(max_length=100)] | None = None
    """With `nonlinear`: each parameter of the formula, with a value to start from."""
