"""Blocks for plain digests. A running server packs the older ones in the background."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column(
        "contacts", sa.Column("packings", sa.BigInteger(), nullable=False, server_default=sa.text("0"))
    )
    op.add_column("contacts", sa.Column("packed_stream", sa.BigInteger()))
    op.add_column("contacts", sa.Column("packed_sequence", sa.BigInteger()))
    op.add_column("contacts", sa.Column("packed_until", sa.Double()))
    times = "first_time", "last_time", "first_arrival", "last_arrival"
    op.create_table(
        "clip_blocks",
        sa.Column("sensor_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("stream", "period", "number")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("clips", "verdicts")),
        sa.Column("last_sequence", sa.BigInteger(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in times),
        *(sa.Column(name, sa.Double()) for name in ("min_score", "max_score")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("first_id", "last_id", "fork")),
        *(sa.Column(name, sa.LargeBinary(), nullable=False) for name in ("id_ends", "data")),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("clip_blocks_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sensor_id", "stream", "period", "number", name=op.f("clip_blocks_key")),
    )
    op.create_index("clip_blocks_by_first_time", "clip_blocks", ["sensor_id", "first_time", "last_time"])
    op.create_index("clip_blocks_by_last_time", "clip_blocks", ["sensor_id", "last_time", "first_time"])
    op.create_index("clip_blocks_by_arrival", "clip_blocks", ["first_arrival", "last_arrival", "clips"])
    op.create_index("clip_blocks_by_id", "clip_blocks", ["fork", "first_id", "last_id"])
    op.create_table(
        "deleted_frames",
        sa.Column("sensor_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("period", sa.BigInteger(), nullable=False),
        sa.Column("identities", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("deleted_frames_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sensor_id", "period", name=op.f("deleted_frames_key")),
    )
