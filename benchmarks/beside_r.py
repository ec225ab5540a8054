"""Three models on 50,000 rows, beside glmmTMB, nlme and ordinal. Run `make benchmark NAME=beside_r`.

Tildefit is timed over HTTP from a stored dataset. R is timed on the fit alone, at its default tolerances, with its
package loaded and its table read. RSCRIPT is the path of Rscript, if not on PATH. Exits with 1 unless each model
has R's log-likelihood and meets its target.
"""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, special

from measuring import seconds, stored
from serving import Service, running

GROUPS, GROUP_SIZE = 1000, 50
FIXED = "x1 + x2 + x3 + a"
SAME_LIKELIHOOD = 1e-3


class Race(NamedTuple):
    name: str
    model: dict[str, Any]
    package: str
    call: str
    rounds_in_r: int
    target: float


RACES = [
    Race(
        "Zero-inflated negative binomial, mixed",
        {"formula": f"count ~ {FIXED} + (1 | g)", "family": "negative_binomial", "zero_inflation_formula": "~ x1"},
        "glmmTMB",
        f"glmmTMB(count ~ {FIXED} + (1 | g), d, nbinom2, ziformula = ~ x1)",
        1,
        10,
    ),
    Race(
        "AR(1), mixed",
        {"formula": f"y ~ {FIXED} + (1 | g)", "correlation": {"kind": "ar1", "group": "g", "position": ["time"]}},
        "nlme",
        f"lme(y ~ {FIXED}, d, ~ 1 | g, corAR1(form = ~ time | g))",
        3,
        10,
    ),
    Race(
        "Ordinal",
        {"formula": f"grade ~ {FIXED}", "family": "ordinal"},
        "ordinal",
        f"clm(grade ~ {FIXED}, data = d)",
        5,
        3,
    ),
]


def simulated() -> dict[str, np.ndarray]:
    rng, rows = np.random.default_rng(0), GROUPS * GROUP_SIZE
    (g, time), x, a = np.divmod(np.arange(rows), GROUP_SIZE), rng.normal(size=(3, rows)), rng.integers(0, 4, rows)
    fixed, own = [0.3, -0.2, 0.1] @ x + 0.15 * a, rng.normal(0, 0.5, GROUPS)[g]
    present = rng.uniform(size=rows) > special.expit(0.5 * x[0] - 1)
    return {
        "g": g,
        "time": time,
        **{f"x{k}": column for k, column in enumerate(x, 1)},
        "a": np.array(list("pqrs"))[a],
        "count": present * rng.poisson(rng.gamma(2, np.exp(1 + fixed + own) / 2)),
        "y": fixed + own + signal.lfilter([1], [1, -0.5], rng.normal(size=rows)),
        "grade": np.digitize(fixed + rng.logistic(size=rows), [-1.5, -0.4, 0.6, 1.8]),
    }


def in_r(race: Race, table: str) -> tuple[float, float]:
    """The median seconds, and the log-likelihood."""
    script = f"""
    library({race.package})
    d <- transform(read.csv("stdin", stringsAsFactors = TRUE), g = factor(g), grade = factor(grade))
    times <- replicate({race.rounds_in_r}, system.time(fit <<- {race.call})[["elapsed"]])
    cat(median(times), format(c(logLik(fit)), digits = 15))
    """
    command = [os.environ.get("RSCRIPT", "Rscript"), "-e", script]
    printed = subprocess.check_output(command, input=table, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    elapsed, likelihood = map(float, printed.split())
    return elapsed, likelihood


def is_won(race: Race, service: Service, data: dict[str, str], table: str) -> bool:
    request = {"data": data, "model": race.model}
    likelihood = service.ask("/v1/fit", request)["statistics"]["log_likelihood"]
    ours, (theirs, r_likelihood) = seconds(lambda: service.ask("/v1/fit", request)), in_r(race, table)
    print(
        f"{race.name}: Tildefit {ours:.3f} s, {race.package} {theirs:.3f} s, {theirs / ours:.1f} times faster "
        f"(target {race.target}); log-likelihoods {likelihood:.4f} and {r_likelihood:.4f}"
    )
    return theirs / ours >= race.target and abs(likelihood - r_likelihood) < SAME_LIKELIHOOD


def main() -> bool:
    columns = simulated()
    with TemporaryDirectory() as folder, running(folder, workers=1) as service:
        data, table = stored(service, columns), pd.DataFrame(columns).to_csv(index=False)
        results = [is_won(race, service, data, table) for race in RACES]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
