"""What full diagnostics add to a fit of a million stored rows, over HTTP. Run with `PYTHONPATH=tests`, on Linux.

Time is the worker's processor time, the least of three runs. Memory is its high-water mark above that of the plain
fit. Exits with 1 if diagnostics take more than 5 times the fit's time plus 2 s.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from scipy.special import expit

from memory import memory
from serving import Service, running

ROWS, PREDICTORS = 1_000_000, 10
TERMS = " + ".join([*(f"x{i}" for i in range(PREDICTORS)), "region"])
MODELS = {
    "logistic": (f"won ~ {TERMS}", "binomial"),
    "Poisson": (f"count ~ {TERMS}", "poisson"),
    "Gaussian": (f"amount ~ {TERMS}", "gaussian"),
    "Poisson with faults": (f"faulty ~ {TERMS}", "poisson"),
}


def write_table(path: Path) -> None:
    rng = np.random.default_rng(0)
    x, region, shop = rng.normal(size=(PREDICTORS, ROWS)), rng.integers(20, size=ROWS), rng.integers(5000, size=ROWS)
    linear = np.linspace(-0.3, 0.3, PREDICTORS) @ x + 0.03 * region
    left_out = np.sin(2 * x[0]) + rng.normal(0, 0.5, 5000)[shop] + rng.normal(0, 0.5, ROWS)
    columns = {f"x{i}": values for i, values in enumerate(x)} | {
        "region": np.char.add("r", region.astype(str)),
        "shop": shop,
        "day": rng.permutation(ROWS),
        "east": rng.uniform(size=ROWS),
        "north": rng.uniform(size=ROWS),
        "won": rng.binomial(1, expit(linear)),
        "count": rng.poisson(np.exp(linear)),
        "amount": linear + rng.normal(size=ROWS),
        "faulty": rng.poisson(np.exp(linear + left_out)),
    }
    parquet.write_table(pa.table(columns), path)


def cost(service: Service, dataset: str, formula: str, family: str, analyses: dict) -> tuple[float, float, dict]:
    """Processor and clock seconds, and the reply."""
    (worker,), runs = service.workers(), []
    for _ in range(3):
        used, started = sum(worker.cpu_times()[:2]), perf_counter()
        reply = service.fit({"dataset": dataset}, formula, analyses, family=family)
        runs.append((sum(worker.cpu_times()[:2]) - used, perf_counter() - started))
    return *min(runs), reply


def measure(folder: Path) -> bool:
    write_table(path := folder / "table.parquet")
    with running(folder, workers=1) as service, path.open("rb") as file:
        reply = service.post("/v1/datasets", content=file, headers={"Content-Type": "application/vnd.apache.parquet"})
        dataset = reply.raise_for_status().json()["id"]
    held, asked = True, {"diagnostics": {"time": "day", "coordinates": ["east", "north"]}}
    print("| Model | Fit | With diagnostics | By the clock | Bound | More memory | Findings |")
    for name, model in MODELS.items():
        with running(folder, workers=1) as service:  # a new one, for its high-water mark
            fit, plain = cost(service, dataset, *model, {})[0], memory(service, "VmHWM")
            full, clock, reply = cost(service, dataset, *model, asked)
            growth = (memory(service, "VmHWM") - plain) / 1e6
        times = " | ".join(f"{seconds:.2f} s" for seconds in (fit, full, clock, 5 * fit + 2))
        print(f"| {name} | {times} | {growth:.0f} MB | {len(reply['diagnostics']['findings'])} |", flush=True)
        held &= full < 5 * fit + 2
    return held


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        sys.exit(not measure(Path(name)))
