"""Each tenant's datasets. A row is added only once its file is whole, so nothing half-written is served."""

import secrets
import time
from pathlib import Path

import sqlalchemy as sql

from tildefit.errors import Problem, quote
from tildefit.store.database import DATASETS, connect, migrate
from tildefit_schemas.data import Dataset
from tildefit_schemas.service import Page


class Datasets:
    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "datasets"
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.engine = connect(data_dir / "tildefit.sqlite")

    def prepare(self, longest_write: float) -> None:
        """Migrates the database, and removes the files of writes and deletions that were cut off."""
        migrate(self.engine)
        with self.engine.connect() as connection:
            known = set(connection.scalars(sql.select(DATASETS.c.id)))
        for path in self.folder.glob("ds_*"):
            if path.name not in known and path.stat().st_mtime < time.time() - longest_write:
                path.unlink(missing_ok=True)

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

    def page(self, tenant: str, cursor: str | None, limit: int) -> Page[Dataset]:
        query = sql.select(DATASETS.c.description).where(DATASETS.c.tenant == tenant, DATASETS.c.id > (cursor or ""))
        with self.engine.connect() as connection:
            found = connection.scalars(query.order_by(DATASETS.c.id).limit(limit + 1)).all()
        items = [Dataset.model_validate_json(description) for description in found[:limit]]
        return Page[Dataset](items=items, next_cursor=items[-1].id if len(found) > limit else None)

    def delete(self, tenant: str, dataset_id: str) -> None:
        with self.engine.begin() as connection:
            if not connection.execute(DATASETS.delete().where(_is(tenant, dataset_id))).rowcount:
                raise not_found(dataset_id)
        (self.folder / dataset_id).unlink(missing_ok=True)


def _is(tenant: str, dataset_id: str) -> sql.ColumnElement[bool]:
    return (DATASETS.c.id == dataset_id) & (DATASETS.c.tenant == tenant)


def not_found(dataset_id: str) -> Problem:
    return Problem("not_found", f"There is no dataset {quote(dataset_id)}. GET /v1/datasets lists yours.")
