"""How often 95% intervals hold the truth, on well-specified models. Run `make benchmark NAME=interval_coverage`.

Each model has 400 rows, in 40 groups where it has groups. Exits with 1 if a rate is outside 93 to 97%.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit

from serving import Service, running

ROWS, GROUPS = 400, 40
INTERCEPT, SLOPE, SHIFT, SPREAD, SLOPE_SPREAD = 0.5, 0.4, 0.3, 0.7, 0.4
RESPONSES = {
    "gaussian": lambda rng, linear: rng.normal(linear),
    "binomial": lambda rng, linear: rng.binomial(1, expit(linear)),
    "poisson": lambda rng, linear: rng.poisson(np.exp(linear)),
    "quasipoisson": lambda rng, linear: 2 * rng.poisson(np.exp(linear) / 2),
    "negative_binomial": lambda rng, linear: rng.poisson(rng.gamma(2, np.exp(linear) / 2)),
    "gamma": lambda rng, linear: rng.gamma(4, np.exp(linear) / 4),
}
MODELS = {
    # name: family, random term, options, the methods of `intervals`
    "linear": ("gaussian", "", {}, ["bootstrap"]),
    "linear, HC3": ("gaussian", "", {"standard_errors": {"kind": "HC3"}}, []),
    "logistic": ("binomial", "", {}, ["profile"]),
    "logistic, Firth": ("binomial", "", {"method": "firth"}, []),
    "Poisson": ("poisson", "", {}, ["profile"]),
    "quasi-Poisson": ("quasipoisson", "", {}, []),
    "negative binomial": ("negative_binomial", "", {}, []),
    "gamma": ("gamma", "", {"link": "log"}, []),
    "random intercepts": ("gaussian", "(1 | g)", {}, ["profile", "bootstrap"]),
    "random slopes": ("gaussian", "(x | g)", {}, ["wald"]),
    "random slopes, Kenward-Roger": ("gaussian", "(x | g)", {"df_method": "kenward_roger"}, []),
    "logistic mixed": ("binomial", "(1 | g)", {}, []),
    "Poisson mixed": ("poisson", "(1 | g)", {}, ["profile", "wald"]),
}


def covers(row: dict, truth: float) -> bool:
    """An interval that is missing has missed."""
    return None not in (row["conf_low"], row["conf_high"]) and row["conf_low"] <= truth <= row["conf_high"]


def trial(service: Service, name: str, rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
    family, term, options, methods = MODELS[name]
    g, x = np.arange(ROWS) % GROUPS, rng.normal(size=ROWS)
    linear = INTERCEPT + SLOPE * x + SHIFT * (g % 2)
    linear += bool(term) * rng.normal(0, SPREAD, GROUPS)[g] + ("x" in term) * rng.normal(0, SLOPE_SPREAD, GROUPS)[g] * x
    data = {"y": RESPONSES[family](rng, linear), "x": x, "g": g, "arm": np.array(["a", "b"])[g % 2]}
    model = {"formula": " + ".join(filter(None, ["y ~ x + arm", term])), "family": family, **options}

    at = {"data": {"rows": [{"x": 1, "arm": "b"}]}, "scale": "link", "random": "exclude"}
    reply = service.fit(data, analyses={"predictions": at}, **model)
    yield "slope", covers(reply["coefficients"][1], SLOPE)
    yield "group-level effect", covers(reply["coefficients"][2], SHIFT)
    limits = {end: reply["predictions"][end][0] for end in ("conf_low", "conf_high")}
    yield "prediction", covers(limits, INTERCEPT + SLOPE + SHIFT)
    for method in methods:
        asked = {"method": method, "count": 199, "seed": int(rng.integers(2**32))}
        found = service.fit(data, analyses={"intervals": asked}, **model)["intervals"]
        if method != "wald":
            yield f"slope, {method}", covers(found["coefficients"][1], SLOPE)
        if term:
            yield f"standard deviation, {method}", covers(found["variance_components"][0], SPREAD)
        if family == "gaussian":
            yield f"sigma, {method}", covers(found["sigma"], 1)


def main(count: int = 2000) -> bool:
    holds = True
    with TemporaryDirectory() as folder, running(folder, workers=1) as service:
        for seed, name in enumerate(MODELS):
            rng, hits = np.random.default_rng(seed), defaultdict(list)
            for _ in range(count):
                for what, hit in trial(service, name, rng):
                    hits[what].append(hit)
            rates = {what: 100 * np.mean(found) for what, found in hits.items()}
            holds &= all(93 <= rate <= 97 for rate in rates.values())
            print(f"{name}: {'; '.join(f'{what} {rate:.1f}' for what, rate in rates.items())}", flush=True)
    return holds


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
