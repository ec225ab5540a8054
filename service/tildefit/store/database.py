"""The database's tables, and how it is opened."""

from pathlib import Path
from typing import Any

import sqlalchemy as sql
from alembic import command
from alembic.config import Config

METADATA = sql.MetaData()

DATASETS = sql.Table(
    "datasets",
    METADATA,
    sql.Column("id", sql.String, primary_key=True),
    sql.Column("tenant", sql.String, nullable=False),
    sql.Column("bytes", sql.BigInteger, nullable=False),
    sql.Column("description", sql.Text, nullable=False),
    sql.Index("datasets_of_tenant", "tenant", "id"),
)


def connect(path: Path) -> sql.Engine:
    url = sql.URL.create("sqlite", database=str(path))
    engine = sql.create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # Readers then never wait for a writer, a commit is on the disk, and deleted rows are wiped.
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def migrate(engine: sql.Engine) -> None:
    config = Config()
    config.set_main_option("script_location", "tildefit.store:migrations")
    with engine.begin() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # Python's driver would leave DDL outside the transaction
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
