"""Fills in a specification's defaults, and refuses options that do not go together."""

from tildefit.errors import Problem
from tildefit.formula.terms import Formula
from tildefit.models.families import FAMILIES
from tildefit.models.links import LINKS
from tildefit_schemas.model import Regression, StandardErrors


def complete(spec: Regression, formula: Formula) -> Regression:
    family = FAMILIES[spec.family]
    link = LINKS[spec.link or family.default_link]
    mixed = bool(formula.random)
    linear_mixed = mixed and family(link).is_linear
    method = spec.method or ("reml" if linear_mixed else "ml")
    errors = spec.standard_errors or StandardErrors(kind="HC1" if spec.weights_kind == "sampling" else "model")
    shares = family.measures == "shares"
    conflicts = [
        (
            "link",
            link.is_probability and family.bounds[0] == 0 and not shares,
            f"The {link.name} link is for probabilities, which a {spec.family} response is not. Try `log`.",
        ),
        ("event", spec.event is not None and not shares, "`event` is for a binary response: use a binomial family."),
        ("weights_kind", spec.weights is None and spec.weights_kind != "precision", "There are no `weights`."),
        (
            "standard_errors",
            spec.weights_kind == "sampling" and errors.kind == "model",
            "Model-based errors are wrong under sampling weights. Use an HC kind or `cluster`.",
        ),
        (
            "method",
            method == "reml" and not linear_mixed,
            "`reml` is for a Gaussian model with the identity link and a random term, such as (1 | g). Use `ml`.",
        ),
        (
            "method",
            method == "agq" and (not mixed or linear_mixed),
            "`agq` is for a generalized model with a random term, such as (1 | g). This model's likelihood "
            "is exact: leave `method` out.",
        ),
        (
            "quadrature_points",
            spec.quadrature_points is not None and method != "agq",
            "`quadrature_points` goes with the method `agq`.",
        ),
        (
            "df_method",
            spec.df_method is not None and not linear_mixed,
            "`df_method` is for a Gaussian model with the identity link and a random term. Leave it out.",
        ),
        (
            "df_method",
            spec.df_method == "kenward_roger" and method != "reml",
            "`kenward_roger` is for fits by `reml`. Use that method, or `satterthwaite`.",
        ),
        (
            "family",
            mixed and not family.has_likelihood,
            "A quasi family has no likelihood to integrate over random effects. For overdispersion, use "
            "`negative_binomial`, or add a random intercept with a level for each row.",
        ),
        (
            "weights_kind" if spec.weights_kind == "sampling" else "standard_errors",
            mixed and errors.kind != "model",
            "Sampling weights and robust errors are for models without random effects. Take out the random "
            "terms, and cluster the errors by the grouping.",
        ),
        ("method", mixed and method == "firth", "Firth's method is for models without random effects."),
    ]
    for field, holds, detail in conflicts:
        if holds:
            raise Problem("invalid_model", detail, pointer=f"/model/{field}")
    df_method = spec.df_method or ("satterthwaite" if linear_mixed else None)
    return spec.model_copy(
        update={"link": link.name, "method": method, "standard_errors": errors, "df_method": df_method}
    )
