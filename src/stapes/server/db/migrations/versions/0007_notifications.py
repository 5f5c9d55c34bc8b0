"""Sensors' groups, channels that are set up on the dashboard, and what failed to arrive or be stored."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

COLUMNS: dict[str, list[tuple[str, Any, Any]]] = {
    "sensors": [("group_name", sa.Text(), None)],
    "contacts": [("refused", sa.Integer(), sa.text("0"))],
    "channels": [
        ("address", sa.Text(), None),
        ("form", sa.JSON(), None),
        ("site", sa.Text(), None),
        ("group_names", sa.JSON(), None),
        ("least_severity", sa.SmallInteger(), sa.text("2")),
        ("sent_at", sa.Double(), None),
    ],
}


def upgrade() -> None:
    for table, columns in COLUMNS.items():
        for name, kind, default in columns:
            op.add_column(table, sa.Column(name, kind, nullable=default is None, server_default=default))
    links = [
        sa.ForeignKeyConstraint(
            [f"{owner}_id"], [f"{owner}s.id"], name=op.f(f"undelivered_{owner}_id_link"), ondelete="CASCADE"
        )
        for owner in ("channel", "event")
    ]
    op.create_table(
        "undelivered",
        sa.Column("channel_id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        *links,
        sa.PrimaryKeyConstraint("channel_id", "event_id", name=op.f("undelivered_key")),
    )
    op.create_index("undelivered_by_event", "undelivered", ["event_id"])
