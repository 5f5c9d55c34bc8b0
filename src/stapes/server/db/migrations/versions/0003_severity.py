"""Each machine's monitor and geometry, and severity, diagnosis and trend wherever they are shown.

A sensor gets its monitor when it is next scored, from its model, its open alarm and its gathered clips.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# Each has a name, a type, and a default unless it may be null.
COLUMNS: dict[str, list[tuple[str, Any, Any]]] = {
    "sensors": [
        ("rpm", sa.Double(), None),
        ("bearing", sa.Text(), None),
        ("vanes", sa.Integer(), None),
        ("teeth", sa.Integer(), None),
        ("severity", sa.SmallInteger(), sa.text("0")),
        ("situation", sa.Integer(), sa.text("0")),
    ],
    "clips": [
        ("severity", sa.SmallInteger(), None),
        ("trend", sa.SmallInteger(), None),
        ("diagnosis", sa.Text(), None),
    ],
    "alarms": [
        ("severity", sa.SmallInteger(), sa.text("2")),
        ("danger_at", sa.Double(), None),
        ("recovering", sa.Boolean(), sa.false()),
        ("diagnosis", sa.Text(), None),
        ("evidence", sa.Text(), None),
        ("markable", sa.Text(), None),
    ],
    "hours": [("trend_clips", sa.BigInteger(), sa.text("0")), ("trend_sum", sa.Double(), sa.text("0"))],
}


def upgrade() -> None:
    for table, columns in COLUMNS.items():
        for name, kind, default in columns:
            op.add_column(table, sa.Column(name, kind, nullable=default is None, server_default=default))
    op.execute("UPDATE sensors SET severity = 2 WHERE alarm_id IS NOT NULL")
    op.execute("UPDATE alarms SET markable = explanation WHERE ended_at IS NULL")
    ran = sa.text("trend_clips > 0")
    op.create_index(
        "hours_with_trend", "hours", ["sensor_id", "hour"], sqlite_where=ran, postgresql_where=ran
    )
    again = sa.text("rescoring IS NOT NULL")
    op.create_index("sensors_rescoring", "sensors", ["id"], sqlite_where=again, postgresql_where=again)
    link = op.f("monitors_sensor_id_link")
    op.create_table(
        "monitors",
        sa.Column("sensor_id", ID, autoincrement=False, nullable=False),
        sa.Column("state", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["sensor_id"], ["sensors.id"], name=link, ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("sensor_id", name=op.f("monitors_key")),
    )
    if op.get_bind().dialect.name == "postgresql":
        # A state changes with each clip. Above 2 kB, it would be compressed and stored in another table.
        op.execute("ALTER TABLE monitors SET (toast_tuple_target = 8160)")
