"""How often each finding appears on fits that are sound, and on fits that have its fault.

    python benchmarks/findings.py sound|faulty ROWS REPEATS [WORD]

`WORD` keeps the scenarios whose name has it. Exits with 1 if a finding appears on more than 5% of a sound
scenario's fits, or if a fault is found, and cleared by its `try_model`, in less than 90% of a faulty one's.
"""

import sys
import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import signal
from scipy.special import expit
from threadpoolctl import threadpool_limits

from tildefit.analyses import diagnostics
from tildefit.data.columns import Categories, Numbers
from tildefit.data.table import Table
from tildefit.design.source import Source
from tildefit.models.fitting import fit_sample
from tildefit.models.sample import take_sample
from tildefit_schemas.diagnostics import DiagnosticOptions, Finding
from tildefit_schemas.model import Regression

MOST_FALSE, LEAST_FOUND = 0.05, 0.9


class World:
    """Predictors, and columns that mean nothing unless a scenario gives them an effect."""

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        self.rows, self.rng = rows, rng
        self.x, self.z, self.e = rng.normal(size=(3, rows))
        self.east, self.north = rng.uniform(size=(2, rows))
        self.f, self.g = rng.integers(3, size=rows), rng.permutation(rows) // 10
        self.t, self.trials = rng.permutation(rows), rng.integers(5, 25, rows)
        self.near_x = self.x + 0.2 * rng.normal(size=rows)
        self.signal = 0.5 * self.x + 0.3 * self.z + 0.3 * (self.f == 1)
        self.effect = rng.normal(size=rows)[self.g]

    def source(self, y: np.ndarray) -> Source:
        numbers = {name: getattr(self, name) for name in ("x", "z", "near_x", "t", "trials", "east", "north")}
        labels = {"f": self.f, "g": self.g, "batch": self.rng.integers(8, size=self.rows)}
        columns: dict[str, Any] = {name: Numbers(values.astype(float)) for name, values in (numbers | {"y": y}).items()}
        for name, codes in labels.items():
            columns[name] = Categories(codes.astype(np.int32), tuple(f"{name}{i}" for i in range(codes.max() + 1)))
        return Source(Table.of(self.rows, columns))

    def counts(self, linear: np.ndarray, theta: float | None = None) -> np.ndarray:
        return self.rng.poisson(np.exp(linear) * (self.rng.gamma(theta, 1 / theta, self.rows) if theta else 1))

    def present(self) -> np.ndarray:
        """A quarter of the rows are structural zeros."""
        return self.rng.uniform(size=self.rows) > 0.25

    def serial(self, correlation: float) -> np.ndarray:
        return signal.lfilter([1], [1, -correlation], self.e)[self.t]

    def serial_in_groups(self, correlation: float) -> np.ndarray:
        """Also makes `t` each group's own count of its rows."""
        self.t[np.lexsort([self.t, self.g])] = np.arange(self.rows) % 10
        return signal.lfilter([1], [1, -correlation], self.e.reshape(-1, 10))[self.g, self.t]

    def with_slip(self) -> np.ndarray:
        """One row's predictor was recorded in the wrong unit."""
        y, self.x[0] = self.signal + self.e, -2 * np.sqrt(self.rows)
        return y


class Scenario(NamedTuple):
    name: str
    response: Callable[[World], np.ndarray]
    model: dict[str, Any]
    fault: str | None = None
    options: dict[str, Any] = {"time": "t"}  # noqa: RUF012


def model(family: str = "gaussian", extra: str = "", response: str = "y", **fields: Any) -> dict[str, Any]:
    return {"formula": f"{response} ~ x + z + f{extra}", "family": family, **fields}


GROUPS, SHARES, SPACE = " + (1 | g)", "cbind(y, trials - y)", {"coordinates": ["east", "north"]}
ZEROS, SERIES = {"zero_inflation_formula": "~ 1"}, {"kind": "ar1", "position": ["t"]}

