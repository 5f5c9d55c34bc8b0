"""Which clips retention has deleted."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("contacts", sa.Column("deleted_until", sa.Double()))
    op.create_table(
        "deleted_clips",
        sa.Column("sensor_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("stream", "word", "bits")),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("deleted_clips_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sensor_id", "stream", "word", name=op.f("deleted_clips_key")),
        sqlite_with_rowid=False,
    )
