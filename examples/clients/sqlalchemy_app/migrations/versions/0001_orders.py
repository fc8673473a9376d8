"""Create the extension, a tag and the table, in one transaction."""

import sqlalchemy as sa
from alembic import op

revision: str = "0001"
down_revision: str | None = None


def upgrade() -> None:
    op.execute("CREATE EXTENSION IF NOT EXISTS distid")
    op.execute("SELECT segment_create('order')")
    op.create_table(
        "orders",
        sa.Column(
            "id",
            sa.BigInteger,
            primary_key=True,
            server_default=sa.func.snowflake_next(),
        ),
        sa.Column(
            "number",
            sa.BigInteger,
            nullable=False,
            unique=True,
            server_default=sa.func.segment_next("order"),
        ),
        sa.Column("customer", sa.Text, nullable=False),
    )


def downgrade() -> None:
    op.drop_table("orders")
    op.execute("SELECT segment_drop('order')")
    op.execute("DROP EXTENSION distid")
