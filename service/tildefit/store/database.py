"""The database's tables, and how it is opened."""

from pathlib import Path
from typing import Any

import sqlalchemy as sql
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from tildefit.errors import Problem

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


def connect(data_dir: Path) -> sql.Engine:
    url = sql.URL.create("sqlite", database=str(data_dir / "tildefit.sqlite"))
    engine = sql.create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # Readers then never wait for a writer, a commit is on the disk, and deleted rows are wiped.
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def prepare(data_dir: Path) -> None:
    """Makes the data folder, and brings its database up to date."""
    config, engine = Config(), connect(data_dir)
    config.set_main_option("script_location", "tildefit.store:migrations")
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # Python's driver would leave DDL outside the transaction
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError as error:
        raise Problem("conflict", f"{data_dir} was written by a later release of Tildefit. Upgrade.") from error
    except (OSError, sql.exc.DBAPIError) as error:
        cause = getattr(error, "orig", error)
        raise Problem("conflict", f"{data_dir} cannot be the data folder ({cause}). Set --data-dir.") from error
    finally:
        engine.dispose()
