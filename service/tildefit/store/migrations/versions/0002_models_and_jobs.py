"""Models, aliases and jobs. Expiry and idempotency keys."""

import sqlalchemy as sql
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _create_collection("models", sql.Column("description", sql.Text, nullable=False))
    _create_collection(
        "jobs",
        sql.Column("operation", sql.String, nullable=False),
        sql.Column("arguments", sql.JSON, nullable=False),
        sql.Column("state", sql.String, nullable=False),
        sql.Column("attempts", sql.Integer, nullable=False),
        sql.Column("crashes", sql.Integer, nullable=False),
        sql.Column("leased_until", sql.Double),
        sql.Column("created_at", sql.Double, nullable=False),
        sql.Column("started_at", sql.Double),
        sql.Column("finished_at", sql.Double),
        sql.Column("progress", sql.JSON),
        sql.Column("error", sql.JSON),
        sql.Column("model", sql.String),
    )
    op.create_index("jobs_by_state", "jobs", ["state", "tenant", "id"])
    op.create_index("jobs_by_start", "jobs", ["tenant", "started_at"])
    for name in ("datasets", "models", "jobs"):
        op.add_column(name, sql.Column("expires_at", sql.Double))
        op.add_column(name, sql.Column("idempotency_key", sql.String))
        op.add_column(name, sql.Column("fingerprint", sql.String))
        op.create_index(f"{name}_by_key", name, ["tenant", "idempotency_key"], unique=True)
        op.create_index(f"{name}_by_expiry", name, ["expires_at"])
        op.create_index(f"{name}_by_size", name, ["tenant", "expires_at", "bytes"])
    op.create_table(
        "aliases",
        sql.Column("tenant", sql.String, primary_key=True),
        sql.Column("name", sql.String, primary_key=True),
        sql.Column("model", sql.String, sql.ForeignKey("models.id", ondelete="CASCADE"), nullable=False),
    )
    op.create_index("aliases_of_model", "aliases", ["model"])


def _create_collection(name: str, *columns: sql.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sql.Column("id", sql.String, primary_key=True),
        sql.Column("tenant", sql.String, nullable=False),
        sql.Column("bytes", sql.BigInteger, nullable=False),
        *columns,
    )
    op.create_index(f"{name}_of_tenant", name, ["tenant", "id"])