SOUND = [
    Scenario("Gaussian", lambda w: w.signal + w.e, model()),
    Scenario("Gaussian, with coordinates", lambda w: w.signal + w.e, model(), options=SPACE),
    Scenario("Gaussian, rounded", lambda w: np.rint(50 + 5 * (w.signal + w.e)), model()),
    Scenario("Gaussian, weighted", lambda w: w.signal + w.e / np.sqrt(w.trials), model(weights="trials")),
    Scenario("Binary", lambda w: w.rng.binomial(1, expit(w.signal)), model("binomial")),
    Scenario("Binomial", lambda w: w.rng.binomial(w.trials, expit(w.signal - 1)), model("binomial", "", SHARES)),
    Scenario("Poisson", lambda w: w.counts(1 + w.signal), model("poisson")),
    Scenario("Poisson, sparse", lambda w: w.counts(w.signal - 1.5), model("poisson")),
    Scenario("Quasi-Poisson", lambda w: 3 * w.counts(w.signal), model("quasipoisson")),
    Scenario("Negative binomial", lambda w: w.counts(1 + w.signal, 2), model("negative_binomial")),
    Scenario("Gamma", lambda w: w.rng.gamma(3, np.exp(w.signal)), model("gamma", link="log")),
    Scenario("Inverse Gaussian", lambda w: w.rng.wald(np.exp(w.signal / 2), 5), model("inverse_gaussian", link="log")),
    Scenario("Mixed Gaussian", lambda w: w.signal + w.effect + w.e, model(extra=GROUPS)),
    Scenario("Mixed binary", lambda w: w.rng.binomial(1, expit(w.signal + w.effect)), model("binomial", GROUPS)),
    Scenario("Mixed Poisson", lambda w: w.counts(w.signal + 0.7 * w.effect), model("poisson", GROUPS)),
    Scenario("Zero-inflated Poisson", lambda w: w.counts(1 + w.signal) * w.present(), model("poisson", **ZEROS)),
    Scenario(
        "Hurdle",
        lambda w: w.counts(1 + w.signal, 2),
        model("truncated_negative_binomial", zero_inflation_formula="~ x + z + f"),
    ),
    Scenario("Beta", lambda w: w.rng.beta(10 * expit(w.signal), 10 * expit(-w.signal)), model("beta")),
    Scenario("Ordinal", lambda w: np.digitize(w.signal + w.rng.logistic(size=w.rows), [-1, 0, 1.5]), model("ordinal")),
    Scenario("Dispersion formula", lambda w: w.signal + np.exp(0.6 * w.x) * w.e, model(dispersion_formula="~ x")),
    Scenario(
        "Gamma, dispersion formula",
        lambda w: w.rng.gamma(8 * np.exp(w.x), np.exp(w.signal - w.x)),
        model("gamma", link="log", dispersion_formula="~ x"),
    ),
    Scenario("AR(1)", lambda w: w.signal + w.serial(0.6), model(correlation=SERIES)),
    Scenario(
        "Mixed AR(1)", lambda w: w.signal + w.effect + w.serial_in_groups(0.7), model(extra=GROUPS, correlation=SERIES)
    ),
    Scenario("PQL", lambda w: 3 * w.counts(w.signal + 0.7 * w.effect), model("quasipoisson", GROUPS, method="pql")),
]

