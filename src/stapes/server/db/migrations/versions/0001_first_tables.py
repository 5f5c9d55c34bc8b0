"""The first tables."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "channels",
        sa.Column("id", ID, nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("busy_until", sa.Double(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("id", name=op.f("channels_key")),
        sa.UniqueConstraint("fingerprint", name=op.f("channels_fingerprint_unique")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "events",
        sa.Column("id", ID, nullable=False),
        sa.Column("sensor_id", ID, nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("message", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("events_key")),
        sqlite_autoincrement=True,
    )
    op.create_index("events_by_sensor", "events", ["sensor_id", "id"])
    op.create_index("events_by_time", "events", ["time"])
    op.create_table(
        "facts",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("facts_key")),
    )
    op.create_table(
        "login_attempts",
        sa.Column("id", ID, nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("user_name", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("login_attempts_key")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "models",
        sa.Column("id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("models_key")),
        sa.UniqueConstraint("fingerprint", name=op.f("models_fingerprint_unique")),
        sqlite_autoincrement=True,
    )
    op.create_index("models_by_kind", "models", ["kind"])
    op.create_table(
        "users",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("password", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("users_key")),
        sa.UniqueConstraint("name", name=op.f("users_name_unique")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "deliveries",
        sa.Column("channel_id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["channel_id"], ["channels.id"], name=op.f("deliveries_channel_id_link"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["event_id"], ["events.id"], name=op.f("deliveries_event_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("channel_id", "event_id", name=op.f("deliveries_key")),
    )
    op.create_index("deliveries_by_event", "deliveries", ["event_id"])
    op.create_table(
        "sensors",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("baseline_clips", sa.Integer(), nullable=False),
        sa.Column("calibration", sa.Double()),
        sa.Column("interval", sa.Double()),
        sa.Column("dev_eui", sa.Text()),
        sa.Column("fport", sa.Integer()),
        sa.Column("model_id", ID),
        sa.Column("classifier_id", ID),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("state_since", sa.Double(), nullable=False),
        sa.Column("alarm_id", ID),
        sa.Column("clip_time", sa.Double()),
        sa.Column("score", sa.Double()),
        sa.Column("threshold", sa.Double()),
        sa.Column("level", sa.Double()),
        sa.Column("label", sa.Text()),
        sa.Column("watch", sa.JSON(), nullable=False),
        sa.Column("rescoring", sa.JSON(none_as_null=True)),
        sa.ForeignKeyConstraint(["classifier_id"], ["models.id"], name=op.f("sensors_classifier_id_link")),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("sensors_model_id_link")),
        sa.PrimaryKeyConstraint("id", name=op.f("sensors_key")),
        sa.UniqueConstraint("dev_eui", name=op.f("sensors_dev_eui_unique")),
        sa.UniqueConstraint("name", name=op.f("sensors_name_unique")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sessions",
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name=op.f("sessions_user_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("hash", name=op.f("sessions_key")),
    )
    op.create_table(
        "alarms",
        sa.Column("id", ID, nullable=False),
        sa.Column("sensor_id", ID, nullable=False),
        sa.Column("raised_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.Column("clips", sa.Integer(), nullable=False),
        sa.Column("clip_id", ID, nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("threshold", sa.Double(), nullable=False),
        sa.Column("explanation", sa.Text(), nullable=False),
        sa.Column("model_id", ID, nullable=False),
        sa.Column("acknowledged_at", sa.Double()),
        sa.Column("acknowledged_by", sa.Text()),
        sa.Column("ended_at", sa.Double()),
        sa.Column("ended_by", sa.Text()),
        sa.Column("outcome", sa.Text()),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("alarms_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("alarms_key")),
        sqlite_autoincrement=True,
    )
    op.create_index("alarms_by_sensor", "alarms", ["sensor_id", "id"])
    op.create_index(
        "alarms_open",
        "alarms",
        ["sensor_id"],
        unique=True,
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_table(
        "clips",
        sa.Column("id", ID, nullable=False),
        sa.Column("sensor_id", ID, nullable=False),
        sa.Column("stream", sa.BigInteger(), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("sensor_time", sa.Double()),
        sa.Column("start", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("codec", sa.Text(), nullable=False),
        sa.Column("bytes", sa.Integer(), nullable=False),
        sa.Column("latitude", sa.Double()),
        sa.Column("longitude", sa.Double()),
        sa.Column("pending", sa.Boolean(), nullable=False),
        sa.Column("verdict", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("level", sa.Double()),
        sa.Column("score", sa.Double()),
        sa.Column("threshold", sa.Double()),
        sa.Column("model_id", ID),
        sa.Column("alarm_id", ID),
        sa.Column("label", sa.Text()),
        sa.Column("probability", sa.Double()),
        sa.Column("unknown", sa.Boolean()),
        sa.Column("sound_group", sa.Text()),
        sa.Column("pollution", sa.Text()),
        sa.Column("classifier_id", ID),
        sa.Column("packet", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("clips_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("clips_key")),
        sa.UniqueConstraint(
            "sensor_id", "stream", "sequence", name=op.f("clips_sensor_id_stream_sequence_unique")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "clips_by_alarm",
        "clips",
        ["alarm_id", "id"],
        sqlite_where=sa.text("alarm_id IS NOT NULL"),
        postgresql_where=sa.text("alarm_id IS NOT NULL"),
    )
    op.create_index("clips_by_time", "clips", ["sensor_id", "time", "id"])
    op.create_index(
        "clips_pending",
        "clips",
        ["sensor_id", "id"],
        sqlite_where=sa.text("pending"),
        postgresql_where=sa.text("pending"),
    )
    op.create_index(
        "clips_waiting",
        "clips",
        ["sensor_id"],
        sqlite_where=sa.text("verdict = 'waiting'"),
        postgresql_where=sa.text("verdict = 'waiting'"),
    )
    op.create_table(
        "contacts",
        sa.Column("sensor_id", ID, autoincrement=False, nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("clip_at", sa.Double()),
        sa.Column("gap", sa.Double()),
        sa.Column("heartbeat", sa.JSON(none_as_null=True)),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("contacts_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sensor_id", name=op.f("contacts_key")),
    )
    op.create_table(
        "hour_labels",
        sa.Column("sensor_id", ID, nullable=False),
        sa.Column("hour", sa.BigInteger(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("clips", sa.BigInteger(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("energy", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("hour_labels_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sensor_id", "hour", "label", name=op.f("hour_labels_key")),
    )
    op.create_index("hour_labels_by_hour", "hour_labels", ["hour", "label", "seconds"])
    op.create_table(
        "hours",
        sa.Column("sensor_id", ID, nullable=False),
        sa.Column("hour", sa.BigInteger(), nullable=False),
        sa.Column("clips", sa.BigInteger(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.Column("scored", sa.BigInteger(), nullable=False),
        sa.Column("flagged", sa.BigInteger(), nullable=False),
        sa.Column("silent", sa.BigInteger(), nullable=False),
        sa.Column("named", sa.BigInteger(), nullable=False),
        sa.Column("unknown", sa.BigInteger(), nullable=False),
        sa.Column("related", sa.BigInteger(), nullable=False),
        sa.Column("unrelated", sa.BigInteger(), nullable=False),
        sa.Column("heard_seconds", sa.Double(), nullable=False),
        sa.Column("energy", sa.Double(), nullable=False),
        sa.Column("score_sum", sa.Double(), nullable=False),
        sa.Column("threshold_sum", sa.Double(), nullable=False),
        sa.Column("named_seconds", sa.Double(), nullable=False),
        sa.Column("related_seconds", sa.Double(), nullable=False),
        sa.Column("related_energy", sa.Double(), nullable=False),
        sa.Column("score_max", sa.Double()),
        sa.Column("level_max", sa.Double()),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("hours_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sensor_id", "hour", name=op.f("hours_key")),
    )
    op.create_index("hours_by_hour", "hours", ["hour"])
    op.create_table(
        "set_aside",
        sa.Column("id", ID, nullable=False),
        sa.Column("sensor_id", ID),
        sa.Column("dev_eui", sa.Text()),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("set_aside_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("set_aside_key")),
        sa.UniqueConstraint("fingerprint", name=op.f("set_aside_fingerprint_unique")),
        sqlite_autoincrement=True,
    )
    op.create_index("set_aside_by_sensor", "set_aside", ["sensor_id", "id"])
    op.create_table(
        "tokens",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("sensor_id", ID),
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("public_key", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revoked_at", sa.Double()),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("tokens_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("tokens_key")),
    )
    op.create_index("tokens_by_sensor", "tokens", ["sensor_id"])
    op.create_table(
        "replays",
        sa.Column("clip_id", ID, autoincrement=False, nullable=False),
        sa.Column("sensor_id", ID, nullable=False),
        sa.Column("codec", sa.Text(), nullable=False),
        sa.Column("requested_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("received_at", sa.Double()),
        sa.Column("packet", sa.LargeBinary()),
        sa.ForeignKeyConstraint(
            ["clip_id"], ["clips.id"], name=op.f("replays_clip_id_link"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["sensor_id"], ["sensors.id"], name=op.f("replays_sensor_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("clip_id", name=op.f("replays_key")),
    )
    op.create_index("replays_by_sensor", "replays", ["sensor_id", "expires_at"])
    op.execute(
        sa.text("INSERT INTO facts VALUES ('identity', :drawn)").bindparams(drawn=secrets.token_hex(4))
    )
