"""Each tenant's datasets. A row is added only once its file is whole, so nothing half-written is served."""

import secrets
import time
from contextlib import suppress
from pathlib import Path

import orjson
import sqlalchemy as sql

from tildefit.errors import Problem, quote
from tildefit.store.database import DATASETS, connect
from tildefit_schemas.data import Dataset
from tildefit_schemas.service import PageQuery


class Datasets:
    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "datasets"
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.engine = connect(data_dir)

    def sweep(self, longest_write: float) -> None:
        """Removes the files of writes and deletions that were cut off."""
        abandoned_before = time.time() - longest_write
        with self.engine.connect() as connection:
            known = set(connection.scalars(sql.select(DATASETS.c.id)))
        for path in self.folder.glob("ds_*"):
            with suppress(FileNotFoundError):
                if path.name not in known and path.stat().st_mtime < abandoned_before:
                    path.unlink()

    def new_path(self) -> Path:
        """Its name is the id. Ids sort by time."""
        return self.folder / f"ds_{time.time_ns() // 1000:014x}{secrets.token_hex(8)}"

    def add(self, tenant: str, dataset: Dataset) -> None:
        size = (self.folder / dataset.id).stat().st_size
        row = {"id": dataset.id, "tenant": tenant, "bytes": size, "description": dataset.model_dump_json()}
        with self.engine.begin() as connection:
            connection.execute(DATASETS.insert(), row)

    def describe(self, tenant: str, dataset_id: str) -> str:
        """A Dataset, as JSON."""
        with self.engine.connect() as connection:
            found = connection.scalar(sql.select(DATASETS.c.description).where(_is(tenant, dataset_id)))
        if found is None:
            raise not_found(dataset_id)
        return str(found)

    def path_of(self, tenant: str, dataset_id: str) -> Path:
        self.describe(tenant, dataset_id)
        return self.folder / dataset_id

    def page(self, tenant: str, query: PageQuery) -> bytes:
        """A Page of Datasets, as JSON. Parsing the descriptions would hold up the event loop."""
        after = sql.select(DATASETS).where(DATASETS.c.tenant == tenant, DATASETS.c.id > query.cursor)
        with self.engine.connect() as connection:
            found = connection.execute(after.order_by(DATASETS.c.id).limit(query.limit + 1)).all()
        shown = found[: query.limit]
        items = [orjson.Fragment(row.description) for row in shown]
        return orjson.dumps({"items": items, "next_cursor": shown[-1].id if len(found) > len(shown) else None})

    def delete(self, tenant: str, dataset_id: str) -> None:
        with self.engine.begin() as connection:
            if not connection.execute(DATASETS.delete().where(_is(tenant, dataset_id))).rowcount:
                raise not_found(dataset_id)
        (self.folder / dataset_id).unlink(missing_ok=True)
        with self.engine.connect() as connection:  # the description quotes cells, and the log still has it
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _is(tenant: str, dataset_id: str) -> sql.ColumnElement[bool]:
    return (DATASETS.c.id == dataset_id) & (DATASETS.c.tenant == tenant)


def not_found(dataset_id: str) -> Problem:
    return Problem("not_found", f"There is no dataset {quote(dataset_id)}. GET /v1/datasets lists yours.")