FAULTY = [
    Scenario(
        "Zero-inflated Poisson, theta 2",
        lambda w: w.counts(1.5 + w.signal, 2) * w.present(),
        model("poisson", **ZEROS),
        "overdispersion",
    ),
    Scenario("Poisson, theta 2", lambda w: w.counts(1 + w.signal, 2), model("poisson"), "overdispersion"),
    Scenario(
        "Binomial, row SD 0.8",
        lambda w: w.rng.binomial(w.trials, expit(w.signal + 0.8 * w.e)),
        model("binomial", "", SHARES),
        "overdispersion",
    ),
    Scenario(
        "Mixed binomial, row SD 0.8",
        lambda w: w.rng.binomial(w.trials, expit(w.signal + 0.5 * w.effect + 0.8 * w.e)),
        model("binomial", GROUPS, SHARES),
        "overdispersion",
    ),
    Scenario("Gaussian, 0.5 x²", lambda w: w.signal + 0.5 * w.x**2 + w.e, model(), "nonlinearity"),
    Scenario("Poisson, sin 2x", lambda w: w.counts(1 + w.signal + np.sin(2 * w.x)), model("poisson"), "nonlinearity"),
    Scenario("Gaussian, log link", lambda w: np.exp(2 + w.signal) + w.e, model(), "nonlinearity"),
    Scenario("Mixed, 0.5 x²", lambda w: w.signal + 0.5 * w.x**2 + w.effect + w.e, model(extra=GROUPS), "nonlinearity"),
    Scenario("Poisson counts", lambda w: w.counts(0.5 + 1.5 * w.signal), model(), "counts_as_gaussian"),
    Scenario("Negative binomial counts", lambda w: w.counts(2 + w.signal, 2), model(), "counts_as_gaussian"),
    Scenario("Gaussian, ICC 0.5", lambda w: w.signal + w.effect + w.e, model(), "clustering"),
    Scenario(
        "Poisson, group SD 0.6", lambda w: w.counts(1 + w.signal + 0.6 * w.effect), model("poisson"), "clustering"
    ),
    Scenario("SD exp(0.6 x)", lambda w: w.signal + np.exp(0.6 * w.x) * w.e, model(), "heteroscedasticity"),
    Scenario("SD 3 in one level", lambda w: w.signal + (1 + 2 * (w.f == 1)) * w.e, model(), "heteroscedasticity"),
    Scenario("Zeros from theta 0.7", lambda w: w.counts(1 + w.signal, 0.7), model("poisson"), "zero_inflation"),
    Scenario(
        "25% structural zeros",
        lambda w: w.counts(1 + w.signal) * w.present(),
        model("poisson"),
        "zero_inflation",
    ),
    Scenario("One series, AR 0.6", lambda w: w.signal + w.serial(0.6), model(), "autocorrelation"),
    Scenario(
        "Series in groups, AR 0.6",
        lambda w: w.signal + w.serial_in_groups(0.6),
        model(),
        "autocorrelation",
        {"time": "t", "group": "g"},
    ),
    Scenario(
        "Mixed, AR 0.7",
        lambda w: w.signal + w.effect + w.serial_in_groups(0.7),
        model(extra=GROUPS),
        "autocorrelation",
    ),
    Scenario(
        "A smooth field",
        lambda w: w.signal + np.sin(6 * w.east) + np.cos(5 * w.north) + w.e,
        model(),
        "spatial_autocorrelation",
        SPACE,
    ),
    Scenario("One wild predictor", World.with_slip, model(), "influential_rows"),
    Scenario("Correlation 0.98", lambda w: w.signal + w.e, model(extra=" + near_x"), "collinearity"),
]


def findings(source: Source, spec: Regression, scenario: Scenario) -> dict[str, Finding]:
    options = DiagnosticOptions(checks=[], **scenario.options)
    return {row.code: row for row in diagnostics.run(fit_sample(take_sample(source, spec)), options).findings}


def study(scenario: Scenario, rows: int, repeats: int) -> bool:
    seen, cleared = Counter[str](), 0
    for repeat in range(repeats):
        world = World(rows, np.random.default_rng([zlib.crc32(scenario.name.encode()), rows, repeat]))
        source = world.source(scenario.response(world))
        found = findings(source, Regression(**scenario.model), scenario)
        seen.update(list(found))
        if scenario.fault in found and (remedy := found[scenario.fault].try_model):
            posted = Regression.model_validate_json(remedy.model_dump_json())
            cleared += scenario.fault not in findings(source, posted, scenario)
    if scenario.fault:
        shares = f"{seen[scenario.fault] / repeats:.1%} | {cleared / repeats:.1%}"
        print(f"| `{scenario.fault}` | {scenario.name} | {shares} |", flush=True)
        return cleared >= LEAST_FOUND * repeats
    rates = ", ".join(f"`{code}` {count / repeats:.1%}" for code, count in seen.most_common())
    print(f"| {scenario.name} | {rates or 'none'} |", flush=True)
    return max(seen.values(), default=0) <= MOST_FALSE * repeats


if __name__ == "__main__":
    kind, rows, repeats, *words = sys.argv[1:]
    scenarios = [one for one in {"sound": SOUND, "faulty": FAULTY}[kind] if all(word in one.name for word in words)]
    with threadpool_limits(1), np.errstate(all="ignore"):
        held = [study(scenario, int(rows), int(repeats)) for scenario in scenarios]
    sys.exit(not all(held))
