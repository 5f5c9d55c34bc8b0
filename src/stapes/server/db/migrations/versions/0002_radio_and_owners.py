"""Frames that wait for their sensor or port, counts of lost frames, and whose each detector is."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
WRONG_PORT = "it came on FPort "


def upgrade() -> None:
    _count_frames()
    _hold_frames()
    _cut_recordings()
    _own_detectors()


def _link(table: str, owner: str) -> sa.ForeignKeyConstraint:
    name = op.f(f"{table}_{owner}_id_link")
    return sa.ForeignKeyConstraint([f"{owner}_id"], [f"{owner}s.id"], name=name, ondelete="CASCADE")


def _count_frames() -> None:
    op.create_table(
        "frame_counts",
        sa.Column("sensor_id", ID, autoincrement=False, nullable=False),
        sa.Column("received_frames", sa.BigInteger(), nullable=False),
        sa.Column("lost_frames", sa.BigInteger(), nullable=False),
        sa.Column("runs", sa.Text(), nullable=False),
        _link("frame_counts", "sensor"),
        sa.PrimaryKeyConstraint("sensor_id", name=op.f("frame_counts_key")),
    )


def _hold_frames() -> None:
    """Schema 0001 kept neither who chose a port, nor a frame's counter and time. Its arrival stands in."""
    op.add_column(
        "sensors", sa.Column("fport_given", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("set_aside", sa.Column("device", sa.Text()))
    op.add_column("set_aside", sa.Column("fport", sa.Integer()))
    op.add_column("set_aside", sa.Column("stream", sa.BigInteger()))
    op.add_column("set_aside", sa.Column("sequence", sa.BigInteger()))
    op.add_column("set_aside", sa.Column("frame_time", sa.Double()))
    held = sa.text("device IS NOT NULL")
    op.create_index(
        "set_aside_held", "set_aside", ["device", "fport", "id"], sqlite_where=held, postgresql_where=held
    )
    identity = "stream = id, sequence = 0, frame_time = received_at"
    op.execute(f"UPDATE set_aside SET device = dev_eui, {identity} WHERE dev_eui IS NOT NULL")
    device = "(SELECT dev_eui FROM sensors WHERE sensors.id = sensor_id)"
    port = f"CAST(rtrim(substr(reason, {len(WRONG_PORT) + 1}, 3), ', ') AS INTEGER)"
    op.execute(
        f"UPDATE set_aside SET device = {device}, fport = {port}, {identity} "
        f"WHERE reason LIKE '{WRONG_PORT}%'"
    )


def _cut_recordings() -> None:
    """Bytes that do not begin as a record does were kept whole."""
    cutting = "UPDATE set_aside SET data = substr(data, 1, 1024) WHERE length(data) > 1024"
    op.get_bind().execute(sa.text(f"{cutting} AND substr(data, 1, 2) != :sync"), {"sync": b"\xd3\x1e"})


def _own_detectors() -> None:
    """A detector holds its baseline's packets. Those of removed sensors were left behind."""
    op.create_table(
        "sensor_models",
        sa.Column("sensor_id", ID, nullable=False),
        sa.Column("model_id", ID, nullable=False),
        _link("sensor_models", "sensor"),
        _link("sensor_models", "model"),
        sa.PrimaryKeyConstraint("sensor_id", "model_id", name=op.f("sensor_models_key")),
    )
    op.create_index("sensor_models_by_model", "sensor_models", ["model_id"])
    op.execute(
        "INSERT INTO sensor_models SELECT sensor_id, model_id FROM ("
        "SELECT id AS sensor_id, model_id FROM sensors UNION SELECT sensor_id, model_id FROM alarms "
        "UNION SELECT sensor_id, model_id FROM clips) AS uses WHERE model_id IN (SELECT id FROM models)"
    )
    op.execute(
        "DELETE FROM models WHERE kind = 'detector' AND id NOT IN (SELECT model_id FROM sensor_models)"
    )
