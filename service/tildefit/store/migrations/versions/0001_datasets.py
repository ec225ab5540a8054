"""Datasets."""

import sqlalchemy as sql
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        sql.Column("id", sql.String, primary_key=True),
        sql.Column("tenant", sql.String, nullable=False),
        sql.Column("bytes", sql.BigInteger, nullable=False),
        sql.Column("description", sql.Text, nullable=False),
    )
    op.create_index("datasets_of_tenant", "datasets", ["tenant", "id"])
