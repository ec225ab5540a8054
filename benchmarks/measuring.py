"""What the benchmarks share."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import pyarrow as pa
from pyarrow import parquet

from serving import Service

PARQUET = {"Content-Type": "application/vnd.apache.parquet"}


def memory(service: Service, field: str) -> int:
    """In bytes, over the service's processes: `VmRSS` now, or `VmHWM` at the peak. Mapped pages count."""
    return sum(memory_of_each(service, field))


def memory_of_each(service: Service, field: str) -> list[int]:
    pids = [service.process.pid, *(process.pid for process in service.descendants())]
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return [1024 * int(size) for size in re.findall(rf"{field}:\s+(\d+) kB", statuses)]


def stored(service: Service, columns: dict) -> dict[str, str]:
    """Uploads columns, and gives the `data` that names them."""
    parquet.write_table(pa.table(columns), sink := pa.BufferOutputStream())
    reply = service.post("/v1/datasets", content=sink.getvalue().to_pybytes(), headers=PARQUET)
    return {"dataset": reply.raise_for_status().json()["id"]}


def seconds(action: Callable[[], object], rounds: int = 5) -> float:
    """The median."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return median(times)
