"""The examples of the OpenAPI document. The data is made up, and a test runs each one."""

from tildefit.api.openapi import Examples

_TRIAL = {
    "dose": [1, 2, 4, 8, 16, 32, 1, 2, 4, 8, 16, 32],
    "strain": ["wild"] * 6 + ["mutant"] * 6,
    "exposed": [20, 18, 20, 21, 19, 20, 20, 20, 19, 20, 22, 20],
    "died": [2, 3, 8, 12, 16, 19, 0, 2, 5, 9, 12, 15],
    "growth": [9.1, 8.4, 7.9, 6.2, 5.8, 4.1, 9.9, 9.0, 8.8, 7.6, 6.5, 6.1],
}

FITS: Examples = {
    "A linear model, with predictions": {
        "data": {"columns": _TRIAL},
        "model": {"formula": "growth ~ log2(dose) + strain"},
        "analyses": {"predictions": {"data": {"rows": [{"dose": 10, "strain": "wild"}]}, "interval": "prediction"}},
    },
    "A logistic model, with odds ratios": {
        "data": {"columns": _TRIAL, "factors": {"strain": ["wild", "mutant"]}},
        "model": {"formula": "cbind(died, exposed - died) ~ log2(dose) + strain", "family": "binomial"},
        "analyses": {"covariance": {}},
    },
    "Rates, from CSV": {
        "data": {"csv": "claims,years,region\n4,120,north\n9,150,south\n2,80,north\n14,210,south\n5,160,north\n"},
        "model": {"formula": "claims ~ region + offset(log(years))", "family": "poisson"},
    },
    "A mixed model, with profile intervals": {
        "data": {"columns": _TRIAL},
        "model": {"formula": "growth ~ strain + (1 | dose)"},
        "analyses": {"random_effects": {}, "intervals": {}},
    },
}

GROUPED: Examples = {
    "A line for each strain": {
        "data": {"columns": _TRIAL},
        "model": {"formula": "growth ~ log2(dose)"},
        "by": ["strain"],
    }
}

COMPARISONS: Examples = {
    "Does the strain matter?": {
        "data": {"columns": _TRIAL},
        "models": [{"formula": "growth ~ log2(dose)"}, {"formula": "growth ~ log2(dose) * strain"}],
    }
}

SAMPLES: Examples = {"Overdispersed counts": {"family": "negative_binomial", "mean": 4, "theta": 1.5, "count": 20}}

DATASETS: Examples = {"Columns, with a derived one": {"columns": _TRIAL, "derive": {"share": "died / exposed"}}}

MODELS: Examples = {
    "A mixed model, kept for a day": {
        "data": {"columns": _TRIAL},
        "model": {"formula": "growth ~ strain + (1 | dose)"},
        "expires_in": 86_400,
    }
}

ALIASES: Examples = {"The model to use from now on": {"model": "mdl_0000000000000000000000000000aa"}}

JOBS: Examples = {
    "Bootstrap intervals": {
        "operation": "fit",
        "request": {
            "data": {"columns": _TRIAL},
            "model": {"formula": "growth ~ log2(dose) + strain"},
            "analyses": {"intervals": {"method": "bootstrap"}},
        },
    }
}
