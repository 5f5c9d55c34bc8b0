"""A-weighted levels, their sums by quarter hour and longer spans, and each sensor's zone and limits.

The stored clips of places get their levels in the background, when the server next runs.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

COLUMNS: dict[str, dict[str, Any]] = {
    "sensors": {"zone": sa.Text(), "day_limit": sa.Double(), "night_limit": sa.Double(), "laeq": sa.Double()},
    "clips": {**dict.fromkeys(["laeq", "lafmax", "la90"], sa.SmallInteger()), "source": sa.Text()},
}
SECONDS = ("seconds", "energy", "triggered_seconds", "named_seconds", "sorted_seconds", "related_seconds")


def upgrade() -> None:
    for table, columns in COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    op.add_column("sensors", sa.Column("triggered", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "quarters",
        *_owned("quarters", "start"),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("clips", "estimated")),
        *(sa.Column(name, sa.Double(), nullable=False) for name in SECONDS),
        sa.Column("lafmax", sa.Double()),
        sa.Column("loudest_id", ID),
        sa.Column("levels", sa.LargeBinary(), nullable=False),
        sa.Column("events", sa.JSON(), nullable=False),
    )
    op.create_index("quarters_by_start", "quarters", ["start"])
    op.create_index("quarters_sums", "quarters", ["sensor_id", "start", *SECONDS, "estimated", "lafmax"])
    op.create_table(
        "quarter_sounds",
        *_owned("quarter_sounds", "start", "source", "label"),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("source", "label")),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("seconds", "energy")),
    )
    op.create_index("quarter_sounds_by_start", "quarter_sounds", ["start", "label", "seconds"])
    op.create_table(
        "span_sums",
        *_owned("span_sums", "length", "start", "source"),
        sa.Column("length", sa.Integer(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("seconds", "sampled_seconds", "energy")),
        sqlite_with_rowid=False,
    )
    op.drop_index("hour_labels_by_hour", "hour_labels")
    op.execute(
        "UPDATE sensors SET state = 'listening'"
        " WHERE state = 'healthy' AND (task = 'classify' OR model_id IS NULL)"
    )
    sensors = sa.table("sensors", sa.column("rescoring", sa.JSON()))
    places = sa.text("rescoring IS NULL AND (task = 'classify' OR label IS NOT NULL)")
    op.execute(sensors.update().where(places).values(rescoring={"everything": False}))


def _owned(table: str, *keys: str) -> list[sa.schema.SchemaItem]:
    link = op.f(f"{table}_sensor_id_link")
    return [
        sa.Column("sensor_id", ID, nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["sensor_id"], ["sensors.id"], name=link, ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("sensor_id", *keys, name=op.f(f"{table}_key")),
    ]
