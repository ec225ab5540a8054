"""Hard mixed models, beside the `glmm` package. Run `make benchmark NAME=convergence`.

Exits with 1 unless 99.5% converge, and no log-likelihood is more than 1e-4 below the peer's.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from multiprocessing import Pool, TimeoutError
from tempfile import TemporaryDirectory

import glmm

from hard_problems import HardProblem, draw_problem
from serving import Service, fit_request, running

PEER_SECONDS = 20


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


def theirs_in_time(problems: Iterable[HardProblem]) -> Iterator[float | None]:
    """The peer never ends on a few problems, so it runs in a process that can be replaced."""
    pool = Pool(1)
    for problem in problems:
        try:
            yield pool.apply_async(theirs, [problem]).get(PEER_SECONDS)
        except TimeoutError:
            pool.terminate()
            pool = Pool(1)
            yield None
    pool.terminate()


def verdict(own: float | str, peer: float | None) -> str:
    if isinstance(own, str):
        return own
    if peer is None:
        return "only we converge"
    return "below the peer" if own < peer - 1e-4 else "above the peer" if own > peer + 1e-4 else "level with the peer"


def main(first: int = 0, count: int = 2000) -> bool:
    tally: Counter[str] = Counter()
    with TemporaryDirectory() as folder, running(folder, workers=1) as service:
        seeds = range(first, first + count)
        for seed, peer in zip(seeds, theirs_in_time(map(draw_problem, seeds)), strict=True):
            own = ours(service, problem := draw_problem(seed))
            tally[outcome := verdict(own, peer)] += 1
            if isinstance(own, str) or outcome == "below the peer":
                print(f"seed {seed}: {outcome}: {own} against {peer}, {problem.family} {problem.formula}", flush=True)
    for outcome, number in tally.most_common():
        print(f"{number:6} {outcome}")
    converged = sum(number for outcome, number in tally.items() if " " in outcome)
    return converged >= 0.995 * count and not tally["below the peer"]


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
