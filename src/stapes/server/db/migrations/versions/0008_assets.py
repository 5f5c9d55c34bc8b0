"""Asset details, mutes, what people made of each alarm, and each machine's log."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

COLUMNS = {
    "sensors": [
        *((name, sa.Text()) for name in ("site", "line", "machine_model")),
        *((name, sa.Double()) for name in ("muted_at", "muted_until")),
    ],
    "alarms": [("assessment", sa.Text()), ("assessed_at", sa.Double())],
}


def upgrade() -> None:
    for table, columns in COLUMNS.items():
        for name, kind in columns:
            op.add_column(table, sa.Column(name, kind))
    op.create_table(
        "log_entries",
        sa.Column("id", ID, nullable=False),
        sa.Column("sensor_id", ID, nullable=False),
        sa.Column("alarm_id", ID),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("author", sa.Text()),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("action", "text", "note")),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("log_entries_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("log_entries_key")),
        sqlite_autoincrement=True,
    )
    op.create_index("log_entries_by_sensor", "log_entries", ["sensor_id", "id"])
    op.create_index("log_entries_by_alarm", "log_entries", ["alarm_id"])
    # Alarms already tell who acknowledged and who ended them.
    op.execute(
        """INSERT INTO log_entries (sensor_id, alarm_id, time, author, action, text, note)
        SELECT sensor_id, id, acknowledged_at AS at, acknowledged_by,
        'acknowledged', 'acknowledged the alarm', ''
        FROM alarms WHERE acknowledged_at IS NOT NULL
        UNION ALL SELECT sensor_id, id, ended_at, ended_by, outcome,
        CASE outcome WHEN 'normal' THEN 'marked the alarm as normal' ELSE 'had it learn again' END, ''
        FROM alarms WHERE ended_by IS NOT NULL ORDER BY at"""
    )
