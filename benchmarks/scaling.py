"""How a mixed model's time and memory grow. Run `make benchmark NAME=scaling`, on Linux.

Exits with 1 if ten times the rows and groups costs over 13 times either, or a large crossed fit takes 2 GB.
"""

import sys
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit

from measuring import memory, memory_of_each, seconds, stored
from serving import running

MODELS = [
    ("y ~ x + (1 | a)", "gaussian"),
    ("y ~ x + (x | a)", "gaussian"),
    ("y ~ x + (1 | b/a)", "gaussian"),
    ("y ~ x + (1 | c/b/a)", "gaussian"),
    ("won ~ x + (1 | a)", "binomial"),
    ("won ~ x + (1 | c/b/a)", "binomial"),
]


def table(groups: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(1)
    x = rng.normal(size=len(groups["a"]))
    linear = x * rng.normal(0.5, 0.3, groups["a"].max() + 1)[groups["a"]]
    linear += sum(rng.normal(0, 0.5, codes.max() + 1)[codes] for codes in groups.values())
    return {"x": x, "y": linear + rng.normal(size=len(x)), "won": rng.binomial(1, expit(linear)), **groups}


def nested(rows: int) -> dict[str, np.ndarray]:
    """Twenty rows in an `a`, ten of those in a `b` and ten of those in a `c`, in no order."""
    a = np.random.default_rng(0).integers(rows // 20, size=rows)
    return table({"a": a, "b": a // 10, "c": a // 100})


def cost(columns: dict[str, np.ndarray], formula: str, family: str, rounds: int = 5) -> tuple[float, int, int]:
    """Seconds, peak bytes above the idle service, and the peak bytes of the worker, libraries and all."""
    with TemporaryDirectory() as folder:
        with running(folder, workers=1) as service:
            data = stored(service, columns)
        with running(folder, workers=1) as service:  # a new one, so that the upload is not in the peak
            service.fit(nested(4000), formula if "c" in columns else "y ~ x", family=family)
            idle = memory(service, "VmRSS")
            time = seconds(lambda: service.fit(data, formula, family=family), rounds)
            return time, memory(service, "VmHWM") - idle, max(memory_of_each(service, "VmHWM"))


def main() -> bool:
    tables, worst = [nested(100_000), nested(1_000_000)], 0.0
    for formula, family in MODELS:
        (time, space, _), (more_time, more_space, _) = (cost(columns, formula, family) for columns in tables)
        worst = max(worst, more_time / time, more_space / space)
        print(
            f"{formula:24}{time:7.3f} s to {more_time:6.3f} s ({more_time / time:4.1f}x)"
            f"{space / 1e6:6.0f} MB to {more_space / 1e6:4.0f} MB ({more_space / space:4.1f}x)"
        )
    rng = np.random.default_rng(0)
    crossed = table({"a": rng.integers(6000, size=10**6), "b": rng.integers(3700, size=10**6)})
    time, space, peak = cost(crossed, "y ~ x + (1 | a) + (1 | b)", "gaussian", rounds=1)
    print(f"A million rows, crossed 6,000 by 3,700: {time:.1f} s, {space / 1e6:,.0f} MB above the idle service")
    print(f"Its worker peaked at {peak / 1e6:,.0f} MB")
    return worst <= 13 and peak < 2e9


if __name__ == "__main__":
    sys.exit(not main())
