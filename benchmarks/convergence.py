"""Hard mixed models, beside the `glmm` package. Run `make convergence`, or give the first seed and the count.

Exits with 1 unless 99.5% converge, and no log-likelihood is more than 1e-4 below the peer's.
"""

import sys
import warnings
from collections import Counter
from tempfile import TemporaryDirectory

import glmm

from hard_problems import HardProblem, draw_problem
from serving import Service, fit_request, running


def ours(service: Service, problem: HardProblem) -> float | str:
    """The log-likelihood, or the code of the refusal."""
    options = {"family": problem.family, "link": "log" if problem.family == "gamma" else None}
    options["method"] = "reml" if problem.family == "gaussian" and problem.restricted else "ml"
    reply = service.send_json("/v1/fit", fit_request(problem.columns, problem.formula, **options)).json()
    return reply.get("code") or reply["statistics"]["log_likelihood"]


def theirs(problem: HardProblem) -> float | None:
    with warnings.catch_warnings(action="ignore"):
        fit = glmm.fit(
            {name: values.tolist() for name, values in problem.columns.items()},
            problem.formula,
            problem.family.replace("_", ""),
            link="log" if problem.family == "gamma" else None,
            reml=problem.restricted if problem.family == "gaussian" else None,
            satterthwaite=False,
            anova_test="Wald",
        )
    return fit.loglik if fit.converged else None


def verdict(own: float | str, peer: float | None) -> str:
    if isinstance(own, str):
        return own
    if peer is None:
        return "only we converge"
    return "below the peer" if own < peer - 1e-4 else "above the peer" if own > peer + 1e-4 else "level with the peer"


def main(first: int = 0, count: int = 2000) -> bool:
    tally: Counter[str] = Counter()
    with TemporaryDirectory() as folder, running(folder, workers=1) as service:
        for seed in range(first, first + count):
            problem = draw_problem(seed)
            own, peer = ours(service, problem), theirs(problem)
            tally[outcome := verdict(own, peer)] += 1
            if isinstance(own, str) or outcome == "below the peer":
                print(f"seed {seed}: {outcome}: {own} against {peer}, {problem.family} {problem.formula}", flush=True)
    for outcome, number in tally.most_common():
        print(f"{number:6} {outcome}")
    converged = sum(number for outcome, number in tally.items() if " " in outcome)
    return converged >= 0.995 * count and not tally["below the peer"]


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
