"""The peak memory of a large logistic fit from a stored dataset. Run `make benchmark NAME=memory`, on Linux.

The peak is the kernel's high-water mark of resident pages, which counts those mapped from the dataset's file,
summed over the service's processes. Exits with 1 if it is past the bound.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from scipy.special import expit

from measuring import PARQUET, memory
from serving import running

ROWS, COLUMNS, BLOCK = 10_000_000, 20, 500_000
TABLE_BYTES = ROWS * COLUMNS * 8
BOUND = 1.5
SLOPES = np.linspace(-0.5, 0.5, COLUMNS - 1)


def write_table(path: Path) -> None:
    rng = np.random.default_rng(0)
    schema = pa.schema((name, pa.float64()) for name in ["y", *(f"x{i}" for i in range(len(SLOPES)))])
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for _ in range(ROWS // BLOCK):
            predictors = rng.normal(size=(len(SLOPES), BLOCK))
            response = rng.binomial(1, expit(SLOPES @ predictors))
            writer.write_table(pa.table([response, *predictors], schema=schema))


def measure(folder: Path) -> float:
    write_table(path := folder / "table.parquet")
    with running(folder, workers=1) as service, path.open("rb") as file:
        reply = service.post("/v1/datasets", content=file, headers=PARQUET)
        dataset = reply.raise_for_status().json()
    with running(folder, workers=1) as service:  # a new one, so that the upload does not swell the idle figure
        idle = memory(service, "VmRSS")
        fit = service.fit({"dataset": dataset["id"]}, "y ~ .", family="binomial")
        growth = memory(service, "VmHWM") - idle
    np.testing.assert_allclose([row["estimate"] for row in fit["coefficients"]], [0, *SLOPES], atol=0.005)
    print(f"Table {TABLE_BYTES / 1e6:,.0f} MB; idle {idle / 1e6:,.0f} MB; peak above idle {growth / 1e6:,.0f} MB")
    return growth / TABLE_BYTES


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        ratio = measure(Path(name))
    print(f"{ratio:.2f} times the table's size (bound: {BOUND})")
    sys.exit(ratio >= BOUND)
