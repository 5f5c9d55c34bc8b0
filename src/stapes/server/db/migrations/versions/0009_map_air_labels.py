"""Sensors' positions, sums of phones' places, readings of air and weather, and corrected labels."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _needed(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _link(table: str, owner: str) -> sa.ForeignKeyConstraint:
    name = op.f(f"{table}_{owner}_id_link")
    return sa.ForeignKeyConstraint([f"{owner}_id"], [f"{owner}s.id"], name=name, ondelete="CASCADE")


def upgrade() -> None:
    for name in ("latitude", "longitude"):
        op.add_column("sensors", sa.Column(name, sa.Double()))
    op.create_table(
        "place_sums",
        *_needed(ID, "sensor_id"),
        *_needed(sa.BigInteger(), "start"),
        *_needed(sa.Text(), "source"),
        *_needed(sa.LargeBinary(), "places"),
        _link("place_sums", "sensor"),
        sa.PrimaryKeyConstraint("sensor_id", "start", "source", name=op.f("place_sums_key")),
    )
    op.create_index("place_sums_by_start", "place_sums", ["start"])
    op.create_table(
        "air_readings",
        *_needed(ID, "sensor_id"),
        *_needed(sa.BigInteger(), "day"),
        *_needed(sa.Text(), "quantity", "station"),
        *_needed(sa.BigInteger(), "readings", "first", "last"),
        *_needed(sa.LargeBinary(), "packed"),
        _link("air_readings", "sensor"),
        sa.PrimaryKeyConstraint("sensor_id", "day", "quantity", "station", name=op.f("air_readings_key")),
    )
    op.create_table(
        "corrections",
        sa.Column("clip_id", ID, nullable=False, autoincrement=False),
        *_needed(ID, "sensor_id"),
        *_needed(sa.Text(), "label", "source", "pollution", "author"),
        *_needed(sa.Double(), "time"),
        _link("corrections", "clip"),
        _link("corrections", "sensor"),
        sa.PrimaryKeyConstraint("clip_id", name=op.f("corrections_key")),
    )
    op.create_index("corrections_by_sensor", "corrections", ["sensor_id", "clip_id"])
